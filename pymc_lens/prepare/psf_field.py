"""The quasar images as samples of the PSF."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.psf_pixels import Mask
from pymc_lens.numerics.grid import Array


@dataclass(frozen=True)
class Field:
    """An image with point sources in it. Lengths are in pixels."""

    image: Array
    good: Mask
    noise: Array  #: variance from the sky and, where they are known, from the photons
    fwhm: float

    def paint(self, fine: Array, step: int, points: Array, order: int = 3) -> Array:
        """The sum of copies of `fine` at each (column, row, amplitude)."""
        image = np.zeros(self.image.shape)
        for point in points:
            box, (column, row) = self.around(point, len(fine) // 2 // step + 1)
            image[box] += point[2] * pixels.sampled(fine, step * column, step * row, order)
        return image

    def around(self, point: Array, reach: int) -> tuple[tuple[slice, slice], tuple[Array, Array]]:
        """The pixels within `reach` of a point, and their offsets from it."""
        rows, columns = (
            slice(*np.clip([round(at) - reach, round(at) + reach + 1], 0, size))
            for at, size in zip(point[1::-1], self.image.shape, strict=True)
        )
        row, column = np.mgrid[rows, columns]
        return (rows, columns), (column - point[0], row - point[1])

    def samples(self, residual: Array, variance: Array, points: Array, reach: int) -> Array:
        """Each point's residual per unit flux on the PSF's own pixels, and its weight there."""
        spline = ndimage.spline_filter(residual * self.good, mode="nearest")
        variance = np.where(self.good, variance, 1e12 * variance.max())
        offsets = np.array(pixels.offsets((2 * reach + 1,) * 2))
        values, weights = [], []
        for point in points:
            at = (offsets + point[:2, None, None])[::-1]
            moved = ndimage.map_coordinates(spline, at, prefilter=False, mode="nearest")
            values.append(moved / point[2])
            spread = ndimage.map_coordinates(variance, at, order=1, cval=variance.max())
            weights.append(point[2] ** 2 / spread)
        return np.array([values, weights])

    def smooth(self, image: Array, variance: Array, width: float) -> Array:
        """The weighted local mean over `width` FWHM, which bridges masks and quasar cores."""
        weight = self.good * (self.noise.min() / variance + 1e-12) + 1e-30
        total, norm = (
            ndimage.gaussian_filter(a, width * self.fwhm) for a in (weight * image, weight)
        )
        return total / norm

    def crude_background(self, rest: Array, from_psf: Array) -> Array:
        """A running median, which follows arcs roughly and passes over diffraction spikes."""

        def median(image: Array) -> Array:
            for axis in (0, 1):
                image = ndimage.median_filter(image, 2 * round(2 * self.fwhm) + 1, axes=[axis])
            return image

        first = median(np.where(self.good, rest, self.smooth(rest, self.noise, 1.0)))
        sky = np.quantile(first[self.good], 0.05)
        # Where the PSF's error outshines the background, carry that in from around.
        trust = self.good / (1 + from_psf / (self.noise + np.maximum(first - sky, 0) ** 2)) ** 2
        bridge = self.smooth(rest, self.noise.min() / (trust + 1e-9), 1.0)
        bridged = median(trust * rest + (1 - trust) * bridge)
        return ndimage.gaussian_filter(np.maximum(bridged, sky), self.fwhm / 4)

    def distance(self, points: Array) -> Array:
        """From each pixel to the nearest point, in units of the FWHM."""
        rows, columns = np.indices(self.image.shape)
        return np.min([np.hypot(columns - c, rows - r) for c, r, _ in points], axis=0) / self.fwhm
