"""The pseudo-isothermal elliptical potential: ψ = b R."""

from functools import partial

import numpy as np

from pymc_lens.mass.base import SOFTENING, Mass, offsets, positive, tangential
from pymc_lens.numerics.arrays import Array, Value, on_points, vector
from pymc_lens.numerics.blocks import ray_count
from pymc_lens.numerics.ellipse import (
    circularise,
    circularise_pullback,
    inverse_square,
    shape,
    squared_radius,
    stretch,
)
from pymc_lens.numerics.jit import inline
from pymc_lens.numerics.op import Kernel


@inline
def _direction(a: float, b: float, c: float, dx: float, dy: float) -> tuple[float, float, float]:
    """(u, v) / R and 1 / R, which are zero at the centre."""
    u, v = stretch(a, b, c, dx, dy)
    inverse = np.sqrt(inverse_square(u, v))
    return u * inverse, v * inverse, inverse


def _deflect(lens: Array, x: Array, y: Array) -> tuple[Array, Array]:
    radius, e1, e2, x0, y0 = lens
    radius = radius if radius > 0 else np.nan
    a, b, c = circularise(e1, e2)
    along_x, along_y = np.empty(x.size), np.empty(x.size)
    for i in range(ray_count(x, y)):
        u, v, _ = _direction(a, b, c, x[i] - x0, y[i] - y0)
        along_x[i], along_y[i] = stretch(a, b, c, radius * u, radius * v)
    return along_x, along_y


def _pullback(lens: Array, x: Array, y: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    radius, e1, e2, x0, y0 = lens
    a, b, c = circularise(e1, e2)
    d_x, d_y = np.empty(x.size), np.empty(x.size)
    d_radius = d_a = d_b = d_c = d_x0 = d_y0 = 0.0
    for i in range(x.size):
        dx, dy = x[i] - x0, y[i] - y0
        u, v, inverse = _direction(a, b, c, dx, dy)
        gu, gv = stretch(a, b, c, gx[i], gy[i])
        outward = gu * u + gv * v
        d_u, d_v = (gu - outward * u) * inverse, (gv - outward * v) * inverse
        d_radius += outward
        d_a += d_u * dx + gx[i] * u
        d_b += d_u * dy + d_v * dx + gx[i] * v + gy[i] * u
        d_c += d_v * dy + gy[i] * v
        d_dx, d_dy = stretch(a, b, c, radius * d_u, radius * d_v)
        d_x[i], d_y[i] = d_dx, d_dy
        d_x0 -= d_dx
        d_y0 -= d_dy
    d_e1, d_e2 = circularise_pullback(e1, e2, radius * d_a, radius * d_b, radius * d_c)
    return np.array([d_radius, d_e1, d_e2, d_x0, d_y0]), d_x, d_y


deflect = Kernel(_deflect, _pullback, inputs="f1 f1 f1", outputs="f1 f1")


class PIEP(Mass):
    """An isothermal lens whose potential, not its mass, is elliptical. `b` is in arcseconds."""

    def __init__(
        self,
        b: Value,
        *,
        e1: Value = None,
        e2: Value = None,
        q: Value = None,
        angle: Value = None,
        x: Value = 0.0,
        y: Value = 0.0,
    ) -> None:
        self.b, self.x, self.y = b, x, y
        self.e1, self.e2 = shape(e1, e2, q, angle)

    @property
    def einstein_radius(self) -> Value:
        return self.b

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        return on_points(partial(deflect, vector(self.b, self.e1, self.e2, self.x, self.y)), x, y)

    def potential(self, x: Value, y: Value) -> Value:
        dx, dy = offsets(x, y, self.x, self.y)
        along_x, along_y = self.deflection(x, y)
        return dx * along_x + dy * along_y

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        dx, dy = offsets(x, y, self.x, self.y)
        radius2 = squared_radius(self.e1, self.e2, dx, dy) + SOFTENING
        return tangential(positive(self.b) * radius2**-1.5, dx, dy)
