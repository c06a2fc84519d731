import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, root

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.piep import PIEP
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sie import SIE
from pymc_lens.mass.sis import SIS
from pymc_lens.quasar.solver import solve

CUSP = 0.50311529


class Plummer(Mass):
    def __init__(self, radius, core):
        self.radius, self.core = radius, core

    def potential(self, x, y):
        return self.radius**2 / 2 * pt.log(x**2 + y**2 + self.core**2)


def assert_images(images, expected, tolerance):
    assert len(images.x) == len(expected)
    for x, y in expected:
        assert np.hypot(images.x - x, images.y - y).min() < tolerance


def test_isothermal_sphere():
    images = solve(SIS(1.0), 0.3, 0.0)
    np.testing.assert_allclose(images, [[1.3, -0.7], [0, 0], [13 / 3, -7 / 3]], atol=1e-12)
    assert_images(solve(SIS(1.0), 5.0, 5.0), [(5 + 0.5**0.5, 5 + 0.5**0.5)], 1e-12)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            (CUSP - 0.01, 0),
            [(1.369765, 0.221803), (1.369765, -0.221803), (1.387542, 0), (-0.401312, 0)],
        ),
        (
            (CUSP - 1e-4, 0),
            [(1.397265, 0.022290), (1.397265, -0.022290), (1.397442, 0), (-0.391412, 0)],
        ),
        (
            (0.15834083, 0.15834083),
            [
                (0.358882, 1.247910),
                (-0.696031, -0.172493),
                (0.753306, -0.676465),
                (0.780196, -0.645260),
            ],
        ),
    ],
)
def test_merging_images_are_told_apart(source, expected):
    assert_images(solve(PIEP(1.0, q=0.8, angle=0.0), *source), expected, 2e-6)


@pytest.mark.parametrize("gap", [1e-2, 3e-3, 1e-3])
def test_a_faint_image_just_inside_the_cut(gap):
    turn = np.linspace(0, 6, 50)
    images = solve(SIS(1.0), (1 - gap) * np.cos(turn), (1 - gap) * np.sin(turn))
    np.testing.assert_allclose(np.hypot(images.x, images.y), [[2 - gap, gap]] * 50)


def test_many_sources_equal_one_at_a_time():
    lens = SIE(1.2, q=0.7, angle=0.4, x=0.3, y=-0.2) + Shear(0.05, -0.02)
    x, y = np.random.default_rng(0).normal(0.0, 0.6, (2, 3, 700))
    together = solve(lens, x, y)
    assert together.x.shape == (3, 700, 4)
    for index in [(0, 0), (1, 5), (2, 650), (2, 699)]:
        alone = solve(lens, x[index], y[index])
        np.testing.assert_allclose(together.x[index][: len(alone.x)], alone.x, atol=1e-10)
        assert np.isnan(together.x[index][len(alone.x) :]).all()


def test_a_profile_of_ones_own():
    images = solve(Plummer(1.0, 0.2) + Shear(0.0, 0.0), 0.1, 0.0)
    exact = np.roots([1, -0.1, 0.04 - 1, -0.1 * 0.04])
    assert_images(images, [(x, 0.0) for x in exact], 1e-10)


def test_a_small_satellite_splits_an_image():
    main = SIS(1.0)
    images = solve(main + SIS(0.002, x=1.3001, y=0.0002), 0.3, 0.0)
    assert np.sum(np.hypot(images.x - 1.3, images.y) < 0.02) == 4


@given(scale=st.floats(0.01, 300), x=st.floats(-0.9, 0.9), shift=st.floats(-20, 20))
def test_any_scale_and_centre(scale, x, shift):
    beta = np.hypot(x, 0.1)
    images = solve(SIS(scale, x=shift), shift + scale * x, scale * 0.1)
    np.testing.assert_allclose(images.magnification, [1 + 1 / beta, 1 - 1 / beta], rtol=1e-7)


