import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import pymc_lens as pl
from pymc_lens.light.rays import Rays
from pymc_lens.numerics.grid import Grid

TURNED = Grid((9, 11), np.array([[-0.04, 0.03], [0.03, 0.04]]), np.array([0.1, -0.3]))


@pytest.mark.parametrize("supersampling", [1, 2, 3, 4])
def test_the_central_pixel_of_a_de_vaucouleurs_galaxy(supersampling):
    rays = Rays(Grid.regular((7, 7), 0.05), np.full((7, 7), supersampling))
    assert pl.Sersic(1.0, 0.2, 4.0).pixel_means(rays)[3, 3] == pytest.approx(37.45, abs=0.005)


@given(st.floats(4.5, 5.5), st.floats(3.5, 4.5), st.floats(0.5, 4), st.floats(0.5, 1))
def test_any_centre_on_a_turned_grid(column, row, n, q):
    x0, y0 = TURNED.to_sky(column, row)
    light = pl.Sersic(1.0, 0.2, n, q=q, angle=0.7, x=x0, y=y0)
    # Four rectangles that meet at the cusp, with nodes crowded towards it.
    t, w = np.polynomial.legendre.leggauss(40)
    t, w = ((t + 1) / 2) ** 4, 2 * w * ((t + 1) / 2) ** 3
    across, up = np.array([4.5, 5.5]) - column, np.array([3.5, 4.5]) - row
    x, y = TURNED.to_sky(column + np.outer(across, t).ravel(), row + np.outer(up, t).reshape(-1, 1))
    along = (x - x0 + 1j * (y - y0)) * np.exp(-0.7j)
    radius = np.sqrt(q * along.real**2 + along.imag**2 / q)
    brightness = np.exp(special.gammaincinv(2 * n, 0.5) * (1 - (radius / 0.2) ** (1 / n)))
    expected = np.outer(abs(up), w).ravel() @ brightness @ np.outer(abs(across), w).ravel()
    means = light.pixel_means(Rays(TURNED, np.ones(TURNED.shape)))
    assert means[4, 5] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("column", [5.0, 5.5, -2.5])
def test_smooth_as_the_centre_crosses_a_ray_or_an_edge(column):
    rays = Rays(TURNED, np.ones(TURNED.shape))

    def image(shift):
        x, y = TURNED.to_sky(column + shift, 4.0)
        return pl.Sersic(1.0, 0.2, 4.0, x=x, y=y).pixel_means(rays)

    before, at, after = image(-1e-5), image(0.0), image(1e-5)
    np.testing.assert_allclose((after - at) / 1e-5, (at - before) / 1e-5, atol=0.02)


def test_pixels_without_rays_stay_dark():
    counts = np.ones((5, 5))
    counts[2, 2:] = 0
    means = pl.Sersic(1.0, 0.2, 4.0).pixel_means(Rays(Grid.regular((5, 5), 0.05), counts))
    np.testing.assert_array_equal(means > 0, counts > 0)


def test_a_centre_far_outside_changes_nothing():
    rays, light = Rays(TURNED, np.ones(TURNED.shape)), pl.Sersic(1.0, 2.0, 4.0, x=3.0)
    expected = rays.average(light.brightness(rays.x, rays.y))
    np.testing.assert_array_equal(light.pixel_means(rays), expected)
