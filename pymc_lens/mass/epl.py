"""The elliptical power law: κ = (2 − t) / 2 · (θ / R)^t, with t = slope − 1.

With complex e = e1 + i e2, and w = u + i v the circularised offset, the deflection is::

    α = √(1 − |e|²) (θ / R)^t w F(ζ),    ζ = −ē w² / R²,    F = ₂F₁(1, t/2; 2 − t/2; ζ).

This is Tessore and Metcalf's (2015) series without its rotation, so it is smooth at e = 0.
The kernels sum G, where F = 1 + ζ G. Given no slope, they take it as 2 and skip the power.
"""

from functools import partial

import numpy as np

from pymc_lens.mass.base import SOFTENING, Mass, offsets
from pymc_lens.numerics.arrays import Array, Value, is_symbolic, on_points, vector
from pymc_lens.numerics.blocks import BLOCK, ray_count
from pymc_lens.numerics.ellipse import (
    circularise,
    circularise_pullback,
    inverse_square,
    shape,
    squared_radius,
    stretch,
)
from pymc_lens.numerics.jit import inline, jit
from pymc_lens.numerics.op import Kernel
from pymc_lens.numerics.vector_math import exp, log

_TOLERANCE = 1e-12
_FLATTEST = 0.99  # The series needs thousands of terms at this |e|, an axis ratio of 1/199.


@jit
def _coefficients(t: float, size: float) -> Array:
    """Those of G and of ∂G/∂t, as many as |ζ| = size needs, in fours."""
    terms = 4 + 4 * int(np.log(_TOLERANCE) / np.log(max(size, 1e-9)) / 4)
    series = np.empty((2, terms))
    value, by_t, power = 1.0, 0.0, 1.0
    for k in range(terms):
        above, below = 2 * k + t, 2 * k + 4 - t
        value *= above / below
        by_t += 1 / above + 1 / below
        series[0, k], series[1, k] = value, value * by_t
        power *= size
        if k % 4 == 3 and value * power * size < _TOLERANCE:
            return series[:, : k + 1].copy()
    return series


@jit
def _sum_series(series: Array, size2: float, zeta: Array, count: int, total: Array) -> None:
    """A real polynomial at complex points of one modulus, by Clenshaw's real recurrence."""
    total[0, :count] = 0.0
    total[1, :count] = 0.0
    for k in range(series.size - 4, -1, -4):
        c0, c1, c2, c3 = series[k], series[k + 1], series[k + 2], series[k + 3]
        for i in range(count):
            twice, near, far = 2 * zeta[0, i], total[0, i], total[1, i]
            far = c3 - size2 * far + twice * near
            near = c2 - size2 * near + twice * far
            far = c1 - size2 * far + twice * near
            total[0, i], total[1, i] = c0 - size2 * near + twice * far, far
    for i in range(count):
        total[0, i], total[1, i] = total[0, i] - zeta[0, i] * total[1, i], zeta[1, i] * total[1, i]


@inline
def _unpack(lens: Array) -> tuple[float, float, float, float, float, float]:
    """θ, t, e1, e2 and the centre; θ is NaN for a lens that cannot be."""
    radius, e1, e2 = lens[0], lens[1], lens[2]
    t = lens[5] - 1 if lens.size > 5 else 1.0
    if radius > 0 and 0 < t < 2 and e1 * e1 + e2 * e2 < _FLATTEST**2:
        return radius, t, e1, e2, lens[3], lens[4]
    return np.nan, 1.0, 0.0, 0.0, lens[3], lens[4]


@jit
def _prepare(lens: Array, x: Array, y: Array, w: Array, zeta: Array, radial: Array) -> None:
    """For a block of rays: w, ζ, and the rows 1 / R², √(1 − |e|²) (θ / R)^t and log(θ / R)."""
    radius, t, e1, e2, x0, y0 = _unpack(lens)
    a, b, c = circularise(e1, e2)
    root = np.sqrt(1 - e1 * e1 - e2 * e2)
    for i in range(x.size):
        u, v = stretch(a, b, c, x[i] - x0, y[i] - y0)
        inverse = inverse_square(u, v)
        cos, sin = (u * u - v * v) * inverse, 2 * u * v * inverse
        w[0, i], w[1, i], radial[0, i] = u, v, inverse
        zeta[0, i], zeta[1, i] = -e1 * cos - e2 * sin, e2 * cos - e1 * sin
    if lens.size == 5:
        for i in range(x.size):
            radial[1, i] = root * radius * np.sqrt(radial[0, i])
        return
    for i in range(x.size):
        radial[2, i] = log(radius * radius * radial[0, i]) / 2
    for i in range(x.size):
        radial[1, i] = root * exp(t * radial[2, i]) * (radial[0, i] > 0)


@inline
def _at(pair: Array, i: int) -> complex:
    return complex(pair[0, i], pair[1, i])


@inline
def _scaled(z: complex, factor: float) -> complex:
    """Numba would make the factor complex first, at three times the cost."""
    return complex(z.real * factor, z.imag * factor)


def _deflect(lens: Array, x: Array, y: Array) -> tuple[Array, Array]:
    _, t, e1, e2, _, _ = _unpack(lens)
    size2 = e1 * e1 + e2 * e2
    series = _coefficients(t, np.sqrt(size2))
    w, zeta, g = np.empty((2, BLOCK)), np.empty((2, BLOCK)), np.empty((2, BLOCK))
    radial = np.empty((3, BLOCK))
    along_x, along_y = np.empty(x.size), np.empty(x.size)
    for start in range(0, ray_count(x, y), BLOCK):
        rays = slice(start, start + BLOCK)
        out_x, out_y = along_x[rays], along_y[rays]
        _prepare(lens, x[rays], y[rays], w, zeta, radial)
        _sum_series(series[0], size2, zeta, out_x.size, g)
        for i in range(out_x.size):
            alpha = _scaled(_at(w, i), radial[1, i]) * (1 + _at(zeta, i) * _at(g, i))
            out_x[i], out_y[i] = alpha.real, alpha.imag
    return along_x, along_y


