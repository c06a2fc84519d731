import numpy as np
import pytest
from pytensor.gradient import verify_grad

from pymc_lens.light.rays import Rays
from pymc_lens.numerics.grid import Grid

GRID = Grid((3, 4), np.array([[-0.04, 0.03], [0.03, 0.04]]), np.array([0.1, -0.3]))


@pytest.mark.parametrize("counts", [np.ones((3, 4)), np.arange(12).reshape(3, 4) % 5])
def test_rays_average_to_their_pixels_centres(counts):
    rays = Rays(GRID, counts)
    x, y = GRID.coordinates()
    np.testing.assert_allclose(rays.average(rays.x + 2 * rays.y), (x + 2 * y) * (counts > 0))
    verify_grad(rays.symbolic.average, [rays.x], 1, np.random.default_rng(0), mode="FAST_COMPILE")
