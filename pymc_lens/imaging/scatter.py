"""A first estimate of an image's noise, before anything has been fitted to it."""

import numpy as np

from pymc_lens.numerics.grid import Array


def pixel_scatter(image: Array, factor: Array | float = 1.0) -> float:
    """The rms noise of the fainter half of the pixels, times `factor`. NaN pixels are left out.

    Second differences two pixels apart remove smooth light, and most of the noise's correlation.
    """
    left, middle, right = image[:, :-4], image[:, 2:-2], image[:, 4:]
    with np.errstate(invalid="ignore"):
        bend = (left - 2 * middle + right) * np.broadcast_to(factor, image.shape)[:, 2:-2]
        level = left + middle + right
    known = np.isfinite(bend) & ((left != 0) | (right != 0))
    if not known.any():
        return 0.0
    faint = known & (level <= np.median(level[known]))
    return float(1.4826 * np.median(np.abs(bend[faint])) / np.sqrt(6))
