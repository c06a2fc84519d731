"""The likelihood of measured image positions, with the source's position integrated out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Value
from pymc_lens.quasar.ops import ExtraImages
from pymc_lens.quasar.optics import LensGraph
from pymc_lens.quasar.positions import Positions
from pymc_lens.quasar.source_fit import fit_source, log_likelihood


def position_likelihood(
    name: str,
    lens: Mass,
    positions: Positions,
    *,
    kind: str = "image",
    source_area: float | None = None,
    extra_images: float | None = 0.1,
) -> Value:
    """Add the positions to the model in context, as a potential.

    Parameters
    ----------
    kind
        "image" compares positions in the image plane. "spread" is Brewer and Lewis's posterior,
        which is that times the product of the magnifications, and gives no evidence.
    source_area
        The square arcseconds on which the source's prior is uniform. It scales the evidence
        alone. By default, a disc with the image separation for its diameter.
    extra_images
        Reject a lens that predicts another image brighter than this fraction of the faintest
        one seen. None accepts any.
    """
    if kind not in ("image", "spread"):
        raise InputError(f"the likelihood is 'image' or 'spread', not {kind!r}")
    area = np.pi * positions.separation**2 / 4 if source_area is None else source_area
    if not 0 < area < np.inf:
        raise InputError(f"source_area must be positive, not {area}")
    fit = fit_source(lens, positions)
    logp = log_likelihood(fit, positions, area)
    if kind == "spread":
        logp += np.log(abs(fit.magnification)).sum()
    potential = pm.Potential(name, pt.switch(pt.isnan(logp), -np.inf, logp))
    # Comparisons of models read these. The order and names of the images are no part of the data.
    rows = sorted(np.column_stack([positions.x, positions.y, positions.sigma]).tolist())
    potential.tag.data, potential.tag.normalised = rows, kind == "image"
    if extra_images is not None:
        graph = LensGraph(lens)
        veto = ExtraImages(graph, positions, extra_images)(*graph.parameters)
        pm.Potential(f"{name}_extra_images", veto)
    return potential
