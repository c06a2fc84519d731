"""A result folder, opened."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pymc_lens.errors import InputError
from pymc_lens.store.files import PathLike, read_json

if TYPE_CHECKING:
    from xarray import DataTree

    from pymc_lens.light.base import Light
    from pymc_lens.mass.base import Mass
    from pymc_lens.pipeline.recipe import Recipe
    from pymc_lens.quasar.positions import Positions


@dataclass(frozen=True, eq=False)
class Result:
    """What `fit` and `load` return. Its files are read, and PyMC imported, only when needed."""

    path: Path
    summary: dict[str, Any]

    @property
    def status(self) -> int:
        """0 for a fit to trust, and 3 for one that failed its checks."""
        return self.summary["status"]

    @cached_property
    def trace(self) -> "DataTree":
        from pymc_lens.store.trace import load_trace

        return load_trace(self.path / "posterior.nc")

    @cached_property
    def recipe(self) -> "Recipe":
        """The images as fitted, with the priors and the source grids."""
        from pymc_lens.pipeline.recipe_store import recipe_from_tree

        if "recipe" not in self.trace:
            raise InputError(f"{self.path}: is not the fit of an image")
        return recipe_from_tree(self.trace.children["recipe"])

    @property
    def positions(self) -> "Positions | None":
        """The quasar's images, if there are any."""
        from pymc_lens.quasar.positions import Positions

        found = self.summary.get("quasar_images")
        return Positions(**found) if found else None

    def model(self, **priors: Any) -> Any:
        """The fit's PyMC model, to add to and sample further. Its attribute `lens` is the lens.

        A keyword replaces a parameter by a number, or by a function that makes its variable from
        its name: `slope=lambda name: pm.Normal(name, 2.08, 0.03)`.
        """
        return self.recipe.model(**priors)

    def sample(self, model: Any = None, **options: Any) -> "DataTree":
        """`pm.sample` on the fit's model or an edited one, from where its chains ended."""
        from pymc_lens.pipeline.resample import sample_from

        return sample_from(self.trace, model or self.model(), **options)

    def values(self, chain: int = 0, draw: int = -1) -> dict[str, Any]:
        """Every parameter at one draw."""
        from pymc_lens.pipeline.draws import each_draw

        posterior = self.trace["posterior"].to_dataset().isel(chain=[chain], draw=[draw])
        return next(each_draw(self.recipe, posterior))

    def lens(self, chain: int = 0, draw: int = -1) -> "Mass":
        return self.recipe.scene.lens(self.values(chain, draw))

    def lenses(self, each: int = 250) -> Iterator["Mass"]:
        """The lenses of up to `each` draws a chain."""
        from pymc_lens.numerics.thinning import thinned
        from pymc_lens.pipeline.draws import each_draw

        return map(self.recipe.scene.lens, each_draw(self.recipe, thinned(self.trace, each)))

    def source(self, chain: int = 0, draw: int = -1, band: int = 0) -> "Light":
        """The unlensed source at one draw: `brightness(x, y)` evaluates it."""
        return self.recipe.source(self.values(chain, draw), band)


def load(folder: PathLike) -> Result:
    """Open the folder of a finished fit."""
    return Result(Path(folder), read_json(Path(folder, "summary.json")))
