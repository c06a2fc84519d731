"""Whether a finished fit is one to trust."""

from typing import Any

import numpy as np
import xarray as xr

from pymc_lens.pipeline.draws import watched
from pymc_lens.pipeline.start import Start
from pymc_lens.results.convergence import verdict
from pymc_lens.results.maps import BandMaps, FitMaps

_POOR = 1.5  #: of the residuals' rms on the arcs, in units of the noise
_QUASAR = 0.4  #: arcseconds around each image, where the PSF's errors rule


def assess(trace: xr.DataTree, maps: FitMaps, start: Start) -> dict[str, Any]:
    """The verdict, as it heads `summary.json`."""
    convergence = verdict(trace, watched(trace))
    scatter = [_scatter(band, maps) for band in maps.bands]
    problems = list(start.problems)
    for band, rms in zip(maps.bands, scatter, strict=True):
        if rms["on_arcs"] > _POOR * max(rms["off_arcs"], 1.0):
            problems.append(
                f"The fit to {band.data.name} is poor: residuals on the arcs are "
                f"{rms['on_arcs']:.1f} times the noise."
            )
    problems += convergence.reasons
    white = [band.residuals if band.whitened is None else band.whitened for band in maps.bands]
    return {
        "status": 3 if problems else 0,
        "converged": convergence.converged,
        "problems": problems,
        "warnings": problems,
        "reduced_chi2": float(np.nanmean(np.concatenate([w.ravel() for w in white]) ** 2)),
        "residual_rms": scatter,
        "draws": trace["posterior"].sizes["draw"],
    }


def _scatter(band: BandMaps, maps: FitMaps) -> dict[str, float]:
    """The rms standardised residual, away from quasars, where the arcs pass 3σ and elsewhere."""
    data = band.data
    used = ~data.mask
    for x, y in maps.quasars:
        used &= data.grid.distance_from(x, y) > _QUASAR
    noise = np.median(np.abs(data.image - band.model)[~data.mask]) * 1.4826
    arcs = band.components["source"] > min(3 * noise, band.components["source"].max() / 2)
    regions = {"on_arcs": used & arcs, "off_arcs": used & ~arcs}
    return {
        name: float(np.sqrt(np.sum(band.residuals[pixels] ** 2) / max(pixels.sum(), 1)))
        for name, pixels in regions.items()
    }
