"""A uniform sheet of mass: ψ = κ (x² + y²) / 2."""

from pymc_lens.mass.base import Mass, uniform
from pymc_lens.numerics.arrays import Value, as_value


class Sheet(Mass):
    """External convergence about the origin. `kappa` may be negative."""

    def __init__(self, kappa: Value) -> None:
        self.kappa = kappa

    def potential(self, x: Value, y: Value) -> Value:
        return (as_value(x) ** 2 + as_value(y) ** 2) * self.kappa / 2

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        return uniform(x, y, as_value(x) * self.kappa, as_value(y) * self.kappa)

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        return uniform(x, y, self.kappa, 0.0, self.kappa)
