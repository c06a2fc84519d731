"""exp and log as branch-free polynomials, which Numba vectorises where it cannot libm's."""

import math
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

from pymc_lens.numerics.jit import OPTIONS

_LOG2 = math.log(2.0)
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

# Reassociation would cancel the rounding trick.
_exact = numba.njit(**{**OPTIONS, "fastmath": {"contract"}}, forceinline=True)


def _reinterpret(source: Any, target: Any) -> Callable:
    def cast(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(cast)


_bits = _reinterpret(numba.float64, numba.int64)
_float = _reinterpret(numba.int64, numba.float64)


@_exact
def exp(x: float) -> float:
    """exp(x) to 1e-13, for x held to ±700. NaN stays NaN."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    shifted = x * (1.0 / _LOG2) + _ROUNDER
    r = x - (shifted - _ROUNDER) * _LOG2
    r2 = r * r
    r4 = r2 * r2
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    return (low + r4 * (middle + r4 * high)) * _float((_bits(shifted) + 1023) << 52)


@_exact
def log(x: float) -> float:
    """log(x) to 1e-13, for positive normal x. NaN and infinity give NaN."""
    offset = (_bits(x) - _SQRT_HALF_BITS) + (1023 << 52)
    mantissa = _float((offset & 0x000FFFFFFFFFFFFF) + _SQRT_HALF_BITS)
    exponent = _float(((offset >> 52) & 0x7FF) | 0x4330000000000000) - (2.0**52 + 1023.0)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    z2 = z * z
    low = (2.0 + z * (2 / 3)) + z2 * (2 / 5 + z * (2 / 7))
    high = (2 / 9 + z * (2 / 11)) + z2 * (2 / 13 + z * (2 / 15))
    return exponent * _LOG2 + s * (low + z2 * z2 * high) + (x - x)
