"""The Sersic profile: I = amplitude · exp(bₙ (1 − ρ^(1/n))), with ρ² = (R² + core²) / radius²."""

from functools import partial
from typing import Self

import numpy as np
import pytensor.tensor as pt
from scipy import special

from pymc_lens.light import cusp, half_light
from pymc_lens.light.elliptical import (
    FAINT,
    Elliptical,
    frame_of,
    frame_pullback,
    radii_pullback,
    squared_radii,
)
from pymc_lens.light.rays import Rays
from pymc_lens.numerics.arrays import Array, Value, as_value, is_symbolic, on_points
from pymc_lens.numerics.blocks import BLOCK, ray_count
from pymc_lens.numerics.ellipse import CENTRE, shape
from pymc_lens.numerics.jit import inline, jit
from pymc_lens.numerics.op import Kernel
from pymc_lens.numerics.vector_math import exp, log


@inline
def _radial(row: Array, b: float) -> tuple[float, float, float]:
    """The power of ρ², what the core adds to ρ², and the ρ² beyond which the light is faint."""
    n, floor = row[6], (row[7] / row[1]) ** 2 + 1e-300
    return 0.5 / n, floor, (1 + FAINT / b) ** (2 * n)


@jit
def _add_light(row: Array, x: Array, y: Array, light: Array) -> None:
    b, _ = half_light.solve(row[6])
    amplitude, frame = row[0], frame_of(row)
    power, floor, reach2 = _radial(row, b)
    work = np.empty(BLOCK)
    for start in range(0, x.size, BLOCK):
        rays = slice(start, start + BLOCK)
        if not squared_radii(frame, x[rays], y[rays], reach2, work):
            continue
        # One long chain of dependent operations would leave the processor waiting on itself.
        out = light[rays]
        for i in range(out.size):
            work[i] = power * log(work[i] + floor)
        for i in range(out.size):
            work[i] = b - b * exp(work[i])
        for i in range(out.size):
            out[i] += amplitude * exp(work[i])


@jit
def _add_gradient(
    row: Array, x: Array, y: Array, weight: Array, d_row: Array, d_x: Array, d_y: Array
) -> None:
    b, b_by_n = half_light.solve(row[6])
    amplitude, frame = row[0], frame_of(row)
    power, floor, reach2 = _radial(row, b)
    rho2, logs, rise, share = np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK), np.empty(BLOCK)
    moments, total, total_rise, total_log, d_floor = np.zeros(5), 0.0, 0.0, 0.0, 0.0
    for start in range(0, x.size, BLOCK):
        rays = slice(start, start + BLOCK)
        if not squared_radii(frame, x[rays], y[rays], reach2, rho2):
            continue
        weights = weight[rays]
        for i in range(weights.size):
            logs[i] = power * log(rho2[i] + floor)
        for i in range(weights.size):
            rise[i] = exp(logs[i])
        for i in range(weights.size):
            share[i] = weights[i] * exp(b - b * rise[i])
        for i in range(weights.size):
            steep, softened = share[i] * rise[i], rho2[i] + floor
            d_rho2 = 0.0 if softened < CENTRE else -amplitude * b * power * steep / softened
            total += share[i]
            total_rise += steep
            total_log += steep * logs[i]
            d_floor += d_rho2
            rho2[i] = d_rho2
        radii_pullback(frame, x[rays], y[rays], rho2, d_x[rays], d_y[rays], moments)
    frame_pullback(row, moments, d_row)
    d_row[0] += total
    d_row[1] -= 2 * d_floor * row[7] ** 2 / row[1] ** 3
    d_row[6] += amplitude * (b_by_n * (total - total_rise) + b * total_log / row[6])
    d_row[7] += 2 * d_floor * row[7] / row[1] ** 2


def _shine(table: Array, x: Array, y: Array) -> tuple[Array]:
    light = np.zeros(ray_count(x, y))
    for row in table:
        _add_light(row, x, y, light)
    return (light,)


def _shine_pullback(table: Array, x: Array, y: Array, weight: Array) -> tuple[Array, Array, Array]:
    d_table, d_x, d_y = np.zeros(table.shape), np.zeros(x.size), np.zeros(x.size)
    for k, row in enumerate(table):
        _add_gradient(row, x, y, weight, d_table[k], d_x, d_y)
    return d_table, d_x, d_y


