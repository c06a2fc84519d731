"""A lens as lenstronomy's list of profile names and list of keywords, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass, MassSum
from pymc_lens.mass.epl import EPL
from pymc_lens.mass.multipole import Multipole
from pymc_lens.mass.nfw import NFW
from pymc_lens.mass.piep import PIEP
from pymc_lens.mass.point import PointMass
from pymc_lens.mass.shear import Shear
from pymc_lens.mass.sheet import Sheet
from pymc_lens.mass.sie import SIE
from pymc_lens.mass.sis import SIS
from pymc_lens.numerics.at_once import is_built_in

#: The deflection of an NFW halo at its scale radius, over κs rs.
_NFW_DEFLECTION = 4 * (1 + np.log(0.5))


def to_lenstronomy(lens: Mass) -> tuple[list[str], list[dict[str, float]]]:
    """`lens_model_list` and `kwargs_lens` for a lens whose parameters are numbers."""
    require_numbers(lens)
    profiles = [_describe(part) for part in lens.parts]
    return [name for name, _ in profiles], [
        {key: value if key == "m" else float(value) for key, value in keywords.items()}
        for _, keywords in profiles
    ]


def from_lenstronomy(names: Sequence[str], keywords: Sequence[Mapping[str, float]]) -> Mass:
    """The lens of lenstronomy's `lens_model_list` and `kwargs_lens`."""
    if not names or len(names) != len(keywords):
        raise InputError(
            f"{len(names)} lenstronomy profiles came with {len(keywords)} dictionaries"
        )
    parts = []
    for name, given in zip(names, keywords, strict=True):
        left = dict(given)
        try:
            parts.append(_build(name, left))
        except KeyError as error:
            raise InputError(f"lenstronomy's {name} lacks the keyword {error}") from error
        if any(left.values()):
            raise InputError(f"lenstronomy's {name} cannot be converted with {left}")
    return MassSum(parts)


def require_numbers(lens: Mass) -> None:
    if lens.symbolic:
        raise InputError("only a lens whose parameters are numbers can be exported")


def _describe(part: Mass) -> tuple[str, dict]:
    match part if is_built_in(type(part)) else None:
        case Shear() as shear:
            return "SHEAR", {"gamma1": shear.gamma1, "gamma2": shear.gamma2}
        case Sheet() as sheet:
            return "CONVERGENCE", {"kappa": sheet.kappa}
        case SIS() | PointMass() as lens:
            name = "SIS" if isinstance(lens, SIS) else "POINT_MASS"
            return name, {"theta_E": lens.einstein_radius, "center_x": lens.x, "center_y": lens.y}
        case EPL() | PIEP() as oval:
            # lenstronomy's own SIE has a small core, so ours goes out as a power law.
            name, slope = ("EPL", oval.slope) if isinstance(oval, EPL) else ("SPEP", 2)
            shape = {"e1": oval.e1, "e2": oval.e2, "center_x": oval.x, "center_y": oval.y}
            return name, {"theta_E": oval.einstein_radius, "gamma": slope, **shape}
        case NFW() as halo:
            bend = _NFW_DEFLECTION * halo.kappa_s * halo.scale_radius
            centre = {"center_x": halo.x, "center_y": halo.y}
            return "NFW", {"Rs": halo.scale_radius, "alpha_Rs": bend, **centre}
        case Multipole() as wave:
            strength, phase = np.hypot(wave.cosine, wave.sine), np.arctan2(wave.sine, wave.cosine)
            centre = {"center_x": wave.x, "center_y": wave.y}
            return "MULTIPOLE", {"m": wave.m, "a_m": strength, "phi_m": phase / wave.m, **centre}
    raise InputError(f"lenstronomy has no counterpart of {type(part).__name__}")


def _build(name: str, keywords: dict) -> Mass:
    """Removes the keywords that it uses."""
    take = keywords.pop

    def centre() -> dict:
        return {"x": take("center_x", 0.0), "y": take("center_y", 0.0)}

    match name:
        case "SHEAR":
            return Shear(take("gamma1"), take("gamma2"))
        case "SHEAR_GAMMA_PSI":
            return Shear(gamma=take("gamma_ext"), angle=take("psi_ext"))
        case "CONVERGENCE":
            return Sheet(take("kappa"))
        case "SIS" | "POINT_MASS":
            return (SIS if name == "SIS" else PointMass)(take("theta_E"), **centre())
        case "SIE" | "EPL" | "EPL_NUMBA" | "PEMD":
            radius, slope = take("theta_E"), 2 if name == "SIE" else take("gamma")
            shape = {"e1": take("e1"), "e2": take("e2"), **centre()}
            return SIE(radius, **shape) if slope == 2 else EPL(radius, slope, **shape)
        case "SPEP":
            if take("gamma") != 2:
                raise InputError("lenstronomy's SPEP can be converted only with gamma = 2")
            return PIEP(take("theta_E"), e1=take("e1"), e2=take("e2"), **centre())
        case "NFW":
            radius = take("Rs")
            return NFW(take("alpha_Rs") / (_NFW_DEFLECTION * radius), radius, **centre())
        case "MULTIPOLE":
            m = take("m")
            wave = take("a_m") * np.exp(1j * m * take("phi_m"))
            return Multipole(m, wave.real, wave.imag, **centre())
    raise InputError(f"pymc_lens has no counterpart of lenstronomy's {name}")
