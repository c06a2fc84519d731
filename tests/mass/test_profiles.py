"""What every built-in mass profile must do."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from lenstronomy.LensModel.lens_model import LensModel
from pytensor.compile.mode import Mode
from pytensor.gradient import verify_grad

import pymc_lens as pl

INTERPRETED = Mode(linker="py", optimizer=None)
SHAPE, PLACE = {"e1": 0.2, "e2": -0.15}, {"x": 0.1, "y": -0.2}
CENTRE = {"center_x": 0.1, "center_y": -0.2}


def multipole(m):
    amplitudes = {"cosine": 0.04 * np.cos(m * 0.3), "sine": 0.04 * np.sin(m * 0.3)}
    theirs = {"m": m, "a_m": 0.04, "phi_m": 0.3} | CENTRE
    return lambda **values: pl.Multipole(m, **values), amplitudes | PLACE, "MULTIPOLE", theirs


def power_law(slope, shape=SHAPE):
    ours = {"einstein_radius": 1.2, "slope": slope} | shape | PLACE
    return pl.EPL, ours, "EPL", {"theta_E": 1.2, "gamma": slope} | shape | CENTRE


ISOTHERMAL = {"theta_E": 1.2, "gamma": 2} | SHAPE | CENTRE
ROUND = {"einstein_radius": 1.2} | PLACE
SHEAR = {"gamma1": 0.07, "gamma2": -0.04}
HALO = {"Rs": 1.5, "alpha_Rs": 4 * 0.3 * 1.5 * (1 + np.log(0.5))} | CENTRE

# Our class and parameters, then lenstronomy's.
CASES = {
    "shallow": power_law(1.3),
    "slope 2": power_law(2.0),
    "steep and flat": power_law(2.7, {"e1": -0.4, "e2": 0.45}),
    "round power law": power_law(2.2, {"e1": 0.0, "e2": 0.0}),
    "sie": (pl.SIE, ROUND | SHAPE, "EPL", ISOTHERMAL),
    "sis": (pl.SIS, ROUND, "SIS", {"theta_E": 1.2} | CENTRE),
    "piep": (pl.PIEP, {"b": 1.2} | SHAPE | PLACE, "SPEP", ISOTHERMAL),
    "shear": (pl.Shear, SHEAR, "SHEAR", SHEAR),
    "sheet": (pl.Sheet, {"kappa": 0.1}, "CONVERGENCE", {"kappa": 0.1}),
    "point": (pl.PointMass, ROUND, "POINT_MASS", {"theta_E": 1.2} | CENTRE),
    "nfw": (pl.NFW, {"kappa_s": 0.3, "scale_radius": 1.5} | PLACE, "NFW", HALO),
    "m3": multipole(3),
    "m4": multipole(4),
}
every_profile = pytest.mark.parametrize("name", CASES)


def rays(count):
    """Points from 0.2 to 4 arcseconds from the profiles' centre."""
    radius, angle = np.geomspace(0.2, 4, count), 2.4 * np.arange(count)
    return PLACE["x"] + radius * np.cos(angle), PLACE["y"] + radius * np.sin(angle)


def everything(lens, x, y):
    return [lens.potential(x, y), *lens.deflection(x, y), *lens.hessian(x, y)]


def with_values(name, vector):
    kind, values, _, _ = CASES[name]
    return kind(**{key: vector[index] for index, key in enumerate(values)})


def values_of(name):
    return np.array(list(CASES[name][1].values()))


@every_profile
def test_matches_lenstronomy(name):
    kind, values, their_name, keywords = CASES[name]
    x, y = rays(1100)
    model, at = LensModel([their_name]), (x, y, [keywords])
    xx, xy, _, yy = model.hessian(*at)
    expected = [model.potential(*at), *model.alpha(*at), xx, xy, yy]
    for ours, theirs in zip(everything(kind(**values), x, y), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)
    inverse = 1 / kind(**values).magnification(x, y)
    np.testing.assert_allclose(inverse, 1 / model.magnification(*at), rtol=1e-9, atol=1e-9)


@every_profile
def test_gradients(name):
    def outputs(vector, x, y):
        return pt.stack(everything(with_values(name, vector), x, y))

    point, rng = [values_of(name), *rays(7)], np.random.default_rng(0)
    verify_grad(outputs, point, n_tests=1, rng=rng, mode=INTERPRETED)


