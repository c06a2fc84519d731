import numpy as np
import pytensor
import pytest

from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sie import SIE
from pymc_lens.quasar.positions import Positions
from pymc_lens.quasar.solver import solve


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.fixture
def quad():
    """A lens, and the positions of its images of a source at (0.05, 0.08), with noise."""
    lens = SIE(1.2, e1=0.1, e2=-0.05, x=0.01, y=-0.02) + Shear(0.03, 0.05)
    images = solve(lens, 0.05, 0.08)
    noise = np.random.default_rng(0).normal(0, 0.001, (2, 4))
    return lens, Positions(images.x + noise[0], images.y + noise[1], [1e-3, 2e-3, 1e-3, 1.5e-3])
