"""Between a celestial WCS and the frame in which x runs west and y north, in arcseconds."""

import re
import warnings
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS

from pymc_lens.errors import InputError
from pymc_lens.numerics.grid import Array, Grid


def celestial_wcs(header: fits.Header, hdus: fits.HDUList | None = None) -> WCS | None:
    """The header's WCS if it has sky axes and a scale."""
    has_scale = any(key in header for key in ("CD1_1", "CD1_2", "CDELT1", "PC1_1"))
    if not has_scale or "CTYPE1" not in header:
        return None
    if "-SIP" not in str(header["CTYPE1"]):
        # Drizzled images can keep the coefficients of a distortion that has been removed.
        header = header.copy()
        for key in ("A_ORDER", "B_ORDER", "AP_ORDER", "BP_ORDER"):
            header.remove(key, ignore_missing=True)
    with warnings.catch_warnings(action="ignore"):
        try:
            wcs = WCS(header, hdus, naxis=2)
            wcs.wcs.set()
        except (ValueError, KeyError, MemoryError) as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"the WCS cannot be used ({cause})") from None
    return wcs if wcs.has_celestial else None


def local_frame(wcs: WCS, column: float, row: float) -> tuple[Array, tuple[float, float]]:
    """The matrix from pixel steps to (x, y) at a pixel, and that pixel's ICRS RA and Dec."""
    steps = np.array([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]])
    points = SkyCoord.from_pixel(column + steps[0], row + steps[1], wcs).icrs
    east, north = points[0].spherical_offsets_to(points[1:])
    xy = np.array([-east.arcsec, north.arcsec])
    matrix = (xy[:, ::2] - xy[:, 1::2]) / 2
    if not np.isfinite(matrix).all():
        raise InputError("the WCS gives no sky position for the image")
    # Differences of coordinates are good to 1e-10 arcsec; rounding restores a round pixel scale.
    return matrix.round(9) + 0.0, (float(points[0].ra.deg), float(points[0].dec.deg))


def grid_wcs(grid: Grid, reference: tuple[float, float]) -> WCS:
    """The tangent-plane WCS of a grid whose x = y = 0 lies at `reference`, in ICRS degrees."""
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
    wcs.wcs.cunit = ["deg", "deg"]
    wcs.wcs.radesys = "ICRS"
    wcs.wcs.crval = reference
    wcs.wcs.crpix = np.array(grid.to_pixel(0.0, 0.0)) + 1
    wcs.wcs.cd = np.diag([-1, 1]) @ grid.matrix / 3600
    wcs.array_shape = grid.shape
    return wcs


def sky_position(position: Any) -> SkyCoord:
    """From a SkyCoord, RA and Dec in degrees, or text in degrees or in hours and degrees."""
    if isinstance(position, SkyCoord):
        return position
    try:
        text = position if isinstance(position, str) else " ".join(map(str, position))
        words = text.replace(",", " ").split()
        sexagesimal = len(words) > 2 or re.search("[:h]", words[0])
        return SkyCoord(" ".join(words), unit=("hourangle" if sexagesimal else "deg", "deg"))
    except (ValueError, TypeError, IndexError):
        raise InputError(f"the position {position!r} is not an RA and a Dec") from None
