"""The one source that best explains measured image positions, for a given lens.

Image i traces back to βᵢ, where the lens has the Jacobian Aᵢ. A source at β then puts it
rᵢ = Aᵢ⁻¹ (βᵢ − β) from where it was measured, which is linear in β.
"""

from typing import NamedTuple

import numpy as np

from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Value, namespace
from pymc_lens.quasar.optics import Optics
from pymc_lens.quasar.positions import Positions


class SourceFit(NamedTuple):
    x: Value
    y: Value
    residuals: Value  #: r / σ, along x for every image and then along y
    magnification: Value
    #: χ² grows by (a δx + a b δy)² + (c δy)² as the source moves; these are a, b and c.
    triangle: tuple[Value, Value, Value]

    @property
    def chi2(self) -> Value:
        return (self.residuals**2).sum()


def fit_source(
    lens: Mass | Optics, positions: Positions, offset: tuple[Value, Value] | None = None
) -> SourceFit:
    """The best source, or the one at `offset` from it in units of its own errors."""
    traced_x, traced_y = lens.trace(positions.x, positions.y)
    xx, xy, yy = lens.hessian(positions.x, positions.y)
    join = namespace(traced_x, xx).concatenate
    magnification = 1 / ((1 - xx) * (1 - yy) - xy**2)
    weight = magnification / positions.sigma
    p, q, r = weight * (1 - yy), weight * xy, weight * (1 - xx)
    along_x, along_y = join([p, q]), join([q, r])
    target = join([p * traced_x + q * traced_y, q * traced_x + r * traced_y])

    # QR by Gram-Schmidt: the normal equations lose every digit near a critical curve.
    a2 = (along_x**2).sum()
    b, shift = (along_x * along_y).sum() / a2, (along_x * target).sum() / a2
    across, target = along_y - b * along_x, target - shift * along_x
    c2 = (across**2).sum()
    y, a, c = (across * target).sum() / c2, np.sqrt(a2), np.sqrt(c2)
    if offset is not None:
        shift, target, y = (
            shift + offset[0] / a,
            target - offset[0] / a * along_x,
            y + offset[1] / c,
        )
    return SourceFit(shift - b * y, y, target - y * across, magnification, (a, b, c))


def log_likelihood(fit: SourceFit, positions: Positions, area: float) -> Value:
    """∏ N(rᵢ; 0, σᵢ²), averaged over a source that is uniform on `area` square arcseconds."""
    constant = np.log(2 * np.pi / area) - np.log(2 * np.pi * positions.sigma**2).sum()
    a, _, c = fit.triangle
    return constant - fit.chi2 / 2 - np.log(a * c)
