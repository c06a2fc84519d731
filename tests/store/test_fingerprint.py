import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_lens.numerics.grid import Grid
from pymc_lens.store.fingerprint import fingerprint

IMAGE = np.array([[1, 2, 0.0], [4, np.nan, 6]])


def test_storage_makes_no_difference():
    signs = np.array([[1, 2, -0.0], [4, -np.nan, 6]])
    copies = [IMAGE, IMAGE.astype(">f4"), np.asfortranarray(IMAGE), signs]
    assert len({fingerprint(copy) for copy in copies}) == 1
    assert fingerprint({"a": 1, "b": (2,)}) == fingerprint({"b": [np.int8(2)], "a": 1.0})


def test_every_difference_in_value_counts():
    values = [IMAGE, IMAGE.reshape(3, 2), np.nextafter(IMAGE, 9), np.ma.masked_equal(IMAGE, 1)]
    values += [None, "none", 1, "1", 2**62, 2**62 + 1, [[1], 2], [1, [2]], {"a": 1}, [["a", 1]]]
    values += [Grid.regular((2, 3), 0.1), Grid.regular((2, 3), 0.2), np.nan, np.inf]
    assert len({fingerprint(value) for value in values}) == len(values)


@given(st.lists(st.text("ab", max_size=2), max_size=3), st.lists(st.text("ab"), max_size=3))
def test_texts_do_not_run_together(first, second):
    assert (fingerprint(*first) == fingerprint(*second)) == (first == second)


def test_an_unknown_type_is_an_error():
    with pytest.raises(TypeError, match="object"):
        fingerprint(object())
