"""The sky, the noise, and filters that respect a mask."""

import numpy as np
from astropy.stats import mad_std
from scipy import ndimage

from pymc_lens.imaging.data import Imaging
from pymc_lens.numerics.arrays import Array


def smoothed(image: Array, mask: Array, width: float) -> Array:
    """A Gaussian mean of the unmasked pixels, with a sigma of `width` pixels."""
    cover = ndimage.gaussian_filter(1.0 * ~mask, width, mode="constant")
    total = ndimage.gaussian_filter(np.where(mask, 0.0, image), width, mode="constant")
    return total / np.maximum(cover, 1e-6)


def filled(image: Array, mask: Array) -> Array:
    """Masked pixels take the value of the nearest one that is not."""
    nearest = ndimage.distance_transform_edt(mask, return_distances=False, return_indices=True)
    return image[*nearest]


def significance(standardised: Array, mask: Array, width: float) -> Array:
    """The signal-to-noise of a Gaussian blob of sigma `width` pixels, centred on each pixel."""
    total = ndimage.gaussian_filter(np.where(mask, 0.0, standardised), width, mode="constant")
    return total * 2 * np.sqrt(np.pi) * width


def block_sums(image: Array, side: int) -> Array:
    """Sums over squares of `side` pixels; what is left over at the far edges is dropped."""
    rows, columns = np.array(image.shape) // side
    return image[: rows * side, : columns * side].reshape(rows, side, columns, side).sum((1, 3))


def binned_scatter(image: Array, mask: Array, side: int = 3) -> float:
    """The rms of independent pixels that would scatter as much in blocks of `side` as these do.

    It exceeds the pixels' own rms where the noise correlates. Blocks are differenced along both
    axes, which takes out smooth light.
    """
    sums = ndimage.uniform_filter(np.where(mask, 0.0, image), side) * side
    sums[ndimage.maximum_filter(mask, side, mode="constant", cval=True)] = np.nan
    rows = sums[side:] - sums[:-side]
    crossed = (rows[:, side:] - rows[:, :-side]) / 2
    crossed = crossed[np.isfinite(crossed)]
    if crossed.size < 30:
        return binned_scatter(image, mask, side - 1) if side > 1 else float(image[~mask].std())
    return float(mad_std(crossed))


def working_noise(data: Imaging, residuals: Array | None = None) -> Array:
    """A noise map under which features a few pixels wide have their true significance."""
    image = data.image if residuals is None else residuals
    shape = np.ones(image.shape)
    if data.sigma.any():
        shape = np.where(data.sigma > 0, data.sigma, np.median(data.sigma[data.sigma > 0]))
    standard = image / shape
    scatter = max(binned_scatter(standard, data.mask, side) for side in (1, 3))
    # An image without noise still has to be given some.
    return shape * max(scatter, 1e-6 * np.abs(standard[~data.mask]).max(), 1e-150)


def sky_level(data: Imaging) -> float:
    """The level of the darkest parts of the frame."""
    return float(np.quantile(smoothed(data.image, data.mask, 3.0)[~data.mask], 0.1))
