"""A simulated lens, fitted from its files alone."""

import tempfile
from typing import Any

import xarray as xr

from pymc_lens.pipeline.fit import fit
from pymc_lens.pipeline.result import Result
from pymc_lens.results.summary import LENS, parameters
from pymc_lens.simulate.lenses import mock_rxj1131
from pymc_lens.store.files import PathLike

_PIXEL_SCALE = 0.09  # Coarser than Hubble's, to finish in a few minutes.


def demo(out: PathLike | None = None, seed: int = 0, **options: Any) -> tuple[Result, dict]:
    """Fit a mock of RXJ1131-1231 through all three stages, and return the truth too."""
    mock = mock_rxj1131(seed, pixel_scale=_PIXEL_SCALE)
    out = tempfile.mkdtemp(prefix="pymc-lens-demo-") if out is None else out
    options |= {"quasar": True, "mass": "piep", "z_lens": 0.295, "z_source": 0.658}
    result = fit(mock.data, out=out, seed=seed, **options)
    truth = {name: float(mock.truth[name]) for name in LENS if name in mock.truth}
    # The fit measures positions from the galaxy as it finds it.
    for name, origin in zip("xy", result.summary["choices"]["bands"][0]["galaxy"], strict=True):
        truth[f"centre_{name}"] -= origin
    return result, truth


def recovery(summary: dict[str, Any], truth: dict[str, float]) -> str:
    """The estimates beside the truth, as lines to print."""
    draws = {name: (("chain", "draw"), [[value]]) for name, value in truth.items()}
    true = parameters(xr.DataTree.from_dict({"posterior": xr.Dataset(draws)}))
    lines = [f"{'':16}{'truth':>10}{'estimate':>12}{'sd':>10}{'error / sd':>12}"]
    for name in (name for name in LENS[:8] if name in true and name in summary["parameters"]):
        value, row = true[name]["mean"], summary["parameters"][name]
        error = (row["mean"] - value + 90) % 180 - 90  # Angles have a period; the rest are small.
        lines.append(
            f"{name:16}{value:10.4f}{row['mean']:12.4f}{row['sd']:10.4f}{error / row['sd']:12.1f}"
        )
    return "\n".join(lines)
