"""The PyMC model of the automatic fit, built from the public pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from pymc_lens.atoms.source import AtomSource
from pymc_lens.imaging.noise import ImageNoise
from pymc_lens.light.base import Light
from pymc_lens.light.pixelated import Pixelated, to_pixels
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.pipeline.scene import Scene, Values, in_band
from pymc_lens.pipeline.source_plan import SourcePlan

_REDUCED = ("e1", "e2", "gamma1", "gamma2")


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that defines a fit's posterior. With no `sources`, the scene's Sersics are the source."""

    scene: Scene
    sources: Sequence[SourcePlan] = ()
    temperature: float = 1.0

    @property
    def atom_names(self) -> list[str]:
        return [in_band("source", band) for band in range(len(self.sources))]

    def model(self) -> Any:
        """A new PyMC model. Its numbers are shared variables, so all lenses reuse compiled code."""
        scene = self.scene
        with pm.Model() as model:
            values = {
                name: pytensor.shared(np.asarray(v, float)) for name, v in scene.fixed.items()
            }
            for name in self._order:
                values[name] = self._variable(name, values)
            for band, data in enumerate(scene.bands):
                light = scene.lensed(values, self._source(values, band), band)
                flux = data.render(light + scene.foreground(values, band))
                noise = scene.noise(values, band)
                ImageNoise(
                    in_band("image", band), flux, data, temperature=self.temperature, **noise
                )
        return model

    def _source(self, values: Values, band: int) -> Light:
        if not self.sources:
            return self.scene.sersic_source(values, band)
        plan, lattice = self.sources[band], self.sources[band].lattice
        atoms = AtomSource(
            self.atom_names[band],
            pixels=lattice.pixels,
            pixel_scale=lattice.pixel_scale,
            centre=lattice.centre,
            widths=lattice.levels,
            one_pixel=lattice.one_pixel,
            count=plan.count,
            flux=plan.flux,
        )
        return atoms.following(self.scene.lens(values), plan.frame)

    def source(self, draw: Values, band: int = 0) -> Light:
        """The unlensed source of one posterior draw."""
        values = self.scene.fixed | dict(draw)
        if not self.sources:
            return self.scene.sersic_source(values, band)
        plan = self.sources[band]
        atoms = plan.lattice.to_table(*plan.lattice.from_table(values[self.atom_names[band]]))
        affine = to_pixels(plan.lattice.grid) @ plan.frame.matrix(self.scene.lens(values))
        return Pixelated(plan.lattice.image(atoms), affine)

    def to_point(self, values: Values) -> dict[str, Array]:
        """Parameter values as PyMC's step methods hold them."""
        point = {name: np.asarray(values[name]) for name in self.atom_names if name in values}
        for name, prior in self.scene.priors.items():
            value = np.asarray(values[name], float)
            if name in self._reduced:
                scale, shift = _reduction(name, values)
                value = (value - shift) / scale
            point[self._point_name(name)] = np.asarray(np.log(value) if prior.log else value)
        return point

    def from_point(self, point: Values) -> dict[str, Array]:
        values = {name: point[name] for name in self.atom_names}
        for name in self._order:
            value = point[self._point_name(name)]
            if name in self._reduced:
                scale, shift = _reduction(name, values)
                value = scale * value + shift
            values[name] = np.exp(value) if self.scene.priors[name].log else value
        return values

    @property
    def _reduced(self) -> tuple[str, ...]:
        return _REDUCED if {"slope", *_REDUCED} <= set(self.scene.priors) else ()

    @property
    def _order(self) -> list[str]:
        """Each parameter after those that its reduction needs."""
        return [name for name in self.scene.priors if name not in self._reduced] + [*self._reduced]

    def _point_name(self, name: str) -> str:
        if name in self._reduced:
            return f"{name}_reduced"
        return f"{name}_log__" if self.scene.priors[name].log else name

    def _variable(self, name: str, values: Values) -> Value:
        prior = self.scene.priors[name]
        arrays = np.broadcast_arrays(
            np.log(prior.centre) if prior.log else prior.centre, prior.width
        )
        centre, width = (pytensor.shared(np.array(array, float)) for array in arrays)
        if name in self._reduced:
            scale, shift = _reduction(name, values)
            reduced = pm.Normal(
                self._point_name(name), (centre - shift) / scale, width / abs(scale)
            )
            return pm.Deterministic(name, scale * reduced + shift)
        dims = f"{name}_index" if centre.ndim else None
        if dims:
            pm.modelcontext(None).add_coord(dims, np.arange(arrays[0].size))
        return (pm.LogNormal if prior.log else pm.Normal)(name, centre, width, dims=dims)


def _reduction(name: str, values: Values) -> tuple[Value, Value]:
    """The scale and shift from a reduced ellipticity or shear to the true one.

    A change of slope acts like a mass sheet, which the images cannot see. To first order in the
    ellipticity, the reduced values stay the same along that curved valley, so they sample well.
    """
    t = values["slope"] - 1
    scale = (4 - t) / (3 * (2 - t))
    return (scale, 0.0) if name.startswith("e") else (t, values[f"e{name[-1]}"] / scale * 2 / 3)
