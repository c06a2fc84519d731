import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_lens.imaging.points import PointSources
from pymc_lens.light.sersic import Sersic
from pymc_lens.mass.sis import SIS
from pymc_lens.numerics.grid import Grid
from pymc_lens.prepare import region
from pymc_lens.prepare.background import binned_scatter, working_noise
from pymc_lens.prepare.masks import faulty_pixels, neighbours
from pymc_lens.prepare.peaks import find_galaxies, find_points
from pymc_lens.simulate.mock import blank_frame, moffat_psf, observe

FRAME = blank_frame(Grid.regular((72, 81), 0.07), moffat_psf(2.2))
ONES = np.ones(FRAME.grid.shape)


def seen(light=None, correlation=0.0):
    flux = 0 * ONES if light is None else FRAME.render(light)
    return observe(FRAME, flux + 5, ONES, np.random.default_rng(0), correlation, noise_map=False)


@pytest.mark.parametrize(("correlation", "expected"), [(0.0, 1.0), (0.3, 1.3)])
def test_binned_scatter_sees_correlation_and_ignores_a_gradient(correlation, expected):
    # Along each axis, a difference of sums of 3 has variance 6 + 6 times the correlation.
    data = seen(correlation=correlation)
    tilted = data.image + 20 * data.grid.coordinates()[0]
    assert binned_scatter(tilted, data.mask) == pytest.approx(expected, rel=0.08)


def test_an_inflated_noise_map_is_scaled_down():
    assert working_noise(seen().replace(sigma=3 * ONES)) == pytest.approx(ONES, rel=0.08)


def test_the_galaxy_is_found_beside_a_brighter_point_in_the_middle():
    data = seen(Sersic(800.0, 0.9, 4.0, x=0.8, y=-0.6) + PointSources(0.0, 0.0, 2e4))
    assert find_galaxies(data, (0, 0))[0, :2] == pytest.approx([0.8, -0.6], abs=0.03)
    assert len(find_galaxies(seen(), (0, 0))) == 0


@settings(max_examples=8)
@given(st.floats(0, 2 * np.pi))
def test_a_point_on_a_bright_ring_has_its_own_flux(angle):
    x, y = np.cos(angle), np.sin(angle)
    ring = SIS(1.0)(Sersic(1e4, 0.1, 1.0))
    (found_x, found_y, flux), *others = find_points(seen(ring + PointSources(x, y, 3000.0)))
    assert np.hypot(found_x - x, found_y - y) < 0.02
    assert 2000 < flux < 3600  # less when it lies between pixels
    assert all(other[2] < 300 for other in others)


def test_dead_hot_and_saturated_pixels_are_masked_and_no_others():
    data = seen(Sersic(800.0, 0.9, 4.0) + PointSources([1.5, -1.4], [1.0, 0.0], [1e5, 8e3]))
    assert not faulty_pixels(data).any()
    image, expected = np.minimum(data.image, 4000), data.image > 4000
    for place, value in {(35, 41): 2.0, (10, 10): 300.0, (60, 3): 0.0}.items():
        image[place], expected[place] = value, True
    np.testing.assert_array_equal(faulty_pixels(data.replace(image=image)), expected)


def test_zero_counts_are_data():
    counts = np.random.default_rng(0).poisson(1.5, ONES.shape)
    assert not faulty_pixels(seen().replace(image=counts)).any()


def test_a_neighbour_is_masked_and_an_unmodelled_knot_is_not():
    lens = SIS(1.0)
    knot, other = lens(Sersic(6e3, 0.05, 0.7, x=0.45)), Sersic(3e3, 0.12, 1.0, y=1.5)
    data = seen(knot + other)
    mask = neighbours(data, lens, 1.0, data.image - 5, 0 * ONES, ONES, data.mask)
    assert mask[data.render(other) > 2].all()
    assert not mask[data.render(knot) > 2].any()


@pytest.mark.parametrize("side", [2, 3])
def test_binned_pixels_and_their_psf_still_match_the_sky(side):
    light = Sersic(1e3, 0.6, 0.5, x=0.3, y=-0.2)
    coarse, noise = region.binned(FRAME.replace(image=FRAME.render(light)), ONES, side)
    model = coarse.replace(supersampling=3).render(light)
    np.testing.assert_allclose(model, coarse.image, atol=0.03 * model.max())
    np.testing.assert_allclose(noise, side)


def test_the_chosen_rays_render_to_well_under_the_noise():
    data = region.circle(seen(), 2.0)
    galaxy, arcs = Sersic(800.0, 0.9, 4.0), SIS(1.0)(Sersic(1e4, 0.06, 1.0, x=0.1))
    rays = region.supersampling(data, galaxy, arcs, np.ones(data.grid.shape))
    chosen, exact = (data.replace(supersampling=n).render(galaxy + arcs) for n in (rays, 9))
    assert np.abs(chosen - exact)[~data.mask].max() < 0.5
    assert rays[0, 0] == 0 and np.median(rays[~data.mask]) <= 2
    assert rays[data.render(arcs) > 10].min() >= 2
