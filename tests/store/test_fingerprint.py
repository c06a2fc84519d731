import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_lens.imaging.data import Imaging
from pymc_lens.numerics.grid import Grid
from pymc_lens.store.fingerprint import fingerprint

IMAGE = np.array([[1, 2, 0.0], [4, np.nan, 6]])


def test_storage_makes_no_difference():
    signs = np.array([[1, 2, -0.0], [4, -np.nan, 6]])
    copies = [IMAGE, IMAGE.astype(">f4"), np.asfortranarray(IMAGE), signs]
    assert len({fingerprint(copy) for copy in copies}) == 1
    assert fingerprint({"a": 1, "b": (2,)}) == fingerprint({"b": [np.int8(2)], "a": 1.0})


def test_rounding_errors_in_computed_values_make_no_difference():
    digests = [fingerprint(Grid.regular((9, 9), s), 150 + s) for s in (0.05, 0.05 + 1e-13)]
    assert digests[0] == digests[1]


def test_every_difference_in_value_counts():
    values = [IMAGE, IMAGE.reshape(3, 2), np.nextafter(IMAGE, 9), np.ma.masked_equal(IMAGE, 1)]
    values += [None, "none", 1, "1", 2**62, 2**62 + 1, [[1], 2], [1, [2]], {"a": 1}, [["a", 1]]]
    values += [Grid.regular((2, 3), 0.1), Grid.regular((2, 3), 0.2), np.nan, np.inf]
    assert len({fingerprint(value) for value in values}) == len(values)


def test_an_image_counts_with_its_psf_and_mask():
    def digest(wings=0.1, mask=None):
        psf = np.pad([[1.0]], 1, constant_values=wings)
        return fingerprint(Imaging(np.eye(20), psf, pixel_scale=0.1, mask=mask))

    assert digest() == digest()
    assert len({digest(), digest(wings=0.2), digest(mask=np.eye(20) > 0)}) == 3


@given(st.lists(st.text("ab", max_size=2), max_size=3), st.lists(st.text("ab"), max_size=3))
def test_texts_do_not_run_together(first, second):
    assert (fingerprint(*first) == fingerprint(*second)) == (first == second)


def test_an_unknown_type_is_an_error():
    with pytest.raises(TypeError, match="object"):
        fingerprint(object())
