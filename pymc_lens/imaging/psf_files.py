"""Reading a PSF or field stars, and putting them on the image's pixels."""

from pathlib import Path
from typing import Any

import numpy as np

from pymc_lens.errors import InputError
from pymc_lens.imaging import checks, headers
from pymc_lens.imaging.astrometry import local_frame
from pymc_lens.imaging.fits_file import Plane, open_planes
from pymc_lens.imaging.maps import own_flags
from pymc_lens.imaging.psf import PSF, as_psf
from pymc_lens.numerics.grid import Array, Grid


def read_psf(
    source: Any, grid: Grid, on_sky: bool, oversampling: float | None, pixel_scale: float | None
) -> PSF:
    """The PSF on the pixels of `grid`, which has a known orientation if it is `on_sky`."""
    if pixel_scale is not None:
        if oversampling is not None:
            raise InputError("give the PSF's oversampling or its pixel scale, not both")
        oversampling = grid.pixel_scale / checks.pixel_scale(checks.arcseconds(pixel_scale))
    paths = list(source) if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | Path) for path in paths) or not paths:
        return as_psf(source, 1 if oversampling is None else oversampling)

    images, frames, stars = zip(*(_read(path, grid) for path in paths), strict=True)
    with checks.naming(", ".join(map(str, paths))):
        ratio, turn = frames[0]
        if any(not np.allclose([r, *t.flat], [ratio, *turn.flat], atol=0.01) for r, t in frames):
            raise InputError("the stars differ in pixel scale or orientation")
        ratio = ratio if oversampling is None else oversampling
        ratio = round(ratio) if abs(ratio - round(ratio)) < 1e-3 * ratio else ratio
        if len(images) > 1 or stars[0]:
            psf = PSF.from_stars(images, ratio)
        else:
            psf = as_psf(images[0], ratio)
    return psf.mapped(turn) if on_sky and not np.allclose(turn, np.eye(2), atol=0.01) else psf


def _read(path: str | Path, grid: Grid) -> tuple[Array, tuple[float, Array], bool]:
    """The pixels, their frame, and whether the file is an observation, with noise or flags."""
    with open_planes(path, "psf") as (plane, *_):
        image = plane.read().astype(float)
        image[own_flags(plane, np.s_[0 : image.shape[0], 0 : image.shape[1]])] = np.nan
        observed = plane.companion("sigma", "variance", "weight", "mask") is not None
        return image, _frame(plane, grid), observed


def _frame(plane: Plane, grid: Grid) -> tuple[float, Array]:
    """The PSF's pixels to one of the image's, and the rotation or flip between their axes."""
    if plane.wcs is not None:
        matrix, _ = local_frame(plane.wcs, plane.shape[1] / 2, plane.shape[0] / 2)
        relative = np.linalg.solve(grid.matrix, matrix)
        ratio = float(abs(np.linalg.det(relative)) ** -0.5)
        return ratio, ratio * relative
    if scale := headers.pixel_scale(plane.header):
        return grid.pixel_scale / scale, np.eye(2)
    return headers.number(plane.header, "OVERSAMP", "DET_SAMP") or 1.0, np.eye(2)
