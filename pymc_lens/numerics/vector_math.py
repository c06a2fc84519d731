"""exp and log as branch-free polynomials, which Numba vectorises where it cannot libm's."""

import math
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import intrinsic

from pymc_lens.numerics.jit import OPTIONS

LN2 = math.log(2.0)
_ROUNDER = 1.5 * 2.0**52 + 1023  # Adding it leaves the nearest integer, biased, in the low bits.
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD

# Chebyshev fits of (2ʳ − 1) / r for |r| ≤ 1/2, and of log₂((1 + s) / (1 − s)) / s as a function
# of s² for |s| ≤ 3 − 2√2.
_EXP = (
    0.6931471805599453,
    0.2402265069581299,
    0.055504108664760424,
    0.009618129159402558,
    0.0013333558179043112,
    0.00015403455852453838,
    1.525268684626772e-05,
    1.3255224878668817e-06,
    1.0203121063391729e-07,
)
_LOG = (
    2.885390081777851,
    0.9617966941122649,
    0.5770779426603044,
    0.41220922406110433,
    0.31990680380701336,
    0.28288502340748234,
)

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
def exp2(x: float) -> float:
    """2ˣ to 1e-13. The caller keeps x within ±1020. NaN stays NaN."""
    shifted = x + _ROUNDER
    r = x - (shifted - _ROUNDER)
    r2, (c1, c2, c3, c4, c5, c6, c7, c8, c9) = r * r, _EXP
    even = 1.0 + r2 * (c2 + r2 * (c4 + r2 * (c6 + r2 * c8)))
    odd = c1 + r2 * (c3 + r2 * (c5 + r2 * (c7 + r2 * c9)))
    return (even + r * odd) * _float(_bits(shifted) << 52)


@_exact
def log2(x: float) -> float:
    """log₂(x) to 1e-13, for positive normal x. NaN and infinity give NaN."""
    offset = _bits(x) + ((1023 << 52) - _SQRT_HALF_BITS)
    mantissa = _float((offset & 0x000FFFFFFFFFFFFF) + _SQRT_HALF_BITS)
    exponent = _float(((offset >> 52) & 0xFFF) | 0x4330000000000000)
    exponent += 0.0 * x - (2.0**52 + 1023.0)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z, (c0, c1, c2, c3, c4, c5) = s * s, _LOG
    z2 = z * z
    return exponent + s * ((c0 + z * c1) + z2 * ((c2 + z * c3) + z2 * (c4 + z * c5)))


@_exact
def exp(x: float) -> float:
    """exp(x) to 2e-13, for x held to ±700. NaN stays NaN."""
    x = -700.0 if x < -700.0 else x
    x = 700.0 if x > 700.0 else x
    return exp2(x * (1.0 / LN2))


@_exact
def log(x: float) -> float:
    """log(x), as for `log2`."""
    return LN2 * log2(x)