def _mend(
    table: Array, means: Array, x: Array, y: Array, counts: Array, first: Array, affine: Array
) -> tuple[Array]:
    """Pixel means from the rays, with those around each centre put right."""
    image = means.copy()
    for row in table:
        pixels, nodes, _ = cusp.rule(row[4], row[5], x, y, counts, first, affine)
        light = np.zeros(nodes.shape[1])
        _add_light(row, nodes[0], nodes[1], light)
        for j, i, start, stop in pixels:
            image[j, i] += (nodes[2, start:stop] * light[start:stop]).sum()
    return (image,)


def _mend_pullback(
    table: Array,
    means: Array,
    x: Array,
    y: Array,
    counts: Array,
    first: Array,
    affine: Array,
    weight: Array,
) -> tuple[Array, Array]:
    d_table = np.zeros(table.shape)
    for k, row in enumerate(table):
        pixels, nodes, slopes = cusp.rule(row[4], row[5], x, y, counts, first, affine)
        size = nodes.shape[1]
        light, d_x, d_y, d_sum = np.zeros(size), np.zeros(size), np.zeros(size), np.empty(size)
        for j, i, start, stop in pixels:
            d_sum[start:stop] = weight[j, i]
        _add_light(row, nodes[0], nodes[1], light)
        _add_gradient(row, nodes[0], nodes[1], d_sum * nodes[2], d_table[k], d_x, d_y)
        d_x0, d_y0 = cusp.centre_pullback(affine, slopes, d_x, d_y, d_sum * light)
        d_table[k, 4] += d_x0
        d_table[k, 5] += d_y0
    return d_table, weight.copy()


shine = Kernel(_shine, _shine_pullback, inputs="f2 f1 f1", outputs="f1")
mend = Kernel(_mend, _mend_pullback, inputs="f2 f2", fixed="f1 f1 i2 i2 f2", outputs="f2")


class Sersic(Elliptical):
    """Sersic light of index `n`, with brightness `amplitude` at the half-light `radius`.

    `radius` and the softening `core` are in arcseconds. Any parameter may be a vector, with an
    entry for each component.
    """

    columns = ("amplitude", "radius", "e1", "e2", "x", "y", "n", "core")

    def __init__(
        self,
        amplitude: Value,
        radius: Value,
        n: Value,
        *,
        e1: Value = None,
        e2: Value = None,
        q: Value = None,
        angle: Value = None,
        x: Value = 0.0,
        y: Value = 0.0,
        core: Value = 0.0,
    ) -> None:
        self.amplitude, self.radius, self.n, self.core = amplitude, radius, n, core
        self.x, self.y = x, y
        self.e1, self.e2 = shape(e1, e2, q, angle)

    @classmethod
    def from_peak(cls, peak: Value, scale: Value, alpha: Value, **placement: Value) -> Self:
        """The same profile written as peak · exp(−(R / scale)^alpha)."""
        n = 1 / as_value(alpha)
        b = half_light.sersic_constant(n)
        return cls(as_value(peak) * np.exp(-b), as_value(scale) * b**n, n, **placement)

    def brightness(self, x: Value, y: Value) -> Value:
        return on_points(partial(shine, self.table), x, y)

    def pixel_means(self, rays: Rays) -> Value:
        means = super().pixel_means(rays)
        if type(self).brightness is not Sersic.brightness:
            return means
        return mend(self.table, means, rays.x, rays.y, rays.counts, rays.first, rays.affine)

    @property
    def total_flux(self) -> Value:
        """The flux of all the components, in image units."""
        table = self.table
        amplitude, radius, n, core = (table[:, column] for column in (0, 1, 6, 7))
        b, gamma = half_light.sersic_constant(n), pt if is_symbolic(table) else special
        flux = 2 * np.pi * n * amplitude * radius**2
        flux = flux * np.exp(b - 2 * n * np.log(b) + gamma.gammaln(2 * n))
        if is_symbolic(self.core) or np.any(self.core):
            flux = flux * gamma.gammaincc(2 * n, b * ((core / radius) ** 2 + 1e-60) ** (0.5 / n))
        return flux.sum()
