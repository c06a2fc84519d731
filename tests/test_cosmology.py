import numpy as np
import pytest
from astropy import units
from astropy.cosmology import LambdaCDM, Planck18
from lenstronomy.Cosmo.lens_cosmo import LensCosmo

from pymc_lens.cosmology import PAPER_COSMOLOGY, Distances
from pymc_lens.errors import InputError


def test_the_papers_scale_and_luminosity_distance():
    distances = Distances(0.295, 0.658, PAPER_COSMOLOGY)
    assert distances.kpc_per_arcsec_source == pytest.approx(6.960, abs=5e-4)
    assert distances.lens_luminosity == pytest.approx(1511.3, abs=0.05)


@pytest.mark.parametrize("cosmology", [Planck18, LambdaCDM(65, 0.3, 0.5)])
def test_matches_lenstronomy_in_flat_and_curved_space(cosmology):
    ours, theirs = Distances(0.5, 2.0, cosmology), LensCosmo(0.5, 2.0, cosmology)
    assert ours.time_delay == pytest.approx(theirs.ddt, rel=1e-10)
    assert ours.critical_density == pytest.approx(theirs.sigma_crit_angle, rel=1e-3)
    assert ours.days_per_arcsec2 == pytest.approx(theirs.time_delay_units(1.0), rel=1e-4)


def test_the_default_is_planck():
    expected = Planck18.kpc_proper_per_arcmin(0.3).to_value(units.kpc / units.arcsec)
    assert Distances(0.3, 1).kpc_per_arcsec_lens == pytest.approx(expected)


@pytest.mark.parametrize(
    "redshifts", [(0, 1), (-1, 1), (1, 1), (2, 1), (np.nan, 1), (1, np.inf), ("a", 1), (1, None)]
)
def test_bad_redshifts_are_refused(redshifts):
    with pytest.raises(InputError, match="z_"):
        Distances(*redshifts)
