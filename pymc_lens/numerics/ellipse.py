"""Ellipses: their two parametrisations, and the map that turns one into a circle.

The map takes an offset (dx, dy) to (u, v) = (a dx + b dy, b dx + c dy). It keeps areas, and
R² = u² + v² = q x′² + y′²/q, with x′ along the major axis. It is smooth at e = 0.
"""

import numpy as np

from pymc_lens.numerics.arrays import Value, as_value, namespace
from pymc_lens.numerics.jit import inline

#: Within this squared distance a ray is at a profile's centre, where it has no direction.
#: It is far above the rounding of a grid's coordinates.
CENTRE = 1e-20


def ellipticity(q: Value, angle: Value) -> tuple[Value, Value]:
    """(e1, e2) of an axis ratio and a major axis in radians anticlockwise from +x."""
    q, angle = as_value(q), as_value(angle)
    size = (1 - q) / (1 + q)
    return size * np.cos(2 * angle), size * np.sin(2 * angle)


def axis_ratio(e1: Value, e2: Value) -> Value:
    size = np.sqrt(e1**2 + e2**2)
    return (1 - size) / (1 + size)


def major_axis(e1: Value, e2: Value) -> Value:
    """Radians anticlockwise from +x, between -π/2 and π/2."""
    return namespace(e1, e2).arctan2(e2, e1) / 2


def shape(e1: Value, e2: Value, q: Value, angle: Value) -> tuple[Value, Value]:
    """(e1, e2) from whichever pair of arguments a profile was given; round from neither."""
    if q is None and angle is None:
        return 0.0 if e1 is None else e1, 0.0 if e2 is None else e2
    if e1 is not None or e2 is not None:
        raise ValueError("give a shape as e1 and e2, or as q and angle, not both")
    if q is None:
        raise ValueError("an angle needs an axis ratio q")
    return ellipticity(q, 0.0 if angle is None else angle)


@inline
def circularise(e1: Value, e2: Value) -> tuple[Value, Value, Value]:
    """The map's (a, b, c), which are NaN unless |e| < 1."""
    root = np.sqrt(1 - e1 * e1 - e2 * e2)
    norm = root / (1 - e1 * e1 - e2 * e2)  # 0/0 at |e| = 1, where 1/root would be infinite.
    return (1 - e1) * norm, -e2 * norm, (1 + e1) * norm


@inline
def circularise_pullback(
    e1: float, e2: float, d_a: float, d_b: float, d_c: float
) -> tuple[float, float]:
    a, b, c = circularise(e1, e2)
    norm = (a + c) / 2
    through_norm = (a * d_a + b * d_b + c * d_c) * norm * norm
    return e1 * through_norm + norm * (d_c - d_a), e2 * through_norm - norm * d_b


@inline
def stretch(a: Value, b: Value, c: Value, dx: Value, dy: Value) -> tuple[Value, Value]:
    """Apply the map. It is symmetric, so this carries gradients back through it too."""
    return a * dx + b * dy, b * dx + c * dy


@inline
def inverse_square(u: float, v: float) -> float:
    """1 / (u² + v²), or zero at the centre, where a ray is not deflected."""
    return 0.0 if u * u + v * v < CENTRE else 1 / (u * u + v * v)


def squared_radius(e1: Value, e2: Value, dx: Value, dy: Value) -> Value:
    """R², outside kernels."""
    with np.errstate(invalid="ignore", divide="ignore"):
        u, v = stretch.py_func(*circularise.py_func(as_value(e1), as_value(e2)), dx, dy)
    return u * u + v * v
