"""What the figures and the FITS files of a fit are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from astropy import units

from pymc_lens.imaging.data import Imaging
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.grid import Array, Grid
from pymc_lens.results.curves import Curve, critical_curves

type Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class SourceMaps:
    """The posterior of the source's brightness, in image units per square arcsecond."""

    grid: Grid
    mean: Array
    sd: Array
    detection: Array  #: the probability that the brightness exceeds `threshold`
    threshold: float


@dataclass(frozen=True, eq=False)
class BandMaps:
    """One image and its model."""

    data: Imaging  #: as fitted, with its mask and supersampling
    model: Array
    residuals: Array  #: data minus model, over the noise
    #: Blurred images that add up to the model. The one named "source" is the lensed source.
    components: Mapping[str, Array] = field(default_factory=dict)
    source: SourceMaps | None = None
    whitened: Array | None = None  #: the residuals with the noise's correlation taken out

    @property
    def source_unit(self) -> tuple[float, str]:
        """The factor that puts the source's maps in a unit of surface brightness, and that unit."""
        name = self.data.unit
        unit = units.Unit(name, parse_strict="silent")
        if isinstance(unit, units.UnrecognizedUnit):
            return 1.0, f"({name}) / arcsec2"
        if units.rad in unit.decompose().bases:  # such as MJy/sr, which needs no further area
            return self.data.grid.pixel_area, name
        return 1.0, str(unit / units.arcsec**2)


@dataclass(frozen=True, eq=False)
class FitMaps:
    """A fit at one typical draw. Positions are (x, y) in arcseconds, in the frame of the grids."""

    lens: Mass  #: with numbers for parameters
    bands: Sequence[BandMaps] = ()  #: none for a fit of positions alone
    quasars: Sequence[Point] = ()  #: the observed images
    labels: Sequence[str] = ()  #: their names
    nucleus: Point | None = None  #: the quasar in the source plane
    galaxy: Point = (0.0, 0.0)
    satellites: Sequence[Point] = ()

    @cached_property
    def curves(self) -> list[Curve]:
        return critical_curves(self.lens)
