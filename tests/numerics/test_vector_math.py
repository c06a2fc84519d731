import numba
import numpy as np

from pymc_lens.numerics.vector_math import exp, log


@numba.njit
def exp_and_log(values):
    return np.array([exp(value) for value in values]), np.array([log(value) for value in values])


def test_accuracy_over_the_whole_range():
    x = np.concatenate([np.linspace(-700, 700, 50_001), np.linspace(-1, 1, 50_001)])
    np.testing.assert_allclose(exp_and_log(x)[0], np.exp(x), rtol=2e-13)
    np.testing.assert_allclose(exp_and_log(np.exp(x))[1], np.log(np.exp(x)), rtol=1e-13)


def test_nan_travels():
    powers, logs = exp_and_log(np.array([np.nan, -np.nan, np.inf, -np.inf]))
    assert np.isnan(powers[:2]).all()
    assert np.isnan(logs).all()
    np.testing.assert_allclose(powers[2:], np.exp([700, -700]))
