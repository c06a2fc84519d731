"""Comparison of fits."""

from pymc_lens.inference.compare import compare as _compare


def compare(fits, progress=True):
    return _compare(fits)
