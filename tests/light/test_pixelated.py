import numpy as np
from pytensor.gradient import verify_grad
from scipy import ndimage

import pymc_lens as pl
from pymc_lens.light.dust import smooth_field
from pymc_lens.light.pixelated import to_pixels
from pymc_lens.numerics.grid import Grid

RNG = np.random.default_rng(0)
GRID = Grid((5, 7), np.array([[0.1, 0.03], [0.03, -0.1]]), np.array([-0.3, 0.1]))
IMAGE, (X, Y) = RNG.uniform(size=GRID.shape), RNG.uniform(-0.5, 0.5, (2, 60))


def test_it_interpolates_as_scipy_does():
    places = GRID.to_pixel(X, Y)[::-1]
    expected = ndimage.map_coordinates(IMAGE, places, order=1, mode="grid-constant")
    np.testing.assert_allclose(pl.Pixelated(IMAGE, GRID).brightness(X, Y), expected, atol=1e-14)


def test_a_ray_that_is_nan_stays_nan():
    assert np.isnan(pl.Pixelated(IMAGE, GRID).brightness(np.nan, 0.0))


def test_gradients_through_dust():
    def light(image, affine, x, y, dust):
        return pl.Dimmed(pl.Pixelated(image, affine), smooth_field(dust, 3, 0.6)).brightness(x, y)

    point = [IMAGE, to_pixels(GRID), X, Y, RNG.normal(size=9)]
    verify_grad(light, point, rng=RNG, mode="FAST_COMPILE")


def test_the_dust_field_has_unit_variance():
    depths = [smooth_field(RNG.normal(size=16), 4, 0.5).brightness(X, Y) for _ in range(2000)]
    np.testing.assert_allclose(np.var(depths, axis=0), 1, atol=0.15)
