import numpy as np
import pytensor.tensor as pt
import pytest

from pymc_lens.mass.base import Mass
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.piep import PIEP
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sis import SIS
from pymc_lens.results.curves import critical_curves, effective_einstein_radius


@pytest.mark.parametrize("b", [0.02, 1.0, 30.0])
def test_an_isothermal_sphere_has_one_circle_and_a_point_caustic(b):
    lens = SIS(b, x=1.0, y=-0.1)
    (curve,) = critical_curves(lens)
    assert np.hypot(*(curve.critical - [1, -0.1]).T) == pytest.approx(b, rel=1e-4)
    assert np.abs(curve.caustic - [1, -0.1]).max() < 1e-4 * b
    assert effective_einstein_radius(lens) == pytest.approx(b)


def test_the_cusp_of_an_elliptical_potential():
    (curve,) = critical_curves(PIEP(1.0, q=0.8))
    assert curve.caustic[:, 0].max() == pytest.approx(0.50311529, abs=1e-4)


def test_a_shallow_power_law_has_a_radial_curve_too():
    outer, inner = critical_curves(EPL(1.5, 1.8))
    assert (outer.tangential, inner.tangential) == (True, False)
    assert np.hypot(*inner.critical.T) == pytest.approx(1.5 * 0.2 ** (1 / 0.8), rel=1e-3)


def test_a_distant_satellite_has_its_own_curve():
    lens = SIS(1.0) + SIS(0.15, x=3.0, y=1.0) + Shear(0.05, 0.0)
    main, small = critical_curves(lens)
    assert small.critical.mean(axis=0) == pytest.approx([3, 1], abs=0.05)
    for curve in (main, small):
        assert np.abs(1 / lens.magnification(*curve.critical.T)).max() < 0.01


def test_a_profile_of_ones_own():
    class Plummer(Mass):
        def potential(self, x, y):
            return pt.log(x**2 + y**2 + 0.36) / 2

    assert effective_einstein_radius(Plummer()) == pytest.approx(0.8)
    assert np.hypot(*critical_curves(Plummer())[0].critical.T) == pytest.approx(0.8, rel=1e-4)


def test_shear_alone_has_no_curves_and_no_radius():
    assert critical_curves(Shear(0.1, 0.0)) == []
    assert np.isnan(effective_einstein_radius(Shear(0.1, 0.0)))
