"""A recipe as a tree that netCDF can hold, and back without loss."""

import json
from dataclasses import asdict

import numpy as np
import xarray as xr

from pymc_lens.atoms.frame import SourceFrame
from pymc_lens.atoms.lattice import Lattice
from pymc_lens.pipeline.recipe import Recipe
from pymc_lens.pipeline.source_plan import SourcePlan
from pymc_lens.pipeline.start_store import scene_from_tree, scene_to_tree

_FRAME = {"anchors": ("axis", "anchor"), "traced": ("place",), "gain": ("term", "place")}
_ARRAYS = {"aperture": ("circle",), "faint": ("width",), "where": ("y", "x")}
_NUMBERS = ("count", "bright", "capacity")


def recipe_to_tree(recipe: Recipe) -> xr.DataTree:
    tree = scene_to_tree(recipe.scene)
    tree.attrs["recipe"] = json.dumps({"atoms": recipe.atoms, "temperature": recipe.temperature})
    for band, plan in enumerate(recipe.plans):
        arrays = {name: (dims, getattr(plan.frame, name)) for name, dims in _FRAME.items()}
        arrays |= {name: (dims, getattr(plan, name)) for name, dims in _ARRAYS.items()}
        rest = {name: getattr(plan, name) for name in _NUMBERS} | {"lattice": asdict(plan.lattice)}
        tree[f"source{band + 1}"] = xr.Dataset(arrays, attrs={"plan": json.dumps(rest)})
    return tree


def recipe_from_tree(tree: xr.DataTree) -> Recipe:
    scene, plans = scene_from_tree(tree), []
    for band in range(len(scene.bands)):
        group = tree.children[f"source{band + 1}"]
        rest = json.loads(group.attrs["plan"]) | {name: np.asarray(group[name]) for name in _ARRAYS}
        rest["lattice"] = Lattice(**rest["lattice"] | {"centre": tuple(rest["lattice"]["centre"])})
        frame = SourceFrame(**{name: np.asarray(group[name]) for name in _FRAME})
        plans.append(SourcePlan(frame=frame, **rest))
    return Recipe(scene, plans, **json.loads(tree.attrs["recipe"]))
