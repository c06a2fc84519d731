"""From a user's files to the arguments of an `Imaging`."""

import re
import warnings
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.nddata import StdDevUncertainty

from pymc_lens.errors import InputError
from pymc_lens.imaging import checks, headers, maps
from pymc_lens.imaging.astrometry import local_frame, sky_position
from pymc_lens.imaging.fits_file import Plane, Window, open_planes, planes
from pymc_lens.imaging.psf_files import read_psf
from pymc_lens.numerics.grid import Array, Grid

DEFAULT_SIZE = 20.0  # arcseconds: room for any galaxy-scale lens and for some sky around it


def read_fits(path: str | Path, psf: Any, **options: Any) -> dict[str, Any]:
    with open_planes(path, "image") as found:
        return {"name": Path(path).name} | _read(found, psf, **options)


def read_ccddata(ccd: Any, psf: Any, **options: Any) -> dict[str, Any]:
    header = ccd.wcs.to_header(relax=True) if ccd.wcs is not None else fits.Header()
    for key, value in ccd.meta.items():
        if isinstance(value, str | Real) and key and not _describes_layout(str(key), ccd):
            with suppress(ValueError), warnings.catch_warnings(action="ignore"):
                header[key] = value  # metadata that FITS cannot hold is of no use here
    header["BUNIT"] = ccd.unit.to_string()
    hdus = fits.HDUList([fits.PrimaryHDU(np.asarray(ccd.data), header)])
    if ccd.uncertainty is not None:
        sigma = ccd.uncertainty.represent_as(StdDevUncertainty).quantity.to_value(ccd.unit)
        hdus.append(fits.ImageHDU(sigma, name="ERR"))
    if ccd.mask is not None:
        hdus.append(fits.ImageHDU(np.broadcast_to(ccd.mask, ccd.shape).astype("u1"), name="MASK"))
    with checks.naming(options.get("name", "image")):
        return _read(planes(hdus, "image"), psf, **options)


def _describes_layout(key: str, ccd: Any) -> bool:
    """Whether a keyword may be stale: the array and the WCS of a `CCDData` speak for themselves."""
    stale = r"BSCALE|BZERO|BLANK|EXTNAME|EXTVER" + r"|(CD|PC|CR...|CTYPE|CDELT)\d.*" * bool(ccd.wcs)
    return bool(re.fullmatch(stale, key.upper()))


def _read(
    found: list[Plane],
    psf: Any,
    *,
    mask: Any = None,
    pixel_scale: Any = None,
    exposure: float | None = None,
    position: Any = None,
    pixel: tuple[float, float] | None = None,
    size: Any = None,
    psf_oversampling: float | None = None,
    psf_pixel_scale: Any = None,
    **options: Any,
) -> dict[str, Any]:
    plane, centre = _locate(found, position, pixel)
    matrix, reference = _frame(plane, centre, pixel_scale)
    whole = Grid(plane.shape, matrix, -matrix @ centre)
    if size is None and (position is not None or pixel is not None):
        size = DEFAULT_SIZE
    window = _window(whole, centre, size)
    image = plane.read(window).astype(float)
    grid = whole.window(window[1].start, window[0].start, image.shape)
    image[maps.own_flags(plane, window)] = np.nan

    given = {kind: options.pop(kind, None) for kind in ("sigma", "variance", "weight")}
    noise = {k: maps.read_map(v, k, plane, window) for k, v in given.items() if v is not None}
    return {
        "image": image,
        "grid": grid,
        **(noise or maps.own_noise(plane, window, image)),
        "mask": maps.read_map(mask, "mask", plane, window),
        "psf": read_psf(psf, grid, reference is not None, psf_oversampling, psf_pixel_scale),
        "exposure": headers.electrons_per_unit(plane.header, exposure),
        "unit": headers.unit(plane.header),
        "zero_point": headers.zero_point(plane.header, grid.pixel_area),
        "reference": reference,
    } | {name: value for name, value in options.items() if value is not None}


def _locate(found: list[Plane], position: Any, pixel: Any) -> tuple[Plane, Array]:
    """The image to use, out of a file's several chips, and the (column, row) of the origin."""
    if position is not None and pixel is not None:
        raise InputError("give a sky position or a pixel, not both")
    if position is None and pixel is None:
        return found[0], (np.array(found[0].shape[::-1]) - 1) / 2
    for plane in found:
        if position is None:
            centre = np.array(pixel, dtype=float)
        elif plane.wcs is None:
            continue
        else:
            # The core WCS cannot fail to converge, as the distorted one does far off the chip.
            centre = np.array(sky_position(position).to_pixel(plane.wcs, mode="wcs"))
            if plane.wcs.has_distortion and _inside(plane, centre, margin=200):
                centre = np.array(sky_position(position).to_pixel(plane.wcs))
        if _inside(plane, centre):
            return plane, centre
    if position is not None and all(plane.wcs is None for plane in found):
        raise InputError("it has no WCS in which to find a sky position; give a pixel instead")
    raise InputError(f"the position {pixel if position is None else position} is off the image")


def _inside(plane: Plane, centre: Array, margin: float = 0.0) -> bool:
    half = np.array(plane.shape[::-1]) / 2
    return centre.shape == (2,) and bool(np.all(np.abs(centre + 0.5 - half) <= half + margin))


def _frame(plane: Plane, centre: Array, scale: Any) -> tuple[Array, tuple[float, float] | None]:
    """The grid's matrix, and the sky position of `centre` if there is a WCS."""
    if scale is not None:
        scale = checks.pixel_scale(checks.arcseconds(scale))
    if plane.wcs is not None:
        matrix, reference = local_frame(plane.wcs, *centre)
        own = float(abs(np.linalg.det(matrix)) ** 0.5)
        # A WCS with degree-sized pixels is a placeholder, with no orientation to keep.
        if checks.PIXEL_SCALES[0] < own < checks.PIXEL_SCALES[1]:
            if scale and abs(scale / own - 1) > 0.01:
                warnings.warn(f"using {scale:g}″ pixels, not the WCS's {own:.4g}″", stacklevel=2)
            return matrix * (scale or own) / own, reference
    scale = scale or headers.pixel_scale(plane.header)
    if scale is None:
        raise InputError("no pixel scale: the header has no WCS or PIXSCALE, so give one in arcsec")
    return checks.pixel_scale(scale) * np.eye(2), None


def _window(grid: Grid, centre: Array, size: Any) -> Window:
    """A square `size` arcseconds wide, as far as it lies on the image; all of it for None."""
    half = np.inf if size is None else checks.arcseconds(size) / grid.pixel_scale / 2
    if not half >= 1:
        raise InputError(f"the size must be at least two pixels, not {size} arcsec")
    rows, columns = (
        slice(int(max(np.ceil(at - half), 0)), int(min(np.floor(at + half) + 1, length)))
        for at, length in zip(centre[::-1], grid.shape, strict=True)
    )
    checks.size((rows.stop - rows.start, columns.stop - columns.start))
    return rows, columns
