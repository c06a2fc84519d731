"""Measuring and resampling the pixels of a point source."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special
from scipy.interpolate import make_interp_spline

from pymc_lens.numerics.grid import Array

type Mask = NDArray[np.bool_]


def offsets(shape: tuple[int, ...], centre: Array | None = None) -> tuple[Array, Array]:
    """Column and row of each pixel, from `centre` (column, row) or from the middle."""
    column, row = (np.array(shape[::-1]) - 1) / 2 if centre is None else centre
    rows, columns = np.indices(shape)
    return columns - column, rows - row


def peak(image: Array) -> Array:
    """(column, row) of the brightest pixel."""
    return np.array(np.unravel_index(np.argmax(image), image.shape)[::-1], dtype=float)


def half_width(image: Array) -> float:
    """The radius, in pixels, of a disc as large as the area above half the peak."""
    return float(np.sqrt(np.count_nonzero(image >= image.max() / 2) / np.pi))


def centroid(image: Array, start: Array, width: float) -> Array:
    """The (column, row) about which the light under a Gaussian window is balanced."""
    centre = start
    for _ in range(200):
        dx, dy = (np.arange(n) - at for n, at in zip(image.shape[::-1], centre, strict=True))
        wx, wy = np.exp(-0.5 * (dx / width) ** 2), np.exp(-0.5 * (dy / width) ** 2)
        total = wy @ image @ wx
        if not total > 0:
            return start
        step = np.array([wy @ image @ (wx * dx), (wy * dy) @ image @ wx]) / total
        centre = centre + step
        if np.abs(step).max() < 1e-10:
            break
    return centre


def rebinned(image: Array, centre: Array, width: float, oversampling: int) -> Array:
    """The flux in boxes `width` pixels wide, `oversampling` to a width, about `centre`.

    Differences of the interpolated cumulative flux conserve both the flux and the centroid, and
    are plain sums where a box's edges fall on those of pixels.
    """
    pad = 24  # the spline's ringing has died away by then
    for at in centre[::-1]:
        size = len(image)
        reach = int(np.ceil((max(at, size - 1 - at) + 0.5) / width - 0.5 - 1e-6)) * oversampling
        middles = at + width * np.arange(-reach, reach + 1) / oversampling
        edges = np.arange(-pad, size + pad + 1) - 0.5
        cumulative = np.cumsum(np.pad(image, ((pad + 1, pad), (0, 0))), axis=0)
        spline = make_interp_spline(edges, cumulative, k=5)
        low, high = (np.clip(middles + side * width / 2, edges[0], edges[-1]) for side in (-1, 1))
        image = (spline(high) - spline(low)).T
    return image


def sampled(image: Array, column: Array, row: Array, order: int = 3) -> Array:
    """The spline through the pixels, at offsets from the middle; zero beyond the edge."""
    middle = (np.array(image.shape) - 1) / 2
    return ndimage.map_coordinates(
        image, [row + middle[0], column + middle[1]], order=order, mode="grid-constant"
    )


def resized(image: Array, reach: int) -> Array:
    """An odd-sized image, cut or padded with zeros to `reach` pixels on each side of its middle."""
    padded = np.pad(image, [(max(reach - side // 2, 0),) * 2 for side in image.shape])
    rows, columns = (slice(side // 2 - reach, side // 2 + reach + 1) for side in padded.shape)
    return padded[rows, columns]


def blurred(image: Array, variance: float) -> Array:
    """Convolve with the discrete Gaussian, which is exact far below a pixel and can sharpen."""
    reach = int(5 * abs(variance) ** 0.5) + 3
    taps = special.ive(np.arange(-reach, reach + 1), variance)
    for axis in (0, 1):
        image = ndimage.convolve1d(image, taps / taps.sum(), axis, mode="constant")
    return image


def ring_profile(image: Array, radius: Array, good: Mask | None = None) -> Array:
    """The image's median in rings that widen outward, interpolated back to every pixel."""
    good = np.ones(image.shape, dtype=bool) if good is None else good
    rings = np.rint(8 * np.arcsinh(radius[good] / 6)).astype(int) + 1
    index = np.unique(rings)
    middles = ndimage.median(radius[good], rings, index)
    return np.interp(radius, middles, ndimage.median(image[good], rings, index))


def hats(position: Array, knots: Array) -> Array:
    """Linear interpolation from the knots, as a matrix with one row for each knot."""
    return np.array([np.interp(position, knots, row) for row in np.eye(len(knots))])
