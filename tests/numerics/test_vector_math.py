import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_lens.numerics.vector_math import exp, log


@given(st.floats(-690, 690))
def test_exp_matches_libm(x):
    assert exp(x) == pytest.approx(math.exp(x), rel=2e-13, abs=0)


@given(st.floats(1e-300, 1e300))
def test_log_matches_libm(x):
    assert log(x) == pytest.approx(math.log(x), rel=1e-13, abs=1e-13)


def test_nan_stays_nan():
    assert np.isnan(exp(np.nan)) and np.isnan(log(np.nan))
