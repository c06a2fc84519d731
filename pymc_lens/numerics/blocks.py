"""Kernels take rays in blocks, so that each short pass over them stays in the first cache."""

from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.jit import inline

BLOCK = 512


@inline
def ray_count(x: Array, y: Array) -> int:
    """Kernels do not check their indices, so this is checked first."""
    if x.size != y.size:
        raise ValueError("x and y must have the same length")
    return x.size
