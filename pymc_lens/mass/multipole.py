"""An isothermal multipole: κ = (cosine · cos mφ + sine · sin mφ) / 2r.

With n = exp(iφ) and p = (cosine − i sine) nᵐ, the deflection is n (Re p − i m Im p) / (1 − m²).
"""

from functools import partial

import numpy as np

from pymc_lens.mass.base import SOFTENING, Mass, offsets, tangential
from pymc_lens.numerics.arrays import Array, Value, on_points, vector
from pymc_lens.numerics.blocks import ray_count
from pymc_lens.numerics.ellipse import inverse_square
from pymc_lens.numerics.jit import inline
from pymc_lens.numerics.op import Kernel


@inline
def _phases(m: int, dx: float, dy: float) -> tuple[complex, complex, float]:
    """n, nᵐ and 1 / r, which are zero at the centre."""
    inverse = np.sqrt(inverse_square(dx, dy))
    n = complex(dx * inverse, dy * inverse)
    return n, n * n * (n if m == 3 else n * n), inverse


def _deflect(lens: Array, x: Array, y: Array) -> tuple[Array, Array]:
    m, cosine, sine, x0, y0 = lens
    strength = complex(cosine, -sine) / (1 - m * m)
    along_x, along_y = np.empty(x.size), np.empty(x.size)
    for i in range(ray_count(x, y)):
        n, turned, _ = _phases(m, x[i] - x0, y[i] - y0)
        p = strength * turned
        alpha = n * complex(p.real, -m * p.imag)
        along_x[i], along_y[i] = alpha.real, alpha.imag
    return along_x, along_y


def _pullback(lens: Array, x: Array, y: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    m, cosine, sine, x0, y0 = lens
    d_x, d_y, d_cosine, d_sine = np.empty(x.size), np.empty(x.size), 0.0, 0.0
    for i in range(x.size):
        n, turned, inverse = _phases(m, x[i] - x0, y[i] - y0)
        outward, around = gx[i] * n.real + gy[i] * n.imag, gy[i] * n.real - gx[i] * n.imag
        d_cosine += (outward * turned.real - m * around * turned.imag) / (1 - m * m)
        d_sine += (outward * turned.imag + m * around * turned.real) / (1 - m * m)
        pull = (cosine * turned.real + sine * turned.imag) * inverse * around
        d_x[i], d_y[i] = -pull * n.imag, pull * n.real
    return np.array([0.0, d_cosine, d_sine, -d_x.sum(), -d_y.sum()]), d_x, d_y


deflect = Kernel(_deflect, _pullback, inputs="f1 f1 f1", outputs="f1 f1")


class Multipole(Mass):
    """A departure from elliptical contours, of order `m` = 3 or 4.

    The amplitudes are in arcseconds: (cosine, sine) = a (cos mφ₀, sin mφ₀) for a multipole of
    strength a with a peak at φ₀, anticlockwise from +x.
    """

    def __init__(
        self, m: int, cosine: Value = 0.0, sine: Value = 0.0, *, x: Value = 0.0, y: Value = 0.0
    ) -> None:
        if m not in (3, 4):
            raise ValueError(f"a multipole's order must be 3 or 4, not {m}")
        self.m, self.cosine, self.sine, self.x, self.y = int(m), cosine, sine, x, y

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        lens = vector(self.m, self.cosine, self.sine, self.x, self.y)
        return on_points(partial(deflect, lens), x, y)

    def potential(self, x: Value, y: Value) -> Value:
        dx, dy = offsets(x, y, self.x, self.y)
        along_x, along_y = self.deflection(x, y)
        return dx * along_x + dy * along_y

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        dx, dy = offsets(x, y, self.x, self.y)
        strength = (1 - self.m**2) * self.potential(x, y) / (dx * dx + dy * dy + SOFTENING) ** 2
        return tangential(strength, dx, dy)
