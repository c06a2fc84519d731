import numpy as np
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_lens.numerics.ellipse import axis_ratio, ellipticity, major_axis, squared_radius


@given(st.floats(0.05, 0.99), st.floats(-1.5, 1.5))
def test_shapes_convert_both_ways(q, angle):
    e1, e2 = ellipticity(q, angle)
    assert (axis_ratio(e1, e2), major_axis(e1, e2)) == pytest.approx((q, angle))
    assert squared_radius(e1, e2, np.cos(angle), np.sin(angle)) == pytest.approx(q)
    assert squared_radius(e1, e2, -np.sin(angle), np.cos(angle)) == pytest.approx(1 / q)


def test_expressions_convert_too():
    q = pt.dvector()
    e1, e2 = ellipticity(q, 0.4)
    both = pt.stack([axis_ratio(e1, e2), major_axis(e1, e2)])
    np.testing.assert_allclose(both.eval({q: [0.6]}, mode="FAST_COMPILE"), [[0.6], [0.4]])
