"""A point mass: ψ = θ² ln r."""

from functools import partial

import numpy as np

from pymc_lens.mass.base import SOFTENING, Mass, circular, offsets, positive
from pymc_lens.numerics.arrays import Array, Value, on_points, vector
from pymc_lens.numerics.blocks import ray_count
from pymc_lens.numerics.ellipse import inverse_square
from pymc_lens.numerics.op import Kernel


def _deflect(lens: Array, x: Array, y: Array) -> tuple[Array, Array]:
    radius, x0, y0 = lens
    mass = radius**2 if radius > 0 else np.nan
    along_x, along_y = np.empty(x.size), np.empty(x.size)
    for i in range(ray_count(x, y)):
        dx, dy = x[i] - x0, y[i] - y0
        scale = mass * inverse_square(dx, dy)
        along_x[i], along_y[i] = scale * dx, scale * dy
    return along_x, along_y


def _pullback(lens: Array, x: Array, y: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    radius, x0, y0 = lens
    d_x, d_y, d_mass = np.empty(x.size), np.empty(x.size), 0.0
    for i in range(x.size):
        dx, dy = x[i] - x0, y[i] - y0
        inverse = inverse_square(dx, dy)
        outward = (gx[i] * dx + gy[i] * dy) * inverse
        d_mass += outward
        d_x[i] = radius**2 * inverse * (gx[i] - 2 * outward * dx)
        d_y[i] = radius**2 * inverse * (gy[i] - 2 * outward * dy)
    return np.array([2 * radius * d_mass, -d_x.sum(), -d_y.sum()]), d_x, d_y


deflect = Kernel(_deflect, _pullback, inputs="f1 f1 f1", outputs="f1 f1")


class PointMass(Mass):
    """A point mass. The Einstein radius is in arcseconds."""

    def __init__(self, einstein_radius: Value, *, x: Value = 0.0, y: Value = 0.0) -> None:
        self.einstein_radius, self.x, self.y = einstein_radius, x, y

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        return on_points(partial(deflect, vector(self.einstein_radius, self.x, self.y)), x, y)

    def potential(self, x: Value, y: Value) -> Value:
        dx, dy = offsets(x, y, self.x, self.y)
        return positive(self.einstein_radius) ** 2 * np.log(dx * dx + dy * dy + SOFTENING) / 2

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        dx, dy = offsets(x, y, self.x, self.y)
        mean = positive(self.einstein_radius) ** 2 / (dx * dx + dy * dy + SOFTENING)
        return circular(0.0, mean, dx, dy)
