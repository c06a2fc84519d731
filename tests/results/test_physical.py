import numpy as np
import pytest
import xarray as xr

from pymc_lens.cosmology import PAPER_COSMOLOGY, Distances
from pymc_lens.results import physical

RXJ1131 = Distances(0.295, 0.658, PAPER_COSMOLOGY)
B = np.sqrt(3.205)


def test_the_papers_mass_dispersion_and_mass_to_light_ratio():
    assert physical.einstein_mass(B, RXJ1131) == pytest.approx(6.958e11, rel=1e-4)
    assert physical.velocity_dispersion(B, RXJ1131) == pytest.approx(349.0, abs=0.05)
    half_the_quasar = 17.74 + 2.5 * np.log10(2)
    assert physical.mass_to_light(B, half_the_quasar, RXJ1131) == pytest.approx(8.89, abs=0.005)


def test_draws_keep_their_dimensions():
    radius = xr.DataArray([[B, 2 * B]], dims=("chain", "draw"))
    draws = physical.physical_draws(radius, RXJ1131, magnitude=18.0)
    assert {value.dims for value in draws.values()} == {("chain", "draw")}
    ratios = {name: float(value[0, 1] / value[0, 0]) for name, value in draws.items()}
    assert list(ratios.values()) == pytest.approx([2, 4, np.sqrt(2), 4])
