"""A sum of elliptical Gaussians: I = Σ amplitude · exp(−R² / 2σ²)."""

from functools import partial

import numpy as np

from pymc_lens.light.elliptical import (
    FAINT,
    Elliptical,
    frame_of,
    frame_pullback,
    radii_pullback,
    squared_radii,
)
from pymc_lens.numerics.arrays import Array, Value, on_points
from pymc_lens.numerics.blocks import BLOCK, ray_count
from pymc_lens.numerics.ellipse import shape
from pymc_lens.numerics.op import Kernel
from pymc_lens.numerics.vector_math import exp


def _shine(table: Array, x: Array, y: Array) -> tuple[Array]:
    light, rho2 = np.zeros(ray_count(x, y)), np.empty(BLOCK)
    for row in table:
        amplitude, frame = row[0], frame_of(row)
        for start in range(0, x.size, BLOCK):
            rays = slice(start, start + BLOCK)
            if squared_radii(frame, x[rays], y[rays], 2 * FAINT, rho2):
                out = light[rays]
                for i in range(out.size):
                    out[i] += amplitude * exp(-rho2[i] / 2)
    return (light,)


def _pullback(table: Array, x: Array, y: Array, weight: Array) -> tuple[Array, Array, Array]:
    d_table, d_x, d_y = np.zeros(table.shape), np.zeros(x.size), np.zeros(x.size)
    rho2, d_rho2 = np.empty(BLOCK), np.empty(BLOCK)
    for k, row in enumerate(table):
        amplitude, frame, moments, d_amplitude = row[0], frame_of(row), np.zeros(5), 0.0
        for start in range(0, x.size, BLOCK):
            rays = slice(start, start + BLOCK)
            if squared_radii(frame, x[rays], y[rays], 2 * FAINT, rho2):
                weights = weight[rays]
                for i in range(weights.size):
                    share = weights[i] * exp(-rho2[i] / 2)
                    d_amplitude += share
                    d_rho2[i] = -amplitude / 2 * share
                radii_pullback(frame, x[rays], y[rays], d_rho2, d_x[rays], d_y[rays], moments)
        d_table[k, 0] = d_amplitude
        frame_pullback(row, moments, d_table[k])
    return d_table, d_x, d_y


shine = Kernel(_shine, _pullback, inputs="f2 f1 f1", outputs="f1")


class MultiGaussian(Elliptical):
    """Gaussians of peak brightness `amplitude`, which may be negative, and width `sigma` (arcsec).

    Any parameter may be a vector, with an entry for each Gaussian.
    """

    columns = ("amplitude", "sigma", "e1", "e2", "x", "y")

    def __init__(
        self,
        amplitude: Value,
        sigma: Value,
        *,
        e1: Value = None,
        e2: Value = None,
        q: Value = None,
        angle: Value = None,
        x: Value = 0.0,
        y: Value = 0.0,
    ) -> None:
        self.amplitude, self.sigma, self.x, self.y = amplitude, sigma, x, y
        self.e1, self.e2 = shape(e1, e2, q, angle)

    def brightness(self, x: Value, y: Value) -> Value:
        return on_points(partial(shine, self.table), x, y)

    @property
    def total_flux(self) -> Value:
        """The flux of all the Gaussians, in image units."""
        table = self.table
        return 2 * np.pi * (table[:, 0] * table[:, 1] ** 2).sum()
