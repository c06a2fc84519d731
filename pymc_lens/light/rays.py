"""The points at which light is sampled, and their average in each pixel."""

from functools import cached_property

import numpy as np
import pytensor

from pymc_lens.numerics.arrays import Array, Value, is_symbolic
from pymc_lens.numerics.grid import Grid
from pymc_lens.numerics.op import Kernel

# Unsigned indices spare Numba a test for negative ones at every ray.
_ONE, _TWO, _THREE = np.uint64(1), np.uint64(2), np.uint64(3)


def _average(values: Array, counts: Array) -> tuple[Array]:
    image = np.zeros(counts.shape)
    flat, sides, start = image.ravel(), counts.ravel(), np.uint64(0)
    for pixel in range(sides.size):
        rays = np.uint64(sides[pixel] * sides[pixel])
        if rays == 1:
            flat[pixel] = values[start]
        elif rays == 4:
            pair = values[start] + values[start + _ONE]
            flat[pixel] = (pair + values[start + _TWO] + values[start + _THREE]) / 4
        elif rays:
            total = 0.0
            for ray in range(start, start + rays):
                total += values[ray]
            flat[pixel] = total / rays
        start += rays
    return (image,)


def _spread(values: Array, counts: Array, weight: Array) -> tuple[Array]:
    gradient = np.empty(values.size)
    flat, sides, start = weight.ravel(), counts.ravel(), np.uint64(0)
    for pixel in range(sides.size):
        rays = np.uint64(sides[pixel] * sides[pixel])
        if rays == 1:
            gradient[start] = flat[pixel]
        elif rays == 4:
            gradient[start] = gradient[start + _ONE] = share = flat[pixel] / 4
            gradient[start + _TWO] = gradient[start + _THREE] = share
        elif rays:
            share = flat[pixel] / rays
            for ray in range(start, start + rays):
                gradient[ray] = share
        start += rays
    return (gradient,)


average = Kernel(_average, _spread, inputs="f1", fixed="i2", outputs="f2")


class Rays:
    """Sub-pixel midpoints of a grid, pixel by pixel.

    `counts` gives the rays along a side of each pixel; a pixel with none stays dark.
    """

    def __init__(self, grid: Grid, counts: Array) -> None:
        self.grid = grid
        self.counts: Value = np.ascontiguousarray(counts, dtype=np.int64)
        sides = self.counts.ravel()
        self._one_each = bool(np.all(sides == 1))
        #: The flat index of each ray's pixel.
        self.pixel = np.repeat(np.arange(sides.size), sides**2)
        side = sides[self.pixel]
        #: The index of each pixel's first ray.
        self.first: Value = (np.cumsum(sides**2) - sides**2).reshape(self.counts.shape)
        within = np.arange(self.pixel.size) - self.first.ravel()[self.pixel]
        row, column = np.divmod(self.pixel, grid.shape[1])
        self.x, self.y = grid.to_sky(
            column + (within % side + 0.5) / side - 0.5, row + (within // side + 0.5) / side - 0.5
        )
        #: The grid as kernels take it: its matrix, with its origin as a third column.
        self.affine: Value = np.column_stack([grid.matrix, grid.origin])

    @cached_property
    def symbolic(self) -> "Rays":
        """The same rays in shared variables, which keeps the data out of compiled code."""
        twin = object.__new__(Rays)
        twin.grid, twin.pixel, twin._one_each = self.grid, self.pixel, self._one_each
        for name in ("x", "y", "counts", "first", "affine"):
            value = getattr(self, name)
            setattr(twin, name, value if is_symbolic(value) else pytensor.shared(value))
        return twin

    def average(self, values: Value) -> Value:
        """The image of each pixel's mean."""
        return values.reshape(self.counts.shape) if self._one_each else average(values, self.counts)
