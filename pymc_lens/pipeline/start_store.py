"""Scenes and starts as trees that netCDF can hold, and back without loss."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from xarray import Dataset, DataTree

from pymc_lens.imaging.data import Imaging
from pymc_lens.numerics.arrays import Array
from pymc_lens.pipeline.priors import Prior
from pymc_lens.pipeline.scene import Scene
from pymc_lens.pipeline.start import Start
from pymc_lens.quasar.positions import Positions


def scene_to_tree(scene: Scene) -> DataTree:
    # A file need not keep the order of its variables, and the covariance depends on it.
    logs = {name: bool(prior.log) for name, prior in scene.priors.items()}
    layout = {"mass": scene.mass, "bands": len(scene.bands), "log_normal": logs}
    groups = {f"band{k + 1}": data.to_dataset() for k, data in enumerate(scene.bands)}
    groups["prior_centre"] = _pack({name: prior.centre for name, prior in scene.priors.items()})
    groups["prior_width"] = _pack({name: prior.width for name, prior in scene.priors.items()})
    groups |= {"fixed": _pack(scene.fixed), "/": Dataset(attrs={"scene": json.dumps(layout)})}
    return DataTree.from_dict(groups)


def scene_from_tree(tree: DataTree) -> Scene:
    layout = json.loads(tree.attrs["scene"])
    centre, width = _unpack(tree["prior_centre"]), _unpack(tree["prior_width"])
    priors = {
        name: Prior(centre[name], width[name], log) for name, log in layout["log_normal"].items()
    }
    datasets = (tree.children[f"band{k + 1}"].to_dataset(False) for k in range(layout["bands"]))
    bands = tuple(map(Imaging.from_dataset, datasets))
    return Scene(bands, layout["mass"], priors, _unpack(tree["fixed"]))


def start_to_tree(start: Start) -> DataTree:
    """The scene's tree with more in it, so `scene_from_tree` reads this too."""
    tree = scene_to_tree(start.scene)
    tree["best_fit"] = _pack(start.values)
    tree["curvature"] = _pack({"covariance": start.covariance})
    images = None
    if (found := start.positions) is not None:
        images = [found.x.tolist(), found.y.tolist(), found.sigma.tolist(), found.names]
    notes = {"positions": images, "problems": start.problems, "choices": start.choices}
    tree.attrs["start"] = json.dumps(notes)
    return tree


def start_from_tree(tree: DataTree) -> Start:
    scene, notes = scene_from_tree(tree), json.loads(tree.attrs["start"])
    best, covariance = _unpack(tree["best_fit"]), _unpack(tree["curvature"])["covariance"]
    positions = Positions(*notes["positions"]) if notes["positions"] else None
    values = {name: best[name] for name in scene.priors}
    return Start(scene, values, covariance, positions, notes["problems"], notes["choices"])


def _pack(arrays: Mapping[str, Array | float]) -> Dataset:
    return Dataset(
        {n: ([f"{n}_{axis}" for axis in range(np.ndim(v))], v) for n, v in arrays.items()}
    )


def _unpack(group: Any) -> dict[str, Array]:
    return {name: variable.values for name, variable in group.data_vars.items()}
