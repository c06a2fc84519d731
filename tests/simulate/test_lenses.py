import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_lens.imaging.data import Imaging
from pymc_lens.simulate.lenses import mock_lens, mock_rxj1131


def standardised(mock):
    return (mock.data.image - mock.noiseless) / mock.data.sigma


@settings(max_examples=6)
@given(st.integers(0, 999), st.floats(20, 2000))
def test_arcs_have_the_signal_to_noise_asked_for(seed, wanted):
    mock = mock_lens(seed, size=32, signal_to_noise=wanted, neighbours=0)
    assert np.linalg.norm(mock.arcs / mock.data.sigma) == pytest.approx(wanted, rel=0.01)
    assert standardised(mock).std() == pytest.approx(1, abs=0.1)


def test_a_seed_fixes_the_mock_and_options_leave_the_rest_alone():
    one, again, clumpy = (mock_lens(3, size=32, knots=knots) for knots in (0, 0, 5))
    np.testing.assert_array_equal(one.data.image, again.data.image)
    assert clumpy.truth == one.truth
    assert len(clumpy.source.components) == 6


def test_the_arcs_are_the_stated_source_behind_the_stated_lens():
    lens = {"einstein_radius": 1.0, "e1": 0, "e2": 0, "gamma1": 0, "gamma2": 0}
    mock = mock_lens(1, size=60, mass="sie", lens=lens, knots=0, source_position=(0.0, 0.0))
    distance = mock.data.grid.distance_from(mock.truth["centre_x"], mock.truth["centre_y"])
    assert np.average(distance, weights=mock.arcs**4) == pytest.approx(1.0, abs=0.03)
    coarse = mock.data.replace(supersampling=4).render(mock.lens(mock.source))
    np.testing.assert_allclose(coarse, mock.arcs, atol=0.01 * mock.arcs.max())


def test_correlated_noise():
    noise = standardised(mock_lens(2, size=80, correlation=0.3))
    assert np.mean(noise[1:] * noise[:-1]) == pytest.approx(0.3, abs=0.05)
    with pytest.raises(ValueError, match="correlation"):
        mock_lens(2, size=16, correlation=0.9)


def test_rxj1131_is_a_quad_of_one_quasar():
    mock = mock_rxj1131(pixel_scale=0.16)
    x, y = mock.lens.trace(mock.truth["quasar_x"], mock.truth["quasar_y"])
    assert len(x) == 4 and np.ptp(x) + np.ptp(y) < 1e-6
    assert len(mock.source.components) == 13 and not mock.data.sigma.any()


def test_files_read_back_and_are_not_overwritten(tmp_path):
    mock = mock_lens(4, size=32)
    paths = mock.write(tmp_path)
    data = Imaging.from_fits(paths["image"], psf=paths["psf"], sigma=paths["sigma"])
    np.testing.assert_array_equal(data.image, mock.data.image)
    np.testing.assert_array_equal(data.sigma, mock.data.sigma)
    np.testing.assert_allclose(data.grid.matrix, mock.data.grid.matrix, atol=1e-6)
    with pytest.raises(OSError, match="exists"):
        mock.write(tmp_path)
