"""Compact objects that may be lensed images or may be unrelated galaxies.

In the contest between lenses each can be explained as an unlensed galaxy, at a price. A lens then
gains little by contorting itself to fit a bright neighbour, and still gains from a true image.
"""

from dataclasses import dataclass

import numpy as np

from pymc_lens.imaging.data import Imaging
from pymc_lens.light.sersic import Sersic
from pymc_lens.numerics.arrays import Array
from pymc_lens.pipeline.priors import Prior
from pymc_lens.pipeline.scene import Scene
from pymc_lens.pipeline.start_fit import Draft
from pymc_lens.prepare.background import significance
from pymc_lens.prepare.peaks import local_maxima
from pymc_lens.prepare.region import circle

_SHAPE = ("radius", "n", "e1", "e2", "x", "y")
_ARC = 0.5  #: an object with this much ellipticity around the galaxy is an arc


@dataclass(frozen=True)
class Blob:
    sersic: dict[str, float]
    price: float  #: in chi-squared, of explaining it as a neighbour

    @property
    def distance(self) -> float:
        return float(np.hypot(self.sersic["x"], self.sersic["y"]))


def find_blobs(left: Imaging, noise: Array, forgiving: Array, avoid: Array) -> list[Blob]:
    """Fit the peaks of an image of residuals, and keep those that one Sersic explains."""
    seen = significance(left.image / noise, left.mask, max(left.psf.fwhm / 2, 1.2))
    blobs: list[Blob] = []
    for column, row in local_maxima(seen, (seen > 7) & ~avoid & ~left.mask, 16):
        x, y = left.grid.to_sky(column, row)
        gaps = [np.hypot(b.sersic["x"] - x, b.sersic["y"] - y) / b.sersic["radius"] for b in blobs]
        if min(gaps, default=np.inf) > 1.5 and (blob := _fitted(left, forgiving, x, y)):
            blobs.append(blob)
    return blobs


def blob_light(blobs: list[Blob]) -> Sersic:
    return Sersic(**{name: [blob.sersic[name] for blob in blobs] for name in blobs[0].sersic})


def with_blobs(draft: Draft, blobs: list[Blob], ring: float = 0.0) -> Draft:
    """Let the blobs shine, at a price. Inside a `ring`, where neighbours are rare, it is higher."""
    reach = draft.data.grid.distance_from(0, 0)[~draft.data.mask].max()
    blobs = [blob for blob in blobs if blob.distance < reach + 4 * blob.sersic["radius"]]
    if not blobs:
        return draft
    columns = {name: np.array([b.sersic[name] for b in blobs]) for name in ("amplitude", *_SHAPE)}
    price = [blob.price * (10 if blob.distance < 1.15 * ring else 1) for blob in blobs]
    prior = Prior(np.zeros(len(blobs)), columns.pop("amplitude") / np.sqrt(price))
    fixed = {f"blob_{name}": column for name, column in columns.items()}
    return draft.having({"blob_amplitude": prior}, fixed=fixed)


def _fitted(left: Imaging, noise: Array, x: float, y: float) -> Blob | None:
    fwhm = left.psf.fwhm * left.grid.pixel_scale
    window = circle(left.replace(sigma=noise).recentred(x, y), 4.5 * fwhm, 2, margin=2)
    window, one = window.replace(blur_radius=5), np.ones(1)
    priors = {
        "sky": Prior(0.0, 0.02 * window.sigma.min()),
        "blob_amplitude": Prior(0 * one, 10 * window.image.max() / window.grid.pixel_area),
        "blob_radius": Prior(fwhm * one, 0.4, log=True),
        "blob_n": Prior(1.2 * one, 0.25, log=True),
    }
    priors |= {f"blob_{name}": Prior(0 * one, 0.2) for name in ("e1", "e2")}
    priors |= {f"blob_{name}": Prior(0 * one, 0.1 * fwhm) for name in "xy"}
    fit = Draft(Scene((window,), "epl", {}), {}, (window.sigma,)).having(priors)
    for _ in range(3):  # whatever else is in the window fades from the fit
        fit = fit.optimised("blob", steps=3, fraction=0.01)
        fit = fit.replace(noise=(np.hypot(window.sigma, np.maximum(fit.left(), 0)),))
    sersic = {name: float(fit.values[f"blob_{name}"][0]) for name in ("amplitude", *_SHAPE)}
    stretch = -(complex(sersic["e1"], sersic["e2"]) * np.exp(-2j * np.arctan2(y, x))).real
    moved = np.hypot(sersic["x"], sersic["y"])
    if stretch > _ARC or moved > fwhm or not sersic["amplitude"] > 0:
        return None
    chi_squared = float(np.sum((fit.image("blob") / window.sigma)[~window.mask] ** 2))
    price = 15 + chi_squared * (0.04 + (max(stretch, 0) / _ARC) ** 6)
    return Blob(sersic | {"x": sersic["x"] + x, "y": sersic["y"] + y}, price)
