import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.gradient import verify_grad
from scipy import integrate

import pymc_lens as pl

# Where closed forms lose their digits, and either side of each change of formula.
RADII = [1e-5, 0.316, 0.317, 0.948, 0.949, 1 - 1e-9, 1.0, 1 + 1e-9, 1.048, 1.049, 50.0]


@pytest.mark.parametrize("radius", RADII)
def test_matches_the_projected_density(radius):
    def projected(r):
        """2 ∫ ρ dz, with z = r sinh t."""
        return 2 * integrate.quad(lambda t: (1 + r * np.cosh(t)) ** -2, 0, 40, epsrel=1e-12)[0]

    inside = 2 * radius * integrate.quad(lambda s: s * projected(s * radius), 0, 1)[0]
    halo = pl.NFW(1.0, 1.0)
    assert halo.convergence(radius, 0.0) == pytest.approx(projected(radius), rel=1e-8)
    assert halo.deflection(radius, 0.0)[0] == pytest.approx(inside, rel=1e-7)


def test_gradient_at_the_scale_radius():
    def outputs(x):
        halo = pl.NFW(0.3, 1.0)
        return pt.stack([halo.potential(x, 0.0), *halo.hessian(x, 0.0)])

    verify_grad(outputs, [np.array(RADII[1:])], 1, np.random.default_rng(0), mode="FAST_COMPILE")
