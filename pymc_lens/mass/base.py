"""What every mass profile offers."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt

from pymc_lens.light.base import Light
from pymc_lens.numerics.arrays import Value, as_value, namespace
from pymc_lens.numerics.at_once import at_once, wrap_methods
from pymc_lens.numerics.profile import Profile

#: Added to a squared radius, it keeps a Hessian finite at a singular centre.
SOFTENING = 1e-40


class Mass(Profile):
    """A lens. Lengths are in arcseconds, and the potential in square arcseconds.

    A profile of your own is a subclass that defines `potential` as a PyTensor expression: its
    deflection and Hessian follow by differentiation. Lenses add with `+`, and `lens(source)` is
    the light of the lensed source.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        wrap_methods(cls, "potential", "deflection", "hessian")

    def potential(self, x: Value, y: Value) -> Value:
        raise NotImplementedError(f"{type(self).__name__} defines no potential")

    @at_once
    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        x, y = _independent(x, y)
        return _gradient(self.potential(x, y), x, y)

    @at_once
    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        """The potential's second derivatives: xx, xy and yy."""
        x, y = _independent(x, y)
        along_x, along_y = self.deflection(x, y)
        return *_gradient(along_x, x, y), _gradient(along_y, x, y)[1]

    def trace(self, x: Value, y: Value) -> tuple[Value, Value]:
        """Where rays through (x, y) meet the source plane."""
        along_x, along_y = self.deflection(x, y)
        return as_value(x) - along_x, as_value(y) - along_y

    def convergence(self, x: Value, y: Value) -> Value:
        xx, _, yy = self.hessian(x, y)
        return (xx + yy) / 2

    def magnification(self, x: Value, y: Value) -> Value:
        """Signed: negative for a mirrored image."""
        xx, xy, yy = self.hessian(x, y)
        return 1 / ((1 - xx) * (1 - yy) - xy**2)

    @property
    def parts(self) -> list["Mass"]:
        return [self]

    def __add__(self, other: "Mass") -> "MassSum":
        if not isinstance(other, Mass):
            return NotImplemented
        return MassSum(self.parts + other.parts)

    def __radd__(self, other: int) -> "Mass":
        return self if other == 0 else NotImplemented

    def __call__(self, source: Light) -> "Lensed":
        return Lensed(self, source)


class MassSum(Mass):
    def __init__(self, terms: Sequence[Mass]) -> None:
        self.terms = list(terms)

    @property
    def parts(self) -> list[Mass]:
        return self.terms

    def potential(self, x: Value, y: Value) -> Value:
        return _add([(part.potential(x, y),) for part in self.terms])[0]

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        return _add([part.deflection(x, y) for part in self.terms])

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        return _add([part.hessian(x, y) for part in self.terms])


class Lensed(Light):
    """A source seen through a lens, which conserves its surface brightness."""

    def __init__(self, lens: Mass, source: Light) -> None:
        self.lens, self.source = lens, source

    def brightness(self, x: Value, y: Value) -> Value:
        return self.source.brightness(*self.lens.trace(x, y))


def offsets(x: Value, y: Value, centre_x: Value, centre_y: Value) -> tuple[Value, Value]:
    return as_value(x) - centre_x, as_value(y) - centre_y


def positive(value: Value) -> Value:
    """The value, or NaN where it is impossible."""
    return namespace(value).where(value > 0, as_value(value), np.nan)


def uniform(x: Value, y: Value, *values: Value) -> Value:
    """Each value at every point."""
    points = as_value(x) + as_value(y)
    zeros = namespace(points).zeros_like(points)
    return tuple(zeros + value for value in values)


def tangential(strength: Value, dx: Value, dy: Value) -> tuple[Value, Value, Value]:
    """The Hessian of a potential that grows in proportion to distance: it has no radial part."""
    return strength * dy * dy, -strength * dx * dy, strength * dx * dx


def circular(kappa: Value, mean: Value, dx: Value, dy: Value) -> tuple[Value, Value, Value]:
    """The Hessian of a round lens, from its convergence and the mean convergence inside."""
    shear = (mean - kappa) / (dx * dx + dy * dy + SOFTENING)
    gamma1 = shear * (dy * dy - dx * dx)
    return kappa + gamma1, -2 * shear * dx * dy, kappa - gamma1


def _add(terms: Sequence[tuple]) -> Value:
    return tuple(sum(rest, first) for first, *rest in zip(*terms, strict=True))


def _independent(x: Value, y: Value) -> tuple[Value, Value]:
    """Fresh nodes to differentiate by, even where x is y or a parameter depends on them."""
    x, y = pt.broadcast_arrays(pt.as_tensor(as_value(x)), pt.as_tensor(as_value(y)))
    return x.copy(), y.copy()


def _gradient(field: Value, x: Value, y: Value) -> tuple[Value, Value]:
    along_x, along_y = pt.grad(field.sum(), [x, y], disconnected_inputs="ignore")
    return along_x, along_y
