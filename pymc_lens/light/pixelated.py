"""Light that is given on a grid and interpolated bilinearly."""

import numpy as np

from pymc_lens.light.base import Light
from pymc_lens.numerics.arrays import Array, Value, as_value, on_points
from pymc_lens.numerics.grid import Grid
from pymc_lens.numerics.jit import inline, jit
from pymc_lens.numerics.op import Kernel


@inline
def _locate(shape: tuple, affine: Array, x: float, y: float) -> tuple:
    """Whether a point is on the bordered image, its cell's first pixel, and its place there."""
    column = affine[0, 0] * x + affine[0, 1] * y + affine[0, 2] + 1.0
    row = affine[1, 0] * x + affine[1, 1] * y + affine[1, 2] + 1.0
    if not (0.0 <= column < shape[1] + 1.0 and 0.0 <= row < shape[0] + 1.0):
        return False, np.uint64(0), np.uint64(0), column, row
    i, j = int(row), int(column)
    first = i * (shape[1] + 2) + j
    return True, np.uint64(first), np.uint64(first + shape[1] + 2), column - j, row - i


@jit
def _bordered(image: Array) -> Array:
    padded = np.zeros((image.shape[0] + 2, image.shape[1] + 2))
    for i in range(image.shape[0]):
        line, source = padded[i + 1, 1:], image[i]
        for j in range(source.size):
            line[j] = source[j]
    return padded.ravel()


def _look_up(image: Array, affine: Array, x: Array, y: Array) -> tuple[Array, Array]:
    flat, light, one = _bordered(image), np.empty(x.size), np.uint64(1)
    for k in range(x.size):
        inside, low, high, s, t = _locate(image.shape, affine, x[k], y[k])
        if inside:
            below = flat[low] + s * (flat[low + one] - flat[low])
            above = flat[high] + s * (flat[high + one] - flat[high])
            light[k] = below + t * (above - below)
        else:
            light[k] = 0.0 if s + t == s + t else np.nan
    return light, flat


def _look_up_pullback(
    image: Array, affine: Array, x: Array, y: Array, flat: Array, weight: Array
) -> tuple[Array, Array, Array, Array]:
    spread, one = np.zeros(flat.size), np.uint64(1)
    by_x, by_y = np.zeros(x.size), np.zeros(x.size)
    cx = cy = c1 = rx = ry = r1 = 0.0
    for k in range(x.size):
        inside, low, high, s, t = _locate(image.shape, affine, x[k], y[k])
        if inside:
            w = weight[k]
            spread[low] += w * (1 - t) * (1 - s)
            spread[low + one] += w * (1 - t) * s
            spread[high] += w * t * (1 - s)
            spread[high + one] += w * t * s
            twist = flat[high + one] - flat[high] - flat[low + one] + flat[low]
            column = w * (flat[low + one] - flat[low] + t * twist)
            row = w * (flat[high] - flat[low] + s * twist)
            by_x[k] = column * affine[0, 0] + row * affine[1, 0]
            by_y[k] = column * affine[0, 1] + row * affine[1, 1]
            cx, cy, c1 = cx + column * x[k], cy + column * y[k], c1 + column
            rx, ry, r1 = rx + row * x[k], ry + row * y[k], r1 + row
    by_image = spread.reshape(image.shape[0] + 2, -1)[1:-1, 1:-1].copy()
    return by_image, np.array([cx, cy, c1, rx, ry, r1]).reshape(2, 3), by_x, by_y


#: look_up(image, affine, x, y), with (column, row) = affine @ (x, y, 1).
look_up = Kernel(_look_up, _look_up_pullback, inputs="f2 f2 f1 f1", outputs="f1", saved="f1")


def to_pixels(grid: Grid) -> Array:
    """The 2×3 matrix that takes (x, y, 1) to a grid's (column, row)."""
    inverse = np.linalg.inv(grid.matrix)
    return np.column_stack([inverse, -inverse @ grid.origin])


class Pixelated(Light):
    """An `image` of brightness per square arcsecond, which fades to zero a pixel beyond its edge.

    `place` is its `Grid`, or the matrix that `to_pixels` gives, which may be an expression.
    """

    def __init__(self, image: Value, place: Grid | Value) -> None:
        self.image = as_value(image)
        self.affine = to_pixels(place) if isinstance(place, Grid) else place

    def brightness(self, x: Value, y: Value) -> Value:
        return on_points(lambda x, y: look_up(self.image, self.affine, x, y), x, y)
