"""The singular isothermal sphere: ψ = θ r."""

from pymc_lens.mass.sie import SIE
from pymc_lens.numerics.arrays import Value


class SIS(SIE):
    """A round isothermal lens. The Einstein radius is in arcseconds."""

    def __init__(self, einstein_radius: Value, *, x: Value = 0.0, y: Value = 0.0) -> None:
        super().__init__(einstein_radius, x=x, y=y)
