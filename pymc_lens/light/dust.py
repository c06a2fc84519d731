"""Light that is dimmed by dust in the lens galaxy."""

import numpy as np

from pymc_lens.light.base import Light
from pymc_lens.light.pixelated import Pixelated
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.numerics.grid import Grid


class Dimmed(Light):
    """`light` times exp(−τ), where τ is the `brightness` of any other profile."""

    def __init__(self, light: Light, optical_depth: Light) -> None:
        self.light, self.optical_depth = light, optical_depth

    def brightness(self, x: Value, y: Value) -> Value:
        return self.light.brightness(x, y) * np.exp(-self.optical_depth.brightness(x, y))


def smooth_field(normals: Value, knots: int, radius: float) -> Pixelated:
    """A smooth random field of unit variance, out to `radius` arcseconds from the origin.

    `normals` holds knots² standard normal values. The field varies over about a knot's spacing.
    """
    pixels = 4 * knots
    offset = np.linspace(0, knots - 1, pixels)[:, None] - np.arange(knots)
    bumps: Array = np.exp(-0.5 * (offset / 0.7) ** 2)
    bumps /= np.linalg.norm(bumps, axis=1, keepdims=True)
    grid = Grid.regular((pixels, pixels), 2 * radius / (pixels - 1))
    return Pixelated(bumps @ normals.reshape((knots, knots)) @ bumps.T, grid)
