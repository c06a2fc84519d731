"""The lens galaxy and the point sources of an image."""

import numpy as np
from scipy import ndimage

from pymc_lens.imaging.data import Imaging
from pymc_lens.numerics.arrays import Array
from pymc_lens.prepare.background import filled, significance, sky_level, working_noise


def local_maxima(image: Array, allowed: Array, count: int) -> Array:
    """Rows of (column, row) for the highest `count` peaks, each from a parabola through it."""
    peak = allowed & (image == ndimage.maximum_filter(image, 3))
    peak[[0, -1]] = peak[:, [0, -1]] = False
    row, column = np.nonzero(peak)
    order = np.argsort(-image[row, column], kind="stable")[:count]
    row, column = row[order], column[order]

    def vertex(before: Array, after: Array) -> Array:
        bend = before + after - 2 * image[row, column]
        return (before - after) / (2 * np.where(bend < 0, bend, -np.inf))

    across = vertex(image[row, column - 1], image[row, column + 1])
    up = vertex(image[row - 1, column], image[row + 1, column])
    return np.column_stack([column + across, row + up])


def find_galaxies(data: Imaging, near: tuple[float, float]) -> Array:
    """Rows of (x, y, log score) for peaks that may be the lens galaxy, the likeliest first.

    A galaxy has light on every side of it, out to an arcsecond or so. A star, a quasar image or
    an arc may be brighter, but has a dark side. Peaks far from `near` are less likely.
    """
    scale, fwhm, noise = data.grid.pixel_scale, data.psf.fwhm, working_noise(data)
    light = filled(data.image, data.mask) - sky_level(data)
    width = max(fwhm / 3, 0.8)
    smooth = ndimage.gaussian_filter(light, width)
    typical = np.median(noise)
    seen = significance(light / typical, data.mask & False, max(fwhm / 2, 1.5)) > 8
    peaks = local_maxima(smooth, seen & (data.grid.distance_from(*near) < 8), 400)

    radii = np.geomspace(1.2 * fwhm, max(0.8 / scale, 3 * fwhm), 6)
    circles = radii[:, None] * np.exp(2j * np.pi * np.arange(24) / 24)
    around = (peaks @ [1, 1j])[:, None, None] + circles
    samples = ndimage.map_coordinates(smooth, [around.imag, around.real], order=1)
    dark_side = np.quantile(samples, 0.15, axis=2) if len(peaks) else samples[..., 0]
    # The wings of a bright point are on every side of it too.
    psf = ndimage.gaussian_filter(np.pad(data.psf.kernel, 8), width)
    middle = circles + np.array(psf.shape[::-1]) // 2 @ [1, 1j]
    wings = ndimage.map_coordinates(psf, [middle.imag, middle.real], order=1).mean(axis=1)
    as_point = ndimage.map_coordinates(_point_flux(data), peaks.T[::-1], order=1)
    dark_side = dark_side - np.maximum(as_point, 0)[:, None] * wings
    # Light that rises outward is not this peak's own.
    summit = ndimage.map_coordinates(smooth, peaks.T[::-1], order=1)
    own = np.minimum.accumulate(np.minimum(dark_side, summit[:, None]), axis=1)
    x, y = data.grid.to_sky(*peaks.T)
    score = np.log(np.maximum(own / typical, 0.2)).mean(axis=1)
    score -= 1.2 * np.log1p((x - near[0]) ** 2 + (y - near[1]) ** 2)
    return np.column_stack([x, y, score])[np.argsort(-score, kind="stable")]


def find_points(data: Imaging, count: int = 12) -> Array:
    """Rows of (x, y, flux) for the sharpest peaks, with the flux each would have as a point."""
    flux = _point_flux(data)
    floor = 6 * np.median(working_noise(data)) / np.linalg.norm(data.psf.kernel)
    peaks = local_maxima(flux, flux > floor, count)
    heights = flux[*np.rint(peaks.T[::-1]).astype(int)]
    return np.column_stack([*data.grid.to_sky(*peaks.T), heights])


def nearest_peak(data: Imaging, x: float, y: float, reach: float) -> tuple[float, float]:
    """The highest peak within `reach` arcseconds of (x, y), or that point if there is none."""
    sharp = _point_flux(data)
    peaks = local_maxima(sharp, (sharp > 0) & (data.grid.distance_from(x, y) <= reach), 1)
    return data.grid.to_sky(*peaks[0]) if len(peaks) else (x, y)


def _point_flux(data: Imaging) -> Array:
    """The flux of a point source that would be as sharp as the image is at each pixel."""
    width = max(data.psf.fwhm / 2.355, 0.9)
    unit = peakedness(np.pad(data.psf.kernel, 8), width).max()
    return peakedness(filled(data.image, data.mask), width) / unit


def peakedness(image: Array, width: float) -> Array:
    """The gentler downward curvature after smoothing by `width` pixels. A ridge has none."""
    # A sampled second derivative of a Gaussian does not quite sum to zero; differences do.
    smooth = np.pad(ndimage.gaussian_filter(image, width), 1, mode="edge")
    middle = smooth[1:-1, 1:-1]
    xx = smooth[1:-1, 2:] + smooth[1:-1, :-2] - 2 * middle
    yy = smooth[2:, 1:-1] + smooth[:-2, 1:-1] - 2 * middle
    xy = (smooth[2:, 2:] + smooth[:-2, :-2] - smooth[2:, :-2] - smooth[:-2, 2:]) / 4
    return -(xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)