def _pullback(lens: Array, x: Array, y: Array, gx: Array, gy: Array) -> tuple[Array, Array, Array]:
    radius, t, e1, e2, x0, y0 = _unpack(lens)
    size2 = e1 * e1 + e2 * e2
    a, b, c = circularise(e1, e2)
    series = _coefficients(t, np.sqrt(size2))
    w, zeta, g = np.empty((2, BLOCK)), np.empty((2, BLOCK)), np.empty((2, BLOCK))
    radial, d_w, g_by_t = np.empty((3, BLOCK)), np.empty((2, BLOCK)), np.empty((2, BLOCK))
    d_x, d_y = np.empty(x.size), np.empty(x.size)
    d_log = d_t = d_e1 = d_e2 = d_a = d_b = d_c = d_x0 = d_y0 = 0.0
    for start in range(0, x.size, BLOCK):
        rays = slice(start, start + BLOCK)
        xs, ys, gxs, gys, out_x, out_y = x[rays], y[rays], gx[rays], gy[rays], d_x[rays], d_y[rays]
        _prepare(lens, xs, ys, w, zeta, radial)
        _sum_series(series[0], size2, zeta, xs.size, g)
        for i in range(xs.size):
            wi, z, inverse = _at(w, i), _at(zeta, i), radial[0, i]
            weight = _scaled(complex(gxs[i], -gys[i]), radial[1, i])
            f = 1 + z * _at(g, i)
            # The series' recurrence, summed: (1 − ζ) F′ = F t/2 − G (1 − t/2).
            slope = _scaled(f, t / 2) - _scaled(_at(g, i), 1 - t / 2)
            slope *= _scaled(complex(1 - z.real, z.imag), 1 / (1 - 2 * z.real + size2))
            direct, d_zeta = weight * f, weight * wi * slope
            by_log = (direct * wi).real
            outward, around = -t * by_log * inverse, -2 * (d_zeta * z).imag * inverse
            d_w[0, i] = direct.real + outward * wi.real - around * wi.imag
            d_w[1, i] = -direct.imag + outward * wi.imag + around * wi.real
            by_e = d_zeta * _scaled(wi * wi, inverse)
            d_log += by_log
            d_e1 -= by_e.real
            d_e2 -= by_e.imag
        for i in range(xs.size):
            d_u, d_v, dx, dy = d_w[0, i], d_w[1, i], xs[i] - x0, ys[i] - y0
            d_dx, d_dy = stretch(a, b, c, d_u, d_v)
            out_x[i], out_y[i] = d_dx, d_dy
            d_a += d_u * dx
            d_b += d_u * dy + d_v * dx
            d_c += d_v * dy
            d_x0 -= d_dx
            d_y0 -= d_dy
        if lens.size > 5:
            _sum_series(series[1], size2, zeta, xs.size, g_by_t)
            for i in range(xs.size):
                z = _at(zeta, i)
                by_t = _scaled(1 + z * _at(g, i), radial[2, i]) + z * _at(g_by_t, i)
                d_t += radial[1, i] * (complex(gxs[i], -gys[i]) * _at(w, i) * by_t).real
    by_e1, by_e2 = circularise_pullback(e1, e2, d_a, d_b, d_c)
    d_e1 += by_e1 - d_log * e1 / (1 - size2)
    d_e2 += by_e2 - d_log * e2 / (1 - size2)
    return np.array([d_log * t / radius, d_e1, d_e2, d_x0, d_y0, d_t])[: lens.size], d_x, d_y


deflect = Kernel(_deflect, _pullback, inputs="f1 f1 f1", outputs="f1 f1")


class EPL(Mass):
    """An elliptical power law, whose density in three dimensions falls as r^-slope.

    The Einstein radius is in arcseconds, and the slope lies between 1 and 3.
    """

    def __init__(
        self,
        einstein_radius: Value,
        slope: Value,
        *,
        e1: Value = None,
        e2: Value = None,
        q: Value = None,
        angle: Value = None,
        x: Value = 0.0,
        y: Value = 0.0,
    ) -> None:
        self.einstein_radius, self.slope, self.x, self.y = einstein_radius, slope, x, y
        self.e1, self.e2 = shape(e1, e2, q, angle)

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        lens = [self.einstein_radius, self.e1, self.e2, self.x, self.y]
        if is_symbolic(self.slope) or self.slope != 2:
            lens.append(self.slope)
        return on_points(partial(deflect, vector(*lens)), x, y)

    def potential(self, x: Value, y: Value) -> Value:
        dx, dy = offsets(x, y, self.x, self.y)
        along_x, along_y = self.deflection(x, y)
        return (dx * along_x + dy * along_y) / (3 - self.slope)

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        dx, dy = offsets(x, y, self.x, self.y)
        along_x, along_y = self.deflection(x, y)
        radius2 = squared_radius(self.e1, self.e2, dx, dy) + SOFTENING
        t = self.slope - 1
        kappa = (1 - t / 2) * (self.einstein_radius**2 / radius2) ** (t / 2)
        # The deflection is homogeneous, so γ z̄ = (1 − t) α − κ z for z = dx + i dy.
        real, imaginary = (1 - t) * along_x - kappa * dx, (1 - t) * along_y - kappa * dy
        distance2 = dx * dx + dy * dy + SOFTENING
        gamma1 = (real * dx - imaginary * dy) / distance2
        return kappa + gamma1, (real * dy + imaginary * dx) / distance2, kappa - gamma1
