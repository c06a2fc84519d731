"""From blocks of draws to an ArviZ trace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pymc_lens.atoms.lattice import PROPERTIES
from pymc_lens.numerics.arrays import Array
from pymc_lens.pipeline.recipe import Recipe
from pymc_lens.pipeline.scene import in_band
from pymc_lens.results.summary import LENS, with_derived

#: What is watched of a source, whose own parameters can swap labels.
SOURCE_SUMMARIES = ("aperture_flux", "aperture_x", "aperture_y", "aperture_radius")


def source_summaries(recipe: Recipe, points: Mapping[str, Array]) -> dict[str, Array]:
    """The flux, centroid and rms radius of each draw's sources, within their apertures.

    Far wings trade with the sky, so sums over the whole grid would say little of the source.
    """
    draws = recipe.variables.from_point(points) | {name: points[name] for name in recipe.atom_names}
    summaries: dict[str, Array] = {}
    for band, plan in enumerate(recipe.plans):
        inside = plan.lattice.grid.distance_from(*plan.aperture[:2]) <= plan.aperture[2]
        x, y = (axis[inside] for axis in plan.lattice.grid.coordinates())
        rows = []
        for values in zip(*draws.values(), strict=True):
            source = recipe.source(recipe.scene.fixed | dict(zip(draws, values, strict=True)), band)
            flux = source.brightness(x, y) * plan.lattice.grid.pixel_area
            share = flux / (flux.sum() or 1.0)
            cx, cy = share @ x, share @ y
            spread = share @ ((x - cx) ** 2 + (y - cy) ** 2)
            rows.append((flux.sum(), cx, cy, np.sqrt(abs(spread))))
        names = (in_band(name, band) for name in SOURCE_SUMMARIES)
        summaries |= dict(zip(names, np.transpose(rows), strict=True))
    return summaries


@dataclass(frozen=True, eq=False)
class Draws:
    recipe: Recipe
    chains: Sequence[Sequence[dict]]

    def _join(self, part: str) -> dict[str, Array]:
        return {
            name: np.array([np.concatenate([b[part][name] for b in c]) for c in self.chains])
            for name in self.chains[0][0][part]
            if name not in self.recipe.atom_names
        }

    def _tables(self) -> Iterator[tuple[str, Array]]:
        """Blocks hold only the rows that they use. The trace leaves room for sampling further."""
        blocks = [block["draws"] for chain in self.chains for block in chain]
        most = max(block[name].shape[1] for block in blocks for name in self.recipe.atom_names)
        plan = self.recipe.plans[0]
        rows = 100 * int(max(1.5 * most, 2 * plan.count * plan.lattice.levels) // 100 + 2)
        for name in self.recipe.atom_names:
            table = np.zeros((len(blocks), len(blocks[0][name]), rows, 4), np.float32)
            for padded, block in zip(table, blocks, strict=True):
                padded[:, : block[name].shape[1]] = block[name]
            yield name, table.reshape(len(self.chains), -1, rows, 4)

    def trace(self, atoms: bool) -> xr.DataTree:
        """Without `atoms` it leaves out their tables, which are large."""
        values = self.recipe.variables.from_point(self._join("draws"))
        posterior = _dataset(values | self._join("source"))
        for name, table in self._tables() if atoms and self.recipe.atoms else ():
            posterior[name] = (("chain", "draw", f"{name}_atom", "atom_property"), table)
            posterior.coords[f"{name}_atom"] = np.arange(table.shape[2])
            posterior.coords["atom_property"] = list(PROPERTIES)
        groups = {"posterior": posterior, "sample_stats": _dataset(self._join("stats"))}
        return with_derived(xr.DataTree.from_dict(groups))


def _dataset(arrays: Mapping[str, Array]) -> xr.Dataset:
    dataset = xr.Dataset(
        {name: (("chain", "draw", f"{name}_index")[: a.ndim], a) for name, a in arrays.items()}
    )
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def each_draw(recipe: Recipe, posterior: xr.Dataset) -> Iterator[dict[str, Array]]:
    """The values of all parameters, fixed ones too, chain by chain."""
    arrays = {
        name: posterior[name].to_numpy() for name in [*recipe.scene.priors, *recipe.atom_names]
    }
    for index in np.ndindex(posterior.sizes["chain"], posterior.sizes["draw"]):
        yield recipe.scene.fixed | {
            name: array[index].astype(float) for name, array in arrays.items()
        }


def watched(trace: xr.DataTree) -> list[str]:
    """The variables that decide convergence: the lens, and summaries of the source."""
    kinds = (*LENS, "satellite_einstein_radius", *SOURCE_SUMMARIES)
    return [str(n) for n in trace["posterior"].data_vars if str(n).partition("_band")[0] in kinds]
