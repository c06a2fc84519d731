"""Distances to a lens and its source."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

from astropy import constants, units
from astropy.cosmology import FLRW, FlatLambdaCDM, Planck18

from pymc_lens.errors import InputError

#: The cosmology of Brewer and Lewis's analysis of RXJ1131-1231.
PAPER_COSMOLOGY = FlatLambdaCDM(H0=71, Om0=0.27, name="Flat LCDM, H0 = 71, Om = 0.27")

ARCSEC = math.radians(1 / 3600)
_DAYS_PER_MPC = float((units.Mpc / constants.c).to_value("day"))
_SOLAR_MASSES_PER_MPC = float((constants.c**2 / constants.G).to_value("solMass / Mpc"))


@dataclass(frozen=True, eq=False)
class Distances:
    """The geometry of one lens system in any astropy cosmology. Distances are in Mpc."""

    z_lens: float
    z_source: float
    cosmology: FLRW = field(default_factory=lambda: Planck18)

    def __post_init__(self) -> None:
        for name, z in (("z_lens", self.z_lens), ("z_source", self.z_source)):
            if not (isinstance(z, Real) and 0 < float(z) < math.inf):
                raise InputError(f"{name} must be a positive number, not {z!r}")
        if self.z_source <= self.z_lens:
            raise InputError(f"z_source ({self.z_source}) must exceed z_lens ({self.z_lens})")
        if not isinstance(self.cosmology, FLRW):
            raise InputError(f"cosmology must be an astropy cosmology, not {self.cosmology!r}")

    @cached_property
    def lens(self) -> float:
        """The angular diameter distance to the lens."""
        return float(self.cosmology.angular_diameter_distance(self.z_lens).to_value("Mpc"))

    @cached_property
    def source(self) -> float:
        """The angular diameter distance to the source."""
        return float(self.cosmology.angular_diameter_distance(self.z_source).to_value("Mpc"))

    @cached_property
    def between(self) -> float:
        """The angular diameter distance from the lens to the source."""
        distance = self.cosmology.angular_diameter_distance(self.z_lens, self.z_source)
        return float(distance.to_value("Mpc"))

    @property
    def lens_luminosity(self) -> float:
        """The luminosity distance to the lens."""
        return self.lens * (1 + self.z_lens) ** 2

    @property
    def time_delay(self) -> float:
        """The time-delay distance, (1 + z_lens) D_l D_s / D_ls."""
        return (1 + self.z_lens) * self.lens * self.source / self.between

    @property
    def days_per_arcsec2(self) -> float:
        """The delay for a difference of one square arcsecond in Fermat potential."""
        return delay_in_days(self.time_delay)

    @property
    def critical_density(self) -> float:
        """The surface density of unit convergence, in solar masses per square arcsecond."""
        effective = self.lens * self.source / self.between
        return _SOLAR_MASSES_PER_MPC / (4 * math.pi) * effective * ARCSEC**2

    @property
    def kpc_per_arcsec_lens(self) -> float:
        return 1000 * self.lens * ARCSEC

    @property
    def kpc_per_arcsec_source(self) -> float:
        return 1000 * self.source * ARCSEC


def delay_in_days(time_delay_distance: Any) -> Any:
    """Days per square arcsecond of Fermat potential, for a number or an expression in Mpc."""
    return time_delay_distance * (_DAYS_PER_MPC * ARCSEC**2)
