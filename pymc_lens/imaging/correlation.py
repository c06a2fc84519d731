"""Noise that correlates between neighbouring pixels, as it does after drizzling."""

import numpy as np
from scipy import fft, ndimage, signal, sparse

type Array = np.ndarray

_REACH = 2  # Pixels. A drizzle kernel is no wider, and longer lags would measure the galaxy.
_FLOOR = 0.05  # Of the mean power. Below it, whitening would amplify the model's own errors.


def measure_correlation(residuals: Array, mask: Array | None = None) -> Array | None:
    """The 5×5 autocorrelation of standardised residuals, or None if it is insignificant.

    `mask` is true where pixels are left out. Smooth residual light adds about the same
    covariance at every short lag, so the level at the next longer lags is taken off.
    """
    used = np.isfinite(residuals) if mask is None else np.isfinite(residuals) & ~mask
    if used.sum() < 100:
        return None
    values = np.where(used, residuals - np.median(residuals[used]), 0.0)
    used &= np.abs(values) < 4.5 * 1.4826 * np.median(np.abs(values[used]))
    if used.sum() < 100:
        return None
    outer = _REACH + 1

    def lagged(image: Array) -> Array:
        return signal.correlate(np.pad(image, outer), image, mode="valid", method="fft")

    covariance = lagged(values * used) / np.maximum(lagged(used.astype(float)), 1.0)
    rim = np.pad(np.zeros((2 * _REACH + 1,) * 2, bool), 1, constant_values=True)
    covariance = covariance[1:-1, 1:-1] - max(covariance[rim].mean(), 0.0)
    correlation = covariance / covariance[_REACH, _REACH]
    # Each lag scatters by 1/√N; keeping that scatter would put false structure in the spectrum.
    correlation[np.abs(correlation) * np.sqrt(used.sum()) < 3.0] = 0.0
    return correlation if np.count_nonzero(correlation) > 1 else None


def _power(correlation: Array, shape: tuple[int, ...]) -> Array:
    padded = np.zeros(shape)
    padded[: correlation.shape[0], : correlation.shape[1]] = correlation
    middle = [-(side // 2) for side in correlation.shape]
    power = np.maximum(fft.fft2(np.roll(padded, middle, axis=(0, 1))).real, _FLOOR)
    return power / power.mean()


def correlated_noise(correlation: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """A draw of unit-variance noise with this autocorrelation."""
    size = tuple(n + side for n, side in zip(shape, correlation.shape, strict=True))
    waves = fft.fft2(rng.standard_normal(size)) * np.sqrt(_power(correlation, size))
    return fft.ifft2(waves).real[: shape[0], : shape[1]]


def whitening(correlation: Array | None, mask: Array) -> sparse.csr_array:
    """A lower-triangular matrix that turns standardised noise into independent unit normals.

    Each pixel is regressed on the unmasked ones that come just before it (Vecchia's
    approximation), so masks are exact and the determinant is the product of the diagonal. Rows
    of masked pixels are empty.
    """
    pixels = np.flatnonzero(~mask)
    shape = (mask.size, mask.size)
    if correlation is None:
        return sparse.csr_array((np.ones(pixels.size), (pixels, pixels)), shape)
    side = 2 * _REACH + 1
    lags = np.argwhere(np.ones((side, side)))[: side * side // 2 + 1] - _REACH
    table = fft.ifft2(_power(correlation, (64, 64))).real
    covariance = table[*np.moveaxis(lags[:, None] - lags[None, :], -1, 0)]

    bits = np.zeros(side * side)
    bits[: len(lags)] = 2.0 ** np.arange(len(lags))
    codes = ndimage.correlate(1.0 * ~mask, bits.reshape(side, side), mode="constant")
    patterns, which = np.unique(codes.ravel()[pixels].astype(int), return_inverse=True)
    present = (patterns[:, None] >> np.arange(len(lags))) & 1 == 1
    blocks = np.where(present[:, :, None] & present[:, None, :], covariance, np.eye(len(lags)))
    precision = np.linalg.inv(blocks)[:, -1]
    weights = (precision / np.sqrt(precision[:, -1:]))[which]

    rows, neighbour = np.nonzero(present[which])
    columns = pixels[rows] + (lags @ [mask.shape[1], 1])[neighbour]
    return sparse.csr_array((weights[rows, neighbour], (pixels[rows], columns)), shape)
