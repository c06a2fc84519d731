"""The options of a fit, checked before any long work."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from pymc_lens.errors import InputError

type Point = tuple[float, float]

CHOICES = {
    "mass": ("epl", "sie", "piep"),
    "source": ("atoms", "sersic"),
    "lens_light": ("gaussians", "sersic"),
    "atoms": ("widths", "pixel"),
    "noise": ("correlated", "independent"),
}
_POSITIVE = ("radius", "temperature", "source_scale", "z_lens", "z_source", "ess")
_COUNTS = {
    "seed": (0, 2**63),
    "sersics": (1, 20),
    "supersampling": (1, 8),
    "source_pixels": (8, 400),
    "max_draws": (20, 100_000),
}


@dataclass(frozen=True)
class Options:
    """What to fit, and for how long. Where a field is None, the fit chooses from the data.

    Positions are (x, y) in arcseconds: `centre` from the middle of the frame, and the others
    from the lens galaxy.
    """

    mass: str = "epl"
    source: str = "atoms"
    lens_light: str = "gaussians"
    quasar: bool = False
    satellites: tuple[Point, ...] = ()
    centre: Point | None = None  #: of the lens galaxy
    quasar_images: tuple[Point, ...] = ()  #: rough positions, in place of the search for them
    radius: float | None = None  #: of the fitted region
    auto_mask: bool = True  #: mask neighbours, and saturated and dead pixels
    tie_quasar: bool | None = None  #: the images must share a source; None: unless mass is "piep"
    refine_psf: bool = True  #: correct the PSF from the quasar images
    noise: str = "correlated"
    dust: bool = False
    sersics: int = 6  #: the most components of the Sersic source
    supersampling: int | None = None
    atoms: str = "widths"
    source_pixels: int | None = None
    source_scale: float | None = None
    fixed_lens: bool = False
    temperature: float = 1.0
    z_lens: float | None = None
    z_source: float | None = None
    seed: int = 0
    ess: float = 400.0  #: stop at this bulk ESS; below 400 a fit never counts as converged
    max_draws: int = 1000  #: the budget, in draws a chain

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            self._require(name, getattr(self, name) in allowed, f"one of {', '.join(allowed)}")
        for name in _POSITIVE:
            value = getattr(self, name)
            good = value is None or (isinstance(value, Real) and 0 < float(value) < math.inf)
            self._require(name, good, "a positive number")
        for name, (low, high) in _COUNTS.items():
            value = getattr(self, name)
            good = value is None or (isinstance(value, Integral) and low <= int(value) <= high)
            self._require(name, good, f"a whole number from {low} to {high}")
        for name in ("satellites", "quasar_images"):
            object.__setattr__(self, name, tuple(_point(name, p) for p in getattr(self, name)))
        if self.centre is not None:
            object.__setattr__(self, "centre", _point("centre", self.centre))
        if self.atoms == "pixel" and self.supersampling is None:
            # With fewer rays, one-pixel atoms hide between them.
            object.__setattr__(self, "supersampling", 3)
        if self.quasar_images:
            object.__setattr__(self, "quasar", True)
        if (self.z_lens is None) != (self.z_source is None):
            raise InputError("z_lens and z_source go together: give both or neither")
        if self.z_lens is not None and self.z_source is not None:
            self._require("z_source", self.z_source > self.z_lens, "greater than z_lens")

    def _require(self, name: str, good: bool, expected: str) -> None:
        if not good:
            raise InputError(f"{name} must be {expected}, not {getattr(self, name)!r}")


def _point(name: str, pair: Point) -> Point:
    try:
        x, y = map(float, pair)
    except (TypeError, ValueError):
        x = y = math.nan
    if not math.isfinite(x + y):
        raise InputError(f"{name} takes positions of two numbers, x and y, not {pair!r}")
    return x, y
