"""The variance of a pixel."""

from typing import TYPE_CHECKING

import pytensor

from pymc_lens.numerics.arrays import Value, is_symbolic, namespace

if TYPE_CHECKING:
    from pymc_lens.imaging.data import Imaging


def noise_variance(
    data: "Imaging",
    flux: Value,
    *,
    scale: Value = 1.0,
    sigma_a: Value = 0.0,
    sigma_b: Value = 0.0,
    extra_variance: Value = 0.0,
) -> Value:
    """(scale · σᵢ)² + σa² + σb² f + extra_variance, where a negative flux f counts as zero."""
    terms = (flux, scale, sigma_a, sigma_b, extra_variance)
    known = pytensor.shared(data.sigma**2) if is_symbolic(*terms) else data.sigma**2
    photons = sigma_b**2 * namespace(*terms).maximum(flux, 0.0)
    return scale**2 * known + sigma_a**2 + photons + extra_variance