def test_bad_input():
    with pytest.raises(InputError, match="finite"):
        solve(SIS(1.0), np.nan, 0.0)
    with pytest.raises(InputError, match="out of its range"):
        solve(SIE(1.0, e1=0.9, e2=0.9), 0.1, 0.0)
    with pytest.raises(InputError, match="search radius"):
        solve(SIS(1.0) + Shear(1.2, 0.0), 0.1, 0.0)
    with pytest.raises(InputError, match="expressions"):
        solve(SIS(pt.scalar()), 0.1, 0.0)
    hidden = pt.scalar()
    closure = type("Closure", (Mass,), {"potential": lambda self, x, y: hidden * x * y})
    with pytest.raises(InputError, match="expressions"):
        solve(closure(), 0.1, 0.0)
    with pytest.warns(UserWarning, match="ring"):
        assert solve(SIS(1.0), 0.0, 0.0).x.size == 0


def brute_force(lens, source):
    """Every triangle of a fine polar mesh about each centre that covers the source, refined."""
    radius, angle = np.geomspace(1e-3, 12, 150)[:, None], np.linspace(0, 2 * np.pi, 241)
    for part in lens.parts:
        if isinstance(part, Shear):
            continue
        x, y = part.x + radius * np.cos(angle), part.y + radius * np.sin(angle)
        u, v = np.array(lens.trace(x, y)) - source[:, None, None]
        ring = u[:, :-1] * v[:, 1:] > v[:, :-1] * u[:, 1:]
        spoke = u[:-1] * v[1:] > v[:-1] * u[1:]
        across = u[:-1, :-1] * v[1:, 1:] > v[:-1, :-1] * u[1:, 1:]
        covers = (ring[:-1] == spoke[:, 1:]) & (ring[:-1] != across)
        covers |= (spoke[:, :-1] == ring[1:]) & (ring[1:] != across)
        for i, j in np.argwhere(covers):
            start = x[i : i + 2, j : j + 2].mean(), y[i : i + 2, j : j + 2].mean()
            found = root(lambda at: np.ravel(lens.trace(at[:1], at[1:])) - source, start, tol=1e-13)
            if np.abs(found.fun).max() < 1e-11 and abs(lens.magnification(*found.x)) > 1e-3:
                yield found.x


def random_system(rng):
    radius, shape = rng.uniform(0.5, 2.5), {"angle": rng.uniform(0, np.pi)}
    shape |= dict(zip("xy", rng.normal(0, 0.1, 2), strict=True))
    lens = [
        PIEP(radius, q=rng.uniform(0.6, 1), **shape),
        SIE(radius, q=rng.uniform(0.3, 1), **shape),
        EPL(radius, rng.uniform(1.5, 2.5), q=rng.uniform(0.3, 1), **shape),
    ][rng.integers(3)] + Shear(*rng.normal(0, 0.06, 2))
    if rng.random() < 0.3:
        x, y = rng.normal(0, radius, 2)
        lens += SIS(radius * 10 ** rng.uniform(-2, -0.5), x=x, y=y)
    if rng.random() < 0.5:
        return lens, rng.normal(0, 0.4 * radius, 2)
    direction = np.exp(2j * np.pi * rng.random())

    def point(r):
        return shape["x"] + r * direction.real, shape["y"] + r * direction.imag

    radii = np.geomspace(0.05, 12, 60)
    last = np.flatnonzero(lens.magnification(*point(radii)) < 0)[-1]
    critical = brentq(
        lambda r: 1 / lens.magnification(*point(r)), *radii[last : last + 2], xtol=1e-9
    )
    return lens, lens.trace(*point(critical)) + rng.normal(0, 10 ** rng.uniform(-5, -1), 2)


@pytest.mark.parametrize("systems", [40, pytest.param(10_000, marks=pytest.mark.slow)])
def test_no_image_of_a_brute_force_search_is_missed(systems):
    rng, checked, solved, missed = np.random.default_rng(systems), 0, 0, []
    for index in range(systems):
        lens, source = random_system(rng)
        images = solve(lens, *source)
        miss = np.array(lens.trace(images.x, images.y)) - source[:, None]
        assert np.abs(miss).max() < 1e-7
        apart = np.hypot(images.x - images.x[:, None], images.y - images.y[:, None])
        assert np.sum(apart < 1e-8) == len(images.x)
        solved += len(images.x)
        found = {(round(x, 7), round(y, 7)) for x, y in brute_force(lens, source)}
        checked += len(found)
        missed += [index for x, y in found if np.hypot(images.x - x, images.y - y).min() > 1e-6]
    print(f"the solver found {solved} images, brute force {checked}; missed: {len(missed)}")
    assert checked > 2 * systems
    assert not missed
