"""Where in the source plane one more component would explain the most."""

import numpy as np
from scipy import ndimage

from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array

_CELLS = 72


def best_blob(
    lens: Mass,
    radius: float,
    pixels: Array,
    finest: float,
    centre: tuple[float, float] | None,
    bold: bool = False,
) -> tuple[float, float, float, float]:
    """The x, y, sigma and gain in chi-squared of the best Gaussian to add to the source.

    `pixels` has rows x, y, residual and inverse variance. The Gaussian is at least `finest`
    wide, and lies near `centre`, or else where the lens makes several images. It may not be much
    brighter than either parity of image allows, which keeps it off unlensed neighbours, unless it
    is `bold`: then it stays closer to `centre`, and counts on the lens to adjust.
    """
    x, y, residual, weight = pixels
    half = radius * (0.9 if centre is None else 0.4 if bold else 0.7)
    middle = centre or (0.0, 0.0)
    step = 2 * half / _CELLS
    u, v = (np.floor((b - m + half) / step) for b, m in zip(lens.trace(x, y), middle, strict=True))
    inside = (u >= 0) & (u < _CELLS) & (v >= 0) & (v < _CELLS)
    mirrored = lens.magnification(x, y) < 0
    cell = ((mirrored * _CELLS + v) * _CELLS + u)[inside].astype(int)
    signal, cover = (
        np.bincount(cell, values[inside], 2 * _CELLS**2).reshape(2, _CELLS, _CELLS)
        for values in (weight * residual, weight)
    )
    best, tallest = (*middle, finest, 0.0), 3 * np.abs(residual).max()
    smallest = max(finest, 0.7 * step)
    for sigma in np.geomspace(smallest, max(0.2 * radius, 2 * smallest), 4):
        overlap = _gaussian_sums(signal, sigma / step, 1)
        norm = _gaussian_sums(cover, sigma / step, 2) + 1e-9 * weight.max()
        allowed = (2 * np.maximum(overlap, 0) / norm + 2 / np.sqrt(norm)).min(axis=0)
        allowed = tallest if bold else np.minimum(allowed, tallest)
        height = np.clip(overlap.sum(axis=0) / norm.sum(axis=0), 0, allowed)
        gain = height * (2 * overlap.sum(axis=0) - height * norm.sum(axis=0))
        if centre is None:
            gain *= norm.min(axis=0) > 0.01 * norm.max(axis=0)
        if gain.max() > best[-1]:
            row, column = np.array(np.unravel_index(gain.argmax(), gain.shape)) + 0.5
            best = (
                middle[0] - half + column * step,
                middle[1] - half + row * step,
                sigma,
                gain.max(),
            )
    return best


def _gaussian_sums(planes: Array, sigma: float, power: int) -> Array:
    """Sums weighted by a power of a Gaussian of unit height, `sigma` cells wide."""
    taps = np.exp(-0.5 * power * (np.arange(-int(3 * sigma), int(3 * sigma) + 1) / sigma) ** 2)
    for axis in (1, 2):
        planes = ndimage.correlate1d(planes, taps, axis, mode="constant")
    return planes
