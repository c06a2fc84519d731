import numpy as np
import pytest

from pymc_lens.inference.search import Scan
from pymc_lens.inference.search_quasar import choose_images, lenses_through
from pymc_lens.inference.search_source import best_blob
from pymc_lens.light.gaussians import MultiGaussian
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.grid import Grid
from pymc_lens.quasar.solver import solve

GRID = Grid.regular((70, 80), 0.08)
X, Y = GRID.coordinates()
LENS = SIE(1.2, e1=0.1, e2=-0.05) + Shear(0.02, 0.03)
NEIGHBOUR = MultiGaussian(12.0, 0.12, x=-1.2, y=-1.4).brightness(X, Y)


def arcs(x, y):
    return LENS(MultiGaussian(5.0, 0.1, x=x, y=y)).brightness(X, Y)


def best_lens(image):
    return Scan(GRID, image, np.ones(GRID.shape)).best(0.3, 2.5, 3, np.random.default_rng(0))[0]


@pytest.mark.parametrize("source", [(0.0, 0.0), (0.1, 0.05), (-0.2, 0.35)])
def test_scan_finds_the_radius_of_a_ring_a_quad_and_a_double(source):
    assert best_lens(arcs(*source))[0] == pytest.approx(1.2, rel=0.08)


def test_an_unlensed_object_scores_far_less_than_fainter_arcs():
    assert best_lens(NEIGHBOUR)[-1] < 0.3 * best_lens(arcs(0.1, 0.05))[-1]


def test_the_next_component_goes_on_the_source_and_not_on_a_brighter_neighbour():
    pixels = np.array([X, Y, arcs(-0.2, 0.35) + NEIGHBOUR, np.ones(GRID.shape)]).reshape(4, -1)
    x, y, sigma, gain = best_blob(LENS, 1.2, pixels, 0.04, None)
    assert np.hypot(x + 0.2, y - 0.35) < 0.04 and 0.06 < sigma < 0.16
    assert gain == pytest.approx((arcs(-0.2, 0.35) ** 2).sum(), rel=0.2)


@pytest.mark.parametrize("source", [(0.05, 0.02), (0.3, -0.3)])
def test_quasar_images_are_told_from_a_brighter_star_and_a_knot(source):
    x, y, magnification = solve(LENS, *source)
    images = np.column_stack([x, y, np.abs(magnification)])
    others = [[2.6, 2.9, 3 * images[0, 2]], [0.9, 0.9, images[0, 2] / 30]]
    np.testing.assert_array_equal(choose_images(np.vstack([others, images])), images)
    radii = lenses_through(x, y, 3, np.random.default_rng(0))[:, 0]
    np.testing.assert_allclose(radii, 1.2, rtol=0.15)


def test_one_point_or_none_is_no_lensed_quasar():
    assert (
        len(choose_images(np.array([[1.0, 0.0, 5.0]]))) == len(choose_images(np.zeros((0, 3)))) == 0
    )
