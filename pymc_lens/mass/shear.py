"""External shear: ψ = γ₁ (x² − y²) / 2 + γ₂ x y."""

from functools import partial

import numpy as np

from pymc_lens.mass.base import Mass, uniform
from pymc_lens.numerics.arrays import Array, Value, as_value, on_points, vector
from pymc_lens.numerics.blocks import ray_count
from pymc_lens.numerics.op import Kernel


def _deflect(gamma: Array, x: Array, y: Array) -> tuple[Array, Array]:
    gamma1, gamma2 = gamma[0], gamma[1]
    along_x, along_y = np.empty(x.size), np.empty(x.size)
    for i in range(ray_count(x, y)):
        along_x[i], along_y[i] = gamma1 * x[i] + gamma2 * y[i], gamma2 * x[i] - gamma1 * y[i]
    return along_x, along_y


def _pullback(gamma: Array, x: Array, y: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    gamma1, gamma2 = gamma[0], gamma[1]
    d_x, d_y = np.empty(x.size), np.empty(x.size)
    d_gamma1 = d_gamma2 = 0.0
    for i in range(x.size):
        d_gamma1 += gx[i] * x[i] - gy[i] * y[i]
        d_gamma2 += gx[i] * y[i] + gy[i] * x[i]
        d_x[i], d_y[i] = gamma1 * gx[i] + gamma2 * gy[i], gamma2 * gx[i] - gamma1 * gy[i]
    return np.array([d_gamma1, d_gamma2]), d_x, d_y


deflect = Kernel(_deflect, _pullback, inputs="f1 f1 f1", outputs="f1 f1")


class Shear(Mass):
    """External shear about the origin.

    Give (gamma1, gamma2) = gamma (cos 2 angle, sin 2 angle), or `gamma` and `angle`, in radians
    anticlockwise from +x.
    """

    def __init__(
        self,
        gamma1: Value = None,
        gamma2: Value = None,
        *,
        gamma: Value = None,
        angle: Value = None,
    ) -> None:
        if gamma is not None or angle is not None:
            if gamma1 is not None or gamma2 is not None:
                raise ValueError("give shear as gamma1 and gamma2, or as gamma and angle, not both")
            if gamma is None:
                raise ValueError("an angle needs a shear strength gamma")
            twice = 2 * as_value(0.0 if angle is None else angle)
            gamma1, gamma2 = gamma * np.cos(twice), gamma * np.sin(twice)
        self.gamma1 = 0.0 if gamma1 is None else gamma1
        self.gamma2 = 0.0 if gamma2 is None else gamma2

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        return on_points(partial(deflect, vector(self.gamma1, self.gamma2)), x, y)

    def potential(self, x: Value, y: Value) -> Value:
        along_x, along_y = self.deflection(x, y)
        return (as_value(x) * along_x + as_value(y) * along_y) / 2

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        return uniform(x, y, self.gamma1, self.gamma2, -self.gamma1)