def test_compiled_kernels_agree_with_numbers():
    names = ["shallow", "piep", "shear", "point", "nfw", "m4"]
    start = np.concatenate([values_of(name) for name in names])
    starts = np.cumsum([0] + [values_of(name).size for name in names])
    x, y = rays(1100)

    def total(vector):
        lens = sum(with_values(name, vector[at:]) for name, at in zip(names, starts, strict=False))
        along_x, along_y = lens.deflection(x, y)
        return (along_x * y**2 + along_y * np.sin(x)).mean()

    vector = pt.dvector()
    cost = total(vector)
    value, gradient = pytensor.function([vector], [cost, pt.grad(cost, vector)], "NUMBA")(start)
    steps = 1e-5 * np.eye(start.size)
    assert value == pytest.approx(total(start), abs=1e-13)
    differences = [(total(start + step) - total(start - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(gradient, differences, atol=1e-7)


@pytest.mark.parametrize("miss", [0.0, 3e-17])
@pytest.mark.parametrize("name", ["shallow", "steep and flat", "sie", "piep", "point", "nfw", "m3"])
def test_a_ray_through_the_centre(name, miss):
    x, y = np.array([PLACE["x"] + miss]), np.array([PLACE["y"]])
    assert np.isfinite(everything(with_values(name, values_of(name)), x, y)).all()
    vector = pt.dvector()
    along_x, along_y = with_values(name, vector).deflection(x, y)
    gradient = pt.grad((along_x + along_y).sum(), vector)
    gradient = gradient.eval({vector: values_of(name)}, mode=INTERPRETED)
    # Moving the centre off the ray is a jump, unless the deflection there is continuous.
    np.testing.assert_allclose(gradient[:-2], 0, atol=1e-12)
    assert np.abs(gradient).max() < 100


@pytest.mark.parametrize(
    ("lens", "start"),
    [
        (lambda v: pl.SIE(1.0, q=v[0], angle=v[1]), [1.0, 0.4]),
        (lambda v: pl.PIEP(1.0, q=v[0], angle=v[1]), [1.0, 0.4]),
        (lambda v: pl.PIEP(1.0, e1=v[0], e2=v[1]), [0.0, 0.0]),
        (lambda v: pl.Shear(v[0], v[1]), [0.0, 0.0]),
        (lambda v: pl.Shear(gamma=v[0], angle=v[1]), [0.0, 0.4]),
    ],
)
def test_round_lenses_and_zero_shear_are_ordinary_points(lens, start):
    def outputs(vector):
        return pt.stack(everything(lens(vector), *rays(5)))

    verify_grad(outputs, [np.array(start)], 1, np.random.default_rng(0), mode=INTERPRETED)


@pytest.mark.parametrize(
    "lens",
    [
        pl.SIE(1.0, e1=0.9, e2=0.9),
        pl.PIEP(1.0, e1=0.9, e2=0.9),
        pl.PIEP(1.0, e1=1.0),
        pl.SIE(1.0, q=0.0),
        pl.SIE(1.0, q=1e-9),
        pl.SIE(1.0, e1=np.nan),
        pl.EPL(1.0, 1.0),
        pl.EPL(1.0, 3.0),
        pl.SIS(0.0),
        pl.PIEP(-1.0),
        pl.PointMass(-1.0),
        pl.NFW(0.1, -2.0),
    ],
)
def test_impossible_parameters_give_nan(lens):
    assert np.isnan(everything(lens, *rays(20))).all()


@every_profile
def test_coordinates_broadcast(name):
    lens = with_values(name, values_of(name))
    x, y = np.array([0.5, 1.0, 1.5]), np.array([[0.3], [-0.7]])
    for grid, single in zip(everything(lens, x, y), everything(lens, 1.5, -0.7), strict=True):
        assert grid.shape == (2, 3)
        assert np.shape(single) == ()
        assert grid[1, 2] == pytest.approx(single, abs=1e-13)


def test_coordinates_of_different_lengths_are_refused():
    with pytest.raises(ValueError, match="same length"):
        pl.SIS(1.0).deflection(np.zeros(3), np.zeros(2))


@pytest.mark.parametrize(
    "build",
    [
        lambda: pl.SIE(1.0, e1=0.1, q=0.8),
        lambda: pl.PIEP(1.0, angle=0.3),
        lambda: pl.Shear(0.1, gamma=0.1),
        lambda: pl.Shear(angle=0.1),
        lambda: pl.Multipole(5),
    ],
)
def test_contradictory_arguments_are_refused(build):
    with pytest.raises(ValueError, match="not both|needs|3 or 4"):
        build()
