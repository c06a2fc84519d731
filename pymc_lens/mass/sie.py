"""The singular isothermal ellipsoid: κ = θ / 2R."""

from pymc_lens.mass.epl import EPL
from pymc_lens.numerics.arrays import Value


class SIE(EPL):
    """The elliptical power law of slope 2. The Einstein radius is in arcseconds."""

    def __init__(
        self,
        einstein_radius: Value,
        *,
        e1: Value = None,
        e2: Value = None,
        q: Value = None,
        angle: Value = None,
        x: Value = 0.0,
        y: Value = 0.0,
    ) -> None:
        super().__init__(einstein_radius, 2.0, e1=e1, e2=e2, q=q, angle=angle, x=x, y=y)
