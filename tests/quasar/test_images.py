import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from astropy.cosmology import FlatLambdaCDM, wCDM
from pytensor.gradient import verify_grad
from scipy import stats

from pymc_lens.cosmology import Distances
from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sis import SIS
from pymc_lens.quasar.hubble import infer_hubble, predict_delays, time_delay_distance
from pymc_lens.quasar.images import Quasar
from pymc_lens.quasar.measurements import delay_likelihood, flux_ratio_likelihood
from pymc_lens.quasar.positions import Positions

NEAR = {"A": (1.2, 0.1), "B": (-0.8, 0.0)}
DISTANCES = Distances(0.5, 2.0, FlatLambdaCDM(70, 0.3))


class Cored(Mass):
    def __init__(self, radius):
        self.radius = radius

    def potential(self, x, y):
        return self.radius * pt.sqrt(x**2 + y**2 + 0.01)


def test_isothermal_closed_forms():
    quasar = Quasar.from_source(SIS(1.0), 0.3, 0.0, NEAR)
    np.testing.assert_allclose(quasar.flux_ratios(["BA"]), 7 / 13)
    np.testing.assert_allclose(np.diff(quasar.fermat_potential), (1.3**2 - 0.7**2) / 2)
    assert np.isnan(Quasar.from_source(SIS(1.0), 2.0, 0.0, NEAR).x).all()
    with pytest.raises(InputError, match="not a pair"):
        quasar.flux_ratios(["BC"])


def test_delays_match_lenstronomy():
    from lenstronomy.LensModel.lens_model import LensModel

    lens = EPL(1.1, 2.1, e1=0.1, e2=0.03) + Shear(0.02, -0.03)
    quasar = Quasar.from_source(lens, 0.4, 0.1, NEAR)
    cosmology = wCDM(65, 0.3, 0.6, w0=-0.9, name="open")
    peer = LensModel(["EPL", "SHEAR"], z_lens=0.5, z_source=2.0, cosmo=cosmology)
    keywords = [
        {"theta_E": 1.1, "gamma": 2.1, "e1": 0.1, "e2": 0.03},
        {"gamma1": 0.02, "gamma2": -0.03},
    ]
    expected = np.diff(peer.arrival_time(quasar.x, quasar.y, keywords, kappa_ext=0.1))
    distance = time_delay_distance(Distances(0.5, 2.0, cosmology.clone(H0=80)), 65)
    np.testing.assert_allclose(quasar.delays(["BA"], distance, 0.1), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "make", [lambda v: EPL(v[0], 2 + v[1], e1=v[2], e2=0.02, x=v[2]), lambda v: Cored(v[0] + v[2])]
)
def test_implicit_gradients(make):
    def predictions(v):
        quasar = Quasar.from_source(make(v) + Shear(v[1], 0.01), v[3], 0.1, NEAR)
        return pt.concatenate([quasar.x, quasar.y, quasar.magnification, quasar.fermat_potential])

    at = np.array([1.0, 0.05, 0.03, 0.4])
    verify_grad(predictions, [at], n_tests=1, rng=np.random.default_rng(0))


@pytest.mark.filterwarnings("error")
def test_the_solver_runs_in_a_compiled_graph():
    radius = pt.dscalar()
    x = Quasar.from_source(SIS(radius), 0.3, 0.0, NEAR).x
    np.testing.assert_allclose(pytensor.function([radius], x, mode="NUMBA")(1.1), [1.4, -0.8])


def test_likelihoods_with_covariance(quad):
    lens, seen = quad
    pairs, covariance = ["BA", "CA", "DA"], np.eye(3) + 0.5
    delays = dict(zip(pairs, [1.0, -8.0, 9.0], strict=True))
    with pm.Model() as model:
        quasar = Quasar.from_positions("positions", lens, seen)
        distance = time_delay_distance(DISTANCES, pm.Flat("H0"))
        delay_likelihood("delays", quasar, delays, distance=distance, covariance=covariance)
        flux_ratio_likelihood("ratios", quasar, {("B", "A"): 0.8}, sigma=0.1)
    offset = np.array([1.0, -2.0])
    terms = model.compile_logp([model["delays"], model["ratios"]], sum=False)
    found = terms({"H0": 35.0, "positions_source": offset})

    moved = Quasar.best_fit(lens, seen, offset)
    exact = Quasar.from_source(lens, moved.source_x, moved.source_y, seen)
    predicted = 2 * exact.delays(pairs, DISTANCES.time_delay)
    expected = stats.multivariate_normal.logpdf(list(delays.values()), predicted, covariance)
    assert found[0] == pytest.approx(expected, rel=1e-4)
    assert found[1] == pytest.approx(
        stats.norm.logpdf(0.8, exact.flux_ratios(["BA"]), 0.1), abs=0.05
    )

    def chi2(images):
        return np.sum(((images.x - seen.x) ** 2 + (images.y - seen.y) ** 2) / seen.sigma**2)

    assert chi2(moved) - chi2(Quasar.best_fit(lens, seen)) == pytest.approx(offset @ offset)
    for errors in ({}, {"sigma": 0}, {"sigma": [1, 2]}, {"covariance": np.ones((3, 3))}):
        with model, pytest.raises(InputError):
            delay_likelihood("bad", quasar, delays, distance=1.0, **errors)


def test_hubble_constant_matches_quadrature():
    lenses, seen = [SIS(1.0)] * 50, Positions([1.3, -0.7], [0, 0], 1e-6)
    [[delay]] = predict_delays(lenses[:1], seen, ["BA"], DISTANCES)
    assert delay == pytest.approx(0.6 * DISTANCES.days_per_arcsec2, rel=1e-4)
    options = {"sigma": 0.15 * delay, "kappa_ext": [0.0, 0.2], "draws": 20_000, "seed": 0}
    found = infer_hubble(lenses, seen, {"BA": delay}, DISTANCES, **options)["posterior"]["H0"]
    grid = np.linspace(10, 200, 2000)
    density = sum(stats.norm.pdf((1 - kappa) * 70 / grid, 1, 0.15) for kappa in (0.0, 0.2))
    mean = np.average(grid, weights=density)
    assert found.mean() == pytest.approx(mean, rel=0.005)
    assert found.var() == pytest.approx(np.average((grid - mean) ** 2, weights=density), rel=0.08)
    with pytest.raises(InputError, match="signs"):
        infer_hubble(lenses, seen, {"AB": delay}, DISTANCES, sigma=0.1)
