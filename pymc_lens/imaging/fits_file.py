"""Finding the images in a FITS file, and reading no more of them than is needed."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from pymc_lens.errors import InputError
from pymc_lens.imaging import checks
from pymc_lens.imaging.astrometry import celestial_wcs

type Window = tuple[slice, slice]

#: The names under which each kind of image is stored, the most telling first.
EXTENSIONS = {
    "image": ("SCI", "IMAGE", "DATA", "FLUX"),
    "sigma": ("ERR", "ERROR", "SIGMA", "RMS", "NOISE", "UNCERT"),
    "variance": ("VAR", "VARIANCE"),
    "weight": ("IVAR", "INVVAR", "IVM", "WHT", "WEIGHT"),
    "mask": ("DQ", "MASK", "FLAGS", "BPM"),
    "psf": ("PSF",),
}
_SELECTOR = re.compile(r"(.+)\[\s*(\w+)\s*(?:,\s*(\d+)\s*)?\]")


@dataclass
class Plane:
    """One two-dimensional image in an open file."""

    hdu: Any
    hdus: fits.HDUList

    @property
    def shape(self) -> tuple[int, int]:
        return self.hdu.shape[-2:]

    @cached_property
    def header(self) -> fits.Header:
        """The extension's keywords, followed by those of the primary header."""
        header = self.hdu.header.copy()
        header.extend(self.hdus[0].header, unique=True)
        return header

    @cached_property
    def wcs(self) -> WCS | None:
        own = celestial_wcs(self.hdu.header, self.hdus)
        return own or celestial_wcs(self.header, self.hdus)

    def read(self, window: Window | None = None) -> np.ndarray:
        if window is None:
            checks.size(self.shape)
            window = (slice(0, self.shape[0]), slice(0, self.shape[1]))
        leading = self.hdu.shape[:-2]
        if any(length != 1 for length in leading):
            raise InputError(f"it is a cube of shape {self.hdu.shape}, not an image")
        # An image made in memory has no file to take a section of.
        pixels = self.hdu.section if self.hdu.fileinfo() else self.hdu.data
        with _damage():
            return np.array(pixels[(0,) * len(leading) + window])

    def companion(self, *kinds: str) -> tuple[str, "Plane"] | None:
        """The first extension of these kinds that belongs to this image, and its kind."""
        for kind in kinds:
            for hdu in _named(self.hdus, EXTENSIONS[kind]):
                if hdu is not self.hdu and (hdu.ver, hdu.shape) == (self.hdu.ver, self.hdu.shape):
                    return kind, Plane(hdu, self.hdus)
        return None


@contextmanager
def open_planes(path: str | Path, kind: str) -> Iterator[list[Plane]]:
    """The images in a file that may be of this kind. `name[2]` or `name[SCI,2]` picks one."""
    file, key = Path(path).expanduser(), None
    if not file.exists() and (match := _SELECTOR.fullmatch(str(file))):
        file = Path(match[1])
        key = int(match[2]) if match[2].isdigit() else (match[2], int(match[3] or 1))
    with checks.naming(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=fits.verify.VerifyWarning)
        # astropy only warns of a cut-off file, and then acts as if it had fewer extensions.
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        try:
            # An open file, since astropy would download a name that looks like a URL.
            with file.open("rb") as stream:
                with _damage():
                    hdus = fits.open(stream, lazy_load_hdus=False)
                    hdus.fileinfo(0)["file"].seek(0, os.SEEK_END)  # raises on a cut-off gzip stream
                    _images(hdus)
                with hdus:
                    yield planes(hdus, kind, key)
        except fits.VerifyError as error:
            raise InputError(f"its header is damaged ({error})") from None
        except OSError as error:
            raise InputError(error.strerror or "not a FITS file, or a damaged one") from None


@contextmanager
def _damage() -> Iterator[None]:
    """astropy and its decompressors raise errors of almost any type on damaged bytes."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"the file is truncated or damaged ({error})") from None


def planes(hdus: fits.HDUList, kind: str, key: Any = None) -> list[Plane]:
    try:
        images = _images(hdus if key is None else [hdus[key]])
    except (KeyError, IndexError):
        raise InputError(f"there is no HDU {key}") from None
    if not images:
        raise InputError("it holds no two-dimensional image")
    others = {name for names in EXTENSIONS.values() for name in names}
    unnamed = [hdu for hdu in images if hdu.name not in others]
    found = _named(images, EXTENSIONS[kind]) or unnamed or _named(images, EXTENSIONS["image"])
    return [Plane(hdu, hdus) for hdu in found or images]


def _images(hdus: Any) -> list[Any]:
    return [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2 and all(hdu.shape)]


def _named(hdus: Any, names: tuple[str, ...]) -> list[Any]:
    return [hdu for name in names for hdu in _images(hdus) if hdu.name == name]
