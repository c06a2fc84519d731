"""A better PSF from the quasar images themselves, and the size of what stays unknown."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pymc_lens.errors import InputError
from pymc_lens.imaging import psf_pixels as pixels
from pymc_lens.imaging.data import Imaging
from pymc_lens.imaging.psf import PSF
from pymc_lens.numerics.grid import Array, Grid
from pymc_lens.prepare.psf_errors import Errors, aliasing
from pymc_lens.prepare.psf_fit import PSFFit

_ROUNDS = 5


@dataclass(frozen=True, eq=False)
class RefinedPSF:
    """A PSF, with the quasar images as they were fitted with it."""

    psf: PSF
    errors: Errors
    x: Array
    y: Array
    flux: Array
    #: Scale, angle, shear and blur, as in `PSF.transformed`; a negative blur sharpened the core.
    shape: dict

    @property
    def envelope(self) -> Array:
        """The error of each pixel of `psf.kernel`, as a standard deviation."""
        return self.errors.envelope

    def variance(
        self,
        grid: Grid,
        x: ArrayLike | None = None,
        y: ArrayLike | None = None,
        flux: ArrayLike | None = None,
    ) -> Array:
        """Σ (flux × envelope)² over the images, and more in a core that is saturated or spoilt."""
        given = zip((x, y, flux), (self.x, self.y, self.flux), strict=True)
        xs, ys, fluxes = (own if value is None else np.atleast_1d(value) for value, own in given)
        return self.errors.variance(grid.shape, np.column_stack([*grid.to_pixel(xs, ys), fluxes]))


def refine_psf(
    data: Imaging, x: ArrayLike, y: ArrayLike, flux: ArrayLike, background: Array | None = None
) -> RefinedPSF:
    """Correct `data.psf` from the quasar images near (x, y), whose fluxes are about `flux`.

    `background` is a model image of everything else, sky included; without one, a running median
    stands in. The PSF is rotated, magnified, sheared and broadened, and then corrected wherever
    the images agree that it is wrong. Its support grows to hold their wings and spikes.
    """
    x, y, flux = np.broadcast_arrays(*(np.atleast_1d(a).astype(float) for a in (x, y, flux)))
    if not (np.isfinite(x + y + flux).all() and flux.size and (flux > 0).any()):
        raise InputError(f"{data.name}: refining the PSF needs a quasar image with a positive flux")
    # An image that a fit has faded away keeps its place, and counts for nothing.
    flux = np.maximum(flux, 1e-4 * flux.max())
    fit = PSFFit(data, np.column_stack([*data.grid.to_pixel(x, y), flux]), background)
    fit.find_points()
    fit.smooth_wings(data.psf.fine)
    shape = fit.fit_shape()
    correction = fit.extend_wings()
    # A running median follows the PSF's smooth errors, so more rounds would only let both drift.
    for _ in range(2 if background is None else _ROUNDS):
        fit.correct(correction)
    fit.measure_errors()

    ringing = aliasing(fit.fine)[:: fit.step, :: fit.step]
    envelope = np.sqrt(fit.errors.envelope**2 + correction.variance + ringing**2)
    reach = fit.needed_reach(envelope, max(data.psf.kernel.shape) // 2)
    total = pixels.resized(fit.kernel, reach).sum()
    envelope, core = (pixels.resized(image, reach) / total for image in (envelope, fit.errors.core))
    x, y = data.grid.to_sky(fit.points[:, 0], fit.points[:, 1])
    blur = np.sign(shape[4]) * np.sqrt(abs(shape[4])) * fit.field.fwhm
    return RefinedPSF(
        PSF.from_fine(pixels.resized(fit.fine, reach * fit.step), fit.step),
        replace(fit.errors, envelope=envelope, core=core),
        x,
        y,
        fit.points[:, 2] * total,
        {"scale": np.exp(shape[1]), "angle": shape[0], "shear": tuple(shape[2:4]), "blur": blur},
    )
