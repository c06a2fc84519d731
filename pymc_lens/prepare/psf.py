"""A better PSF from the quasar images themselves, and the size of what stays unknown."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from pymc_lens.errors import InputError
from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf import PSF
from pymc_lens.imaging.scatter import pixel_scatter
from pymc_lens.numerics.grid import Array, Grid
from pymc_lens.prepare.psf_detail import Correction
from pymc_lens.prepare.psf_field import Field, continued, local_scale
from pymc_lens.prepare.psf_shape import fit_shape, refit_points, reshaped, robust_chi2

_MAX_REACH = 100  # pixels
_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class RefinedPSF:
    """A PSF, with the quasar images as they were fitted with it."""

    psf: PSF
    envelope: Array  #: the error of each pixel of `psf.kernel`, as a standard deviation
    x: Array
    y: Array
    flux: Array
    #: The arguments of `PSF.transformed` that were fitted first; a negative blur sharpened it.
    shape: dict

    def variance(
        self,
        grid: Grid,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        flux: ArrayLike | None = None,
    ) -> Array:
        """The variance Σ (flux × envelope)² that the quasar images add to each pixel."""
        given = zip((x, y, flux), (self.x, self.y, self.flux), strict=True)
        xs, ys, fluxes = (own if value is None else np.atleast_1d(value) for value, own in given)
        total = np.zeros(grid.shape)
        for column, row, amplitude in zip(*grid.to_pixel(xs, ys), fluxes, strict=True):
            offsets = pixels.offsets(grid.shape, np.array([column, row]))
            total += amplitude**2 * pixels.sampled(self.envelope**2, *offsets, order=1)
        return total


def refine_psf(
    data: Imaging, x: ArrayLike, y: ArrayLike, flux: ArrayLike, background: Array | None = None
) -> RefinedPSF:
    """Correct `data.psf` from the quasar images near (x, y), whose fluxes are about `flux`.

    `background` is a model image of everything else, sky included; without one, a running median
    stands in. The PSF is rotated, magnified, sheared and broadened, and then corrected wherever
    the images agree that it is wrong. Its support grows to hold their wings and spikes.
    """
    x, y, flux = np.broadcast_arrays(*(np.atleast_1d(a).astype(float) for a in (x, y, flux)))
    if not (np.isfinite(x + y + flux).all() and flux.size and (flux > 0).all()):
        raise InputError("refining the PSF needs quasar images with positions and positive fluxes")
    points = np.column_stack([*data.grid.to_pixel(x, y), flux])
    fit = _Fit(data, points, background)
    for _ in range(4):
        fit.refit_points()
    shape = fit.fit_shape()
    beyond = fit.beyond()
    correction = Correction(fit.kernel, fit.scale, beyond, fit.field.fwhm)
    fit.extend_wings(beyond)
    # A running median follows the PSF's smooth errors, so more rounds would only let both drift.
    for _ in range(2 if background is None else _ROUNDS):
        fit.correct(correction)
    fit.measure_scatter()

    envelope = np.sqrt(fit.envelope**2 + correction.variance)
    reach = fit.needed_reach(envelope, max(data.psf.kernel.shape) // 2)
    fine = pixels.resized(fit.fine, reach * fit.step)
    total = fine[:: fit.step, :: fit.step].sum()
    blur = np.sign(shape[4]) * np.sqrt(abs(shape[4])) * data.psf.fwhm
    return RefinedPSF(
        PSF.from_fine(fine, fit.step),
        pixels.resized(envelope, reach) / total,
        *data.grid.to_sky(fit.points[:, 0], fit.points[:, 1]),
        fit.points[:, 2] * total,
        {"scale": np.exp(shape[1]), "angle": shape[0], "shear": tuple(shape[2:4]), "blur": blur},
    )


class _Fit:
    """The current PSF, points and variances, with the residual that they leave."""

    def __init__(self, data: Imaging, points: Array, background: Array | None) -> None:
        good = ~data.mask
        floor = (
            max(pixel_scatter(np.where(good, data.image, np.nan)), 1e-7 * np.ptp(data.image)) ** 2
        )
        if data.sigma.any():
            noise = np.where(data.sigma > 0, data.sigma**2, floor)
        else:
            noise = floor + np.maximum(data.image, 0) / (data.exposure or np.inf)
        self.field = Field(data.image, good, noise, max(data.psf.fwhm, 1.5))
        self.points, self.given, self.step = points, background, data.psf.oversampling

        frame = np.array(data.image.shape[::-1])
        farthest = np.maximum(points[:, :2], frame - points[:, :2]).max()
        self.reach = max(max(data.psf.kernel.shape) // 2, int(min(farthest, _MAX_REACH)))
        self.fine = self.base = pixels.resized(data.psf.fine, self.reach * self.step)
        # Model PSFs are often cut to a disc, and taper in the last pixels of it.
        radius = np.hypot(*pixels.offsets(self.kernel.shape))
        filled = pixels.ring_profile(np.abs(self.kernel), radius) > 1e-9 * self.kernel.max()
        self.edge = max(0.9 * min(radius[filled].max(), min(data.psf.kernel.shape) // 2), 1.0)
        self.scale = local_scale(self.kernel, self.edge)
        self.envelope = 0.3 * self.scale
        self.evaluate()

    @property
    def kernel(self) -> Array:
        return self.fine[:: self.step, :: self.step]

    def evaluate(self) -> None:
        field = self.field
        self.quasars = field.paint(self.fine, self.step, self.points)
        self.from_psf = field.paint(self.envelope**2, 1, self.points ** [1, 1, 2], order=1)
        rest = field.image - self.quasars
        background = self.given
        if background is None:
            background = field.crude_background(rest, self.from_psf)
        self.residual = (rest - background) * field.good
        least = 0.2 if self.given is None else 0.02
        self.from_background = field.background_variance(
            self.residual, background, self.quasars, least
        )

    @property
    def variance(self) -> Array:
        return self.field.noise + self.from_background + self.from_psf

    def refit_points(self) -> None:
        arguments = (self.residual, self.variance, self.fine, self.step, self.points)
        self.points = refit_points(self.field, *arguments)
        self.evaluate()

    def measure_scatter(self, round_: bool = False) -> None:
        self.scale = local_scale(self.kernel, self.edge)
        if round_:
            self.scale = continued(self.scale, self.edge)
        other = self.field.noise + self.from_background
        self.envelope = self.field.scatter(self.residual, other, self.scale, self.points)
        self.from_psf = self.field.paint(self.envelope**2, 1, self.points ** [1, 1, 2], order=1)

    def fit_shape(self) -> Array:
        # Neither the weights nor a running median may favour the PSF's present orientation.
        self.measure_scatter(round_=True)
        rest = self.residual + self.quasars
        if self.given is None:
            radius = np.hypot(*pixels.offsets(self.kernel.shape))
            rings = pixels.ring_profile(self.kernel, radius)
            uneven = (self.kernel - rings) * (radius > 3 * self.field.fwhm)
            rest = self.field.image - self.quasars + self.field.paint(uneven, 1, self.points)
            rest = self.field.image - self.field.crude_background(rest, self.from_psf)
        arguments = (rest, self.variance, self.fine, self.step, self.points)
        shape, self.points = fit_shape(self.field, *arguments)
        if shape.any():
            fwhm, reach = self.field.fwhm * self.step, self.reach * self.step
            self.fine = self.base = reshaped(self.fine, shape, fwhm, reach)
            self.evaluate()
        return shape

    def beyond(self) -> Array:
        """The pixels past the edge of the PSF as it was given."""
        radius = np.hypot(*pixels.offsets(self.kernel.shape))
        present = ndimage.median_filter(np.abs(self.kernel), 3) > 0.15 * self.scale
        return (radius > self.edge) & ~present

    def extend_wings(self, beyond: Array) -> None:
        """Carry the wings on past the kernel's edge, if the image shows no step there."""
        wings = np.maximum(continued(self.kernel, self.edge) - self.kernel, 0) * beyond
        variance = self.variance
        chi2 = [
            robust_chi2(
                ((r - self.field.smooth(r, variance, 3.0)) / variance**0.5)[self.field.good]
            )
            for r in (self.residual, self.residual - self.field.paint(wings, 1, self.points))
        ]
        if chi2[1] < chi2[0] - 10:
            self.fine = self.base = self.base + self._finely(wings)
            self.evaluate()

    def correct(self, correction: Correction) -> None:
        field = self.field
        self.measure_scatter()
        # Knots, neighbours and saturated pixels lose their weight.
        misfit = ndimage.gaussian_filter(self.residual**2 / self.variance, field.fwhm / 2)
        variance = self.variance * np.maximum(misfit / 2, 1)
        sharp = self.residual - field.smooth(self.residual, variance, 2.5)
        values, weights = field.samples(self.residual, variance, self.points, self.reach)
        sharp, certainty = field.samples(
            sharp, self.from_background + field.noise / 10, self.points, self.reach
        )
        correction.update(values, weights, sharp, 1 / certainty)
        self.fine = self.base + self._finely(correction.mean)
        self.evaluate()
        self.refit_points()

    def needed_reach(self, envelope: Array, least: int) -> int:
        """How far out the brightest image, or its error, still shows against the sky."""
        level = self.points[:, 2].max() * np.maximum(np.abs(self.kernel), envelope)
        shows = (level**2 > 0.01 * np.median(self.field.noise)) & (self.kernel != 0)
        return int(np.abs(pixels.offsets(level.shape)).max(0)[shows].max(initial=least))

    def _finely(self, change: Array) -> Array:
        if self.step == 1:
            return change
        column, row = pixels.offsets(self.base.shape)
        return pixels.sampled(change, column / self.step, row / self.step)
