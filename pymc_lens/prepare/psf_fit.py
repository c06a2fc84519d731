"""A PSF part of the way through its refinement, with the residuals that it leaves."""

import numpy as np
from scipy import ndimage

from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf_stars import denoised
from pymc_lens.imaging.scatter import pixel_scatter
from pymc_lens.numerics.grid import Array
from pymc_lens.prepare import psf_errors as errors
from pymc_lens.prepare.psf_detail import Correction
from pymc_lens.prepare.psf_field import Field
from pymc_lens.prepare.psf_shape import fit_shape, refit_points, reshaped, robust_chi2

_MAX_REACH = 100  # pixels


class PSFFit:
    """`points` has a row (column, row, flux) for each quasar image."""

    def __init__(self, data: Imaging, points: Array, background: Array | None) -> None:
        good = ~data.mask
        sky = max(pixel_scatter(np.where(good, data.image, np.nan)), 1e-7 * np.ptp(data.image))
        if data.sigma.any():
            noise = np.where(data.sigma > 0, data.sigma, sky) ** 2
        else:
            noise = sky**2 + np.maximum(data.image, 0) / (data.exposure or np.inf)
        self.field = Field(data.image, good, noise, max(data.psf.fwhm, 1.5))
        self.points, self.given, self.step = points, background, data.psf.oversampling

        frame = np.array(data.image.shape[::-1])
        farthest = np.maximum(points[:, :2], frame - points[:, :2]).max()
        self.reach = max(max(data.psf.kernel.shape) // 2, int(min(farthest, _MAX_REACH)))
        #: The PSF, and what it was before the shared correction.
        self.fine = self.base = pixels.resized(data.psf.fine, self.reach * self.step)
        self.radius = np.hypot(*pixels.offsets(self.kernel.shape))
        # Model PSFs are often cut to a disc, and taper in the last pixels of it.
        filled = pixels.ring_profile(np.abs(self.kernel), self.radius) > 1e-9 * self.kernel.max()
        self.edge = max(0.9 * min(self.radius[filled].max(), min(data.psf.kernel.shape) // 2), 1.0)
        self.scale = errors.local_scale(self.kernel, self.edge)
        self.spoilt = np.zeros(len(points), dtype=bool)
        self.errors = errors.Errors.at_first(self.scale, self.field.fwhm, self.spoilt)
        self.evaluate()

    @property
    def kernel(self) -> Array:
        return self.fine[:: self.step, :: self.step]

    @property
    def variance(self) -> Array:
        return self.field.noise + self.from_background + self.from_psf

    def evaluate(self) -> None:
        field = self.field
        self.quasars = field.paint(self.fine, self.step, self.points)
        self.from_psf = self.errors.variance(field.image.shape, self.points)
        rest = field.image - self.quasars
        if self.given is None:
            background, least = field.crude_background(rest, self.from_psf), 0.2
        else:
            background, least = self.given, 0.02
        self.residual = (rest - background) * field.good
        self.from_background = errors.background_variance(
            field, self.residual, background, self.quasars, least
        )

    def refit_points(self) -> None:
        arguments = (self.residual, self.variance, self.fine, self.step, self.points)
        self.points = refit_points(self.field, *arguments)
        self.evaluate()

    def find_points(self) -> None:
        """Settle rough positions and fluxes, and set saturated cores aside."""
        for _ in range(3):
            self.refit_points()
        self.spoilt = errors.spoilt_cores(self.field, self.residual, self.quasars, self.points)
        self.errors = errors.Errors.at_first(self.scale, self.field.fwhm, self.spoilt)
        self.evaluate()
        self.refit_points()

    def measure_errors(self, circular: bool = False) -> None:
        self.scale = errors.local_scale(self.kernel, self.edge)
        if circular:
            self.scale = errors.continued(self.scale, self.edge)
        other = self.field.noise + self.from_background
        # A running median leaves the host under every image, where it would pass for the PSF.
        least = 0.05 if self.given is None else 0.0
        self.errors = errors.Errors.measured(
            self.field, self.residual, other, self.scale, self.points, self.spoilt, least
        )
        self.from_psf = self.errors.variance(self.residual.shape, self.points)

    def smooth_wings(self, original: Array) -> None:
        """A PSF made from stars carries their noise and sky, which a bright quasar shows up."""
        radius = np.hypot(*pixels.offsets(original.shape))
        outer = radius > 0.4 * min(original.shape)
        if min(original.shape) < 21 or np.mean(original[outer] < 0) < 0.05:
            return
        sky = np.median(original[outer])
        variance = np.full(original.shape, np.var(original[outer]))
        clean = denoised(original - sky, variance, radius, self.field.fwhm * self.step / 2)
        self._adopt_if_better(pixels.resized(clean, self.reach * self.step))

    def fit_shape(self) -> Array:
        # Neither the weights nor a running median may favour the PSF's present orientation.
        self.measure_errors(circular=True)
        field, rest = self.field, self.residual + self.quasars
        if self.given is None:
            uneven = self.kernel - pixels.ring_profile(self.kernel, self.radius)
            uneven = field.paint(uneven * (self.radius > 3 * field.fwhm), 1, self.points)
            background = field.crude_background(field.image - self.quasars + uneven, self.from_psf)
            rest = field.image - background
        arguments = (rest, self.variance, self.fine, self.step, self.points)
        shape, self.points = fit_shape(field, *arguments)
        if shape.any():
            fwhm, reach = field.fwhm * self.step, self.reach * self.step
            self.fine = self.base = reshaped(self.fine, shape, fwhm, reach)
            self.evaluate()
        return shape

    def extend_wings(self) -> Correction:
        """Carry the wings on past the kernel's edge if the image shows no step there."""
        present = ndimage.median_filter(np.abs(self.kernel), 3) > 0.15 * self.scale
        beyond = (self.radius > self.edge) & ~present
        correction = Correction(
            self.kernel, self.scale, beyond, self.field.fwhm, self.given is None
        )
        wings = np.maximum(errors.continued(self.kernel, self.edge) - self.kernel, 0)
        wings *= ndimage.binary_dilation(beyond, iterations=3)
        self._adopt_if_better(self.fine + self._finely(wings))
        return correction

    def correct(self, correction: Correction) -> None:
        field = self.field
        self.measure_errors()
        # Knots, neighbours and saturated pixels lose their weight.
        misfit = ndimage.gaussian_filter(self.residual**2 / self.variance, field.fwhm / 2)
        variance = self.variance * np.maximum(misfit / 2, 1)
        sharp = self.residual - field.smooth(self.residual, variance, 2.5)
        values, weights = field.samples(self.residual, variance, self.points, self.reach)
        doubt = self.from_background + field.noise / 10
        sharp, certainty = field.samples(sharp, doubt, self.points, self.reach)
        correction.update(values, weights, sharp, 1 / certainty)
        self.fine = self.base + self._finely(correction.mean)
        self.evaluate()
        self.refit_points()

    def needed_reach(self, envelope: Array, least: int) -> int:
        """How far out the brightest image, or its error, still shows against the sky."""
        level = self.points[:, 2].max() * np.maximum(np.abs(self.kernel), envelope)
        shows = (level**2 > 0.01 * np.median(self.field.noise)) & (self.kernel != 0)
        return int(np.abs(pixels.offsets(level.shape)).max(0)[shows].max(initial=least))

    def _adopt_if_better(self, fine: Array) -> None:
        """Judge by fine structure alone, since the sky and the galaxy can mimic the rest."""
        field, variance = self.field, self.field.noise + self.from_background
        variance = variance + self.from_psf * (field.distance(self.points) < 8)
        changed = self.residual + self.quasars - field.paint(fine, self.step, self.points)
        old, new = (
            robust_chi2(((left - field.smooth(left, variance, 3.0)) / variance**0.5)[field.good])
            for left in (self.residual, changed)
        )
        if new < old - 10:
            self.fine = self.base = fine
            self.evaluate()

    def _finely(self, change: Array) -> Array:
        if self.step == 1:
            return change
        column, row = pixels.offsets(self.base.shape)
        return pixels.sampled(change, column / self.step, row / self.step)
