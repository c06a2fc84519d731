"""The error of a PSF that all the quasar images share: rings, spikes and single pixels.

Each part is a Wiener filter whose signal power comes from products of *different* images. Noise,
and an arc through one image, add nothing to such products, so a right PSF is left alone.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf_pixels import Mask
from pymc_lens.numerics.grid import Array
from pymc_lens.prepare.psf_spikes import find_spikes, fit_spikes, kernel_spikes

type Pool = Callable[[Array], Array]


def shared_part(values: Array, weights: Array, pools: list[Pool], cap: float) -> Array:
    """The posterior mean and variance of what the images along axis 0 have in common.

    Each pool sums over a neighbourhood in which the signal's power is taken as constant.
    """
    total, weight = (weights * values).sum(0), weights.sum(0)
    products = total**2 - ((weights * values) ** 2).sum(0)
    pairs = np.maximum(weight**2 - (weights**2).sum(0), 0)
    power = np.zeros(total.shape)
    for pool in pools:
        signal, count = pool(products), pool(pairs) + 1e-30
        significance = signal / np.sqrt(2 * count)
        power = np.maximum(power, signal / count * np.clip(significance / 3 - 1, 0, 1))
    power = np.minimum(power, cap**2)
    return np.array([total, np.ones(total.shape)]) * power / (1 + power * weight)


def _gaussian_pool(*widths: float) -> Pool:
    count = np.prod([max(2 * np.sqrt(np.pi) * width, 1) for width in widths])
    return lambda image: count * ndimage.gaussian_filter(image, widths, mode="constant")


class Correction:
    """The parts of the correction, refitted in turn from the residuals that they leave."""

    def __init__(self, kernel: Array, scale: Array, beyond: Mask, fwhm: float, crude: bool) -> None:
        self.scale, self.beyond, self.fwhm, self.crude = scale, beyond, fwhm, crude
        self.radius = np.hypot(*pixels.offsets(scale.shape))
        #: The mean and the variance of each part, on the PSF's pixels.
        self.parts = {
            name: np.zeros((2, *scale.shape)) for name in ("rings", "spikes", "even", "any")
        }
        self._ring_levels: Array | float = 0.0
        self.angles: list[float] = []
        self.own_angles = kernel_spikes(kernel, beyond, fwhm)

    @property
    def mean(self) -> Array:
        return np.sum([part[0] for part in self.parts.values()], axis=0)

    @property
    def variance(self) -> Array:
        # A spike's strength changes across the detector and with the source's colour.
        spikes = (0.2 * self.parts["spikes"][0]) ** 2
        return spikes + np.sum([part[1] for part in self.parts.values()], axis=0)

    def update(self, values: Array, weights: Array, sharp: Array, doubt: Array) -> None:
        """`values` are each image's residuals per unit flux, and `sharp` those less their smooth
        part. `doubt` is the background's variance, which does not average down as noise does.
        """
        sharp = sharp - self._store("rings", self._rings(values, weights, doubt))
        sharp = sharp - self._store("spikes", self._spikes(sharp, weights))
        # Diffraction makes the wings nearly point-symmetric, which doubles their samples.
        both = weights + weights[:, ::-1, ::-1]
        even = (weights * sharp + (weights * sharp)[:, ::-1, ::-1]) / both
        sharp = sharp - self._store("even", self._pixels(even + self.parts["even"][0], both))
        self._store("any", self._pixels(sharp + self.parts["any"][0], weights))

    def _store(self, name: str, part: Array) -> Array:
        change = part[0] - self.parts[name][0]
        self.parts[name] = part
        return change

    def _pixels(self, values: Array, weights: Array) -> Array:
        pools = [_gaussian_pool(width, width) for width in (self.fwhm, 4 * self.fwhm)]
        part = shared_part(values / self.scale, weights * self.scale**2 / 2, pools, cap=1.0)
        return part * [self.scale, self.scale**2]

    def _rings(self, values: Array, weights: Array, doubt: Array) -> Array:
        position = np.arcsinh(self.radius / self.fwhm).ravel()
        hats = pixels.hats(position, np.arange(0, position.max(), 0.35))
        profile = pixels.ring_profile(self.scale, self.radius)
        weight, total, stray = (
            np.reshape(weights * a, (len(values), -1)) @ hats.T
            for a in (profile**2, profile * values, doubt)
        )
        levels = self._ring_levels + total / weight
        variance = (2 + stray / 3) / weight
        self._ring_levels, spread = shared_part(levels, 1 / variance, [_gaussian_pool(1.0)], 0.7)
        part = np.array([self._ring_levels, spread]) @ hats
        return part.reshape(2, *profile.shape) * [profile, profile**2]

    def _spikes(self, values: Array, weights: Array) -> Array:
        # The list only grows: a spike that has been fitted no longer shows in the residuals.
        found = find_spikes(values, weights, self.fwhm)
        # The PSF's own spikes need no detection, unless the background is too crude to judge them.
        for angle in found + (self.own_angles if found or not self.crude else []):
            if all(abs(np.sin(angle - known)) > 0.1 for known in self.angles):
                self.angles.append(angle)
        return fit_spikes(
            values + self.parts["spikes"][0], weights, self.angles, self.fwhm, self.beyond
        )
