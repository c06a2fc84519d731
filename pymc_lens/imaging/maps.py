"""Reading the noise map and the masks that go with an image."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from pymc_lens.errors import InputError
from pymc_lens.imaging import checks, headers
from pymc_lens.imaging.fits_file import Plane, Window, open_planes
from pymc_lens.imaging.psf_pixels import Mask
from pymc_lens.imaging.scatter import pixel_scatter
from pymc_lens.numerics.grid import Array

_UNCERTAINTY_KINDS = {"VarianceUncertainty": "variance", "InverseVariance": "weight"}


def read_map(source: Any, kind: str, image: Plane, window: Window) -> Any:
    """A user's file, array or number, which covers either the whole image or the window."""
    cut = tuple(part.stop - part.start for part in window)
    if not isinstance(source, str | Path):
        return np.asanyarray(source)[window] if np.shape(source) == image.shape else source
    if kind == "mask" and Path(source).suffix.lower() in (".reg", ".ds9"):
        return _region_mask(Path(source), image, window)
    with open_planes(source, kind) as found:
        plane = next((one for one in found if one.hdu.ver == image.hdu.ver), found[0])
        if plane.shape != cut:
            checks.same_shape(f"{kind} map".replace("mask map", "mask"), plane.shape, image.shape)
        values = plane.read(None if plane.shape == cut else window)
        if kind == "mask" and plane.hdu.name == "DQ":
            values = _flagged(plane, values)
        if kind == "mask" and np.all(values != 0):
            raise InputError("every pixel is masked; a mask is nonzero where pixels are left out")
        if kind != "mask" and not np.any(np.isfinite(values) & (values > 0)):
            raise InputError(f"the {kind} map has no positive pixel")
        return values


def own_noise(image: Plane, window: Window, values: Array) -> dict[str, Array]:
    """The noise extension of the image's own file, under the name of its kind."""
    for kinds in (("sigma", "variance"), ("weight",)):
        if not (found := image.companion(*kinds)):
            continue
        kind, plane = found
        noise = plane.read(window).astype(float)
        if not np.any(noise > 0):
            continue  # a placeholder
        if plane.hdu.name in ("WHT", "WEIGHT"):
            noise = _inverse_variance(noise, values)
        return {_UNCERTAINTY_KINDS.get(plane.hdu.header.get("UTYPE"), kind): noise}
    return {}


def own_flags(image: Plane, window: Window) -> Mask:
    """Pixels that the image's own file rules out, by a flag or by a weight of zero."""
    flags = np.zeros([part.stop - part.start for part in window], dtype=bool)
    if found := image.companion("mask"):
        flags |= _flagged(found[1], found[1].read(window))
    if found := image.companion("weight"):
        flags |= ~(found[1].read(window) > 0)
    return flags


def _flagged(plane: Plane, values: np.ndarray) -> Mask:
    bits = headers.bad_bits(plane.header)
    if bits == ~0 or (plane.hdu.name != "DQ" and "MP_DETECTED" not in plane.header):
        return values != 0
    return np.nan_to_num(values, nan=1).astype(np.int64) & bits != 0


def _inverse_variance(weight: Array, values: Array) -> Array:
    """Scale a drizzle weight to the sky's scatter, unless it is an inverse variance already.

    It may as well be an exposure time, or have an arbitrary scale, and headers do not say which.
    """
    known = np.where(weight > 0, values, np.nan)
    scatter = pixel_scatter(known, np.sqrt(np.maximum(weight, 0)))
    if not scatter > 0:
        return weight
    # Drizzling smooths the pixels, so a true inverse variance overstates their scatter.
    return weight if 0.5 < scatter < 1.2 else weight / scatter**2


def _region_mask(path: Path, image: Plane, window: Window) -> Mask:
    """The pixels inside a DS9 file's regions, less those inside its excluded ones."""
    from regions import PixCoord, Regions, SkyRegion

    with checks.naming(path):
        try:
            text = path.expanduser().read_text(encoding="utf-8-sig")
            if not any(image.header.get(key) for key in ("LTV1", "LTV2")):
                # DS9 saves physical coordinates by default, which are then the image's own.
                text = re.sub(r"(?m)^\s*physical\b", "image", text)
            # The parser warns of what it skips, and a skipped region would go unmasked.
            with warnings.catch_warnings(action="error", category=UserWarning):
                regions = Regions.parse(text, format="ds9")
        except OSError as error:
            raise InputError(str(error.strerror)) from None
        except (ValueError, TypeError, IndexError, UserWarning) as error:
            raise InputError(f"cannot read these DS9 regions ({error})") from None
        if not len(regions):
            raise InputError("it holds no DS9 regions")

        rows, columns = np.mgrid[window]
        inside, spared = np.zeros((2, *rows.shape), dtype=bool)
        for region in regions:
            if isinstance(region, SkyRegion):
                if image.wcs is None:
                    raise InputError("its regions are on the sky, but the image has no WCS")
                region = region.to_pixel(image.wcs)
            target = inside if region.meta.pop("include", True) else spared
            target |= region.contains(PixCoord(columns, rows))
        return inside & ~spared
