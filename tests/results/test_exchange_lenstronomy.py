import numpy as np
import pytensor.tensor as pt
import pytest
from lenstronomy.LensModel.lens_model import LensModel

import pymc_lens as pl
from pymc_lens.results.exchange_lenstronomy import from_lenstronomy, to_lenstronomy

X, Y = 2 * np.random.default_rng(0).normal(size=(2, 50))


def test_every_profile_goes_out_and_comes_back():
    lens = (
        pl.EPL(1.2, 2.2, q=0.7, angle=2.0, x=0.1, y=-0.2)
        + pl.SIE(0.3, e1=0.1, e2=-0.2, x=1.0)
        + pl.PIEP(0.2, q=0.9, angle=-0.4, y=0.5)
        + pl.SIS(0.1, x=-1.0, y=1.0)
        + pl.PointMass(0.1, x=0.3)
        + pl.NFW(0.1, 5.0, x=-0.4)
        + pl.Multipole(3, 0.01, -0.02, x=0.1)
        + pl.Multipole(4, -0.01, 0.02)
        + pl.Shear(0.05, -0.08)
        + pl.Sheet(-0.03)
    )
    names, keywords = to_lenstronomy(lens)
    expected, back = lens.deflection(X, Y), from_lenstronomy(names, keywords)
    np.testing.assert_allclose(LensModel(names).alpha(X, Y, keywords), expected, atol=1e-10, rtol=0)
    np.testing.assert_allclose(back.deflection(X, Y), expected, atol=1e-13)
    assert list(map(type, back.parts)) == list(map(type, lens.parts))


def test_other_spellings_come_in():
    names = ["SIE", "SHEAR_GAMMA_PSI"]
    keywords = [
        {"theta_E": 1.0, "e1": 0.1, "e2": 0.2},
        {"gamma_ext": 0.1, "psi_ext": 0.7, "ra_0": 0, "dec_0": 0},
    ]
    ours = from_lenstronomy(names, keywords).deflection(X, Y)
    np.testing.assert_allclose(ours, LensModel(names).alpha(X, Y, keywords), atol=1e-5)


@pytest.mark.parametrize(
    ("names", "keywords", "cause"),
    [
        (["HERNQUIST"], [{}], "HERNQUIST"),
        (["SIS"], [{}], "theta_E"),
        (["SIS"], [], "0 dictionaries"),
        (["SHEAR"], [{"gamma1": 0.1, "gamma2": 0.0, "ra_0": 1.0}], "ra_0"),
        (["SPEP"], [{"theta_E": 1, "gamma": 2.1, "e1": 0, "e2": 0}], "gamma = 2"),
    ],
)
def test_what_would_change_the_lens_is_refused(names, keywords, cause):
    with pytest.raises(pl.InputError, match=cause):
        from_lenstronomy(names, keywords)


def test_expressions_and_users_profiles_are_refused():
    class Truncated(pl.SIS):
        pass

    with pytest.raises(pl.InputError, match="numbers"):
        to_lenstronomy(pl.SIS(pt.dscalar()))
    with pytest.raises(pl.InputError, match="Truncated"):
        to_lenstronomy(Truncated(1.0))
