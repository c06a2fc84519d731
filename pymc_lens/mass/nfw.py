"""The Navarro-Frenk-White halo: κ = 2 κs (F − 1) / w.

Here u = (r / rs)², w = 1 − u and F = atanh(√w) / √w, which is atan(√−w) / √−w beyond rs.
"""

import math

import numpy as np

from pymc_lens.mass.base import Mass, circular, offsets, positive
from pymc_lens.numerics.arrays import Array, Value, on_points
from pymc_lens.numerics.ellipse import CENTRE
from pymc_lens.numerics.jit import jit
from pymc_lens.numerics.op import Kernel


@jit
def _halo(u: float) -> tuple[float, float, float, float]:
    """For κs = rs = 1: the potential, the mean κ inside, κ, and its derivative by u."""
    w, log_half = 1 - u, math.log(u / 4) / 2
    if abs(w) < 0.1:  # The closed forms are 0/0 at rs.
        g = g_by_u = 0.0
        for k in range(15, -1, -1):
            g_by_u = g_by_u * w - g
            g = g * w + 1 / (2 * k + 3)
        f = 1 + w * g
    else:
        root = math.sqrt(abs(w))
        f = (math.log((1 + root) / 2) - log_half if w > 0 else math.atan(root)) / root
        g = (f - 1) / w
        g_by_u = (3 * g - 1 / u) / (2 * w)
    enclosed = log_half + f
    if u < 0.1:  # The two terms above all but cancel.
        root = math.sqrt(w)
        enclosed = (math.log1p(-u / (2 + 2 * root)) - log_half * u / (1 + root)) / root
    return 2 * (log_half**2 - w * f * f), 4 * enclosed / u, 2 * g, 2 * g_by_u


def _profile(u: Array) -> tuple[Array, Array, Array, Array]:
    potential, mean, kappa = np.empty(u.size), np.empty(u.size), np.empty(u.size)
    slope = np.empty(u.size)
    for i in range(u.size):
        potential[i], mean[i], kappa[i], slope[i] = _halo(u[i])
    return potential, mean, kappa, slope


def _pullback(
    u: Array,
    potential: Array,
    mean: Array,
    kappa: Array,
    slope: Array,
    d_potential: Array,
    d_mean: Array,
    d_kappa: Array,
) -> tuple[Array]:
    return (d_potential * mean / 2 + d_mean * (kappa - mean) / u + d_kappa * slope,)


profile = Kernel(
    _profile, _pullback, inputs="f1", outputs="f1 f1 f1", saved="f1", keep_outputs=True
)


class NFW(Mass):
    """A round NFW halo with `kappa_s` = ρs rs / Σcrit, and a scale radius in arcseconds."""

    def __init__(
        self, kappa_s: Value, scale_radius: Value, *, x: Value = 0.0, y: Value = 0.0
    ) -> None:
        self.kappa_s, self.scale_radius, self.x, self.y = kappa_s, scale_radius, x, y

    def _radial(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        """The potential over rs², the mean convergence inside, and the convergence."""

        def flat(dx: Value, dy: Value) -> tuple[Value, Value, Value]:
            terms = profile((dx * dx + dy * dy + CENTRE) / positive(self.scale_radius) ** 2)
            return tuple(term * self.kappa_s for term in terms)

        return on_points(flat, *offsets(x, y, self.x, self.y))

    def potential(self, x: Value, y: Value) -> Value:
        return self._radial(x, y)[0] * self.scale_radius**2

    def deflection(self, x: Value, y: Value) -> tuple[Value, Value]:
        dx, dy = offsets(x, y, self.x, self.y)
        _, mean, _ = self._radial(x, y)
        return mean * dx, mean * dy

    def hessian(self, x: Value, y: Value) -> tuple[Value, Value, Value]:
        _, mean, kappa = self._radial(x, y)
        return circular(kappa, mean, *offsets(x, y, self.x, self.y))
