"""H0 from the image of a simulated lensed quasar and its time delays.

python examples/hubble_constant.py OUT
"""

import sys

import numpy as np
from astropy.cosmology import FlatLambdaCDM

import pymc_lens as pl

if __name__ == "__main__":
    distances = pl.Distances(0.5, 2.0, FlatLambdaCDM(H0=70, Om0=0.3))
    lens = {"einstein_radius": 1.2, "e1": 0.1, "e2": -0.05}
    shape = {"size": 56, "source_position": (0.04, 0.03), "signal_to_noise": 400, "neighbours": 0}
    mock = pl.mock_lens(1, lens=lens, quasar=True, **shape)

    # What a monitoring campaign would report: images by rough position, and delays in days.
    images = pl.solve(mock.lens, 0.04, 0.03)
    true = pl.Positions(images.x[:4], images.y[:4], sigma=0.003)
    rough = dict(zip(true.names, np.round([true.x, true.y], 1).T, strict=True))
    pairs = ["BA", "CA", "DA"]
    days = pl.Quasar.best_fit(mock.lens, true).delays(pairs, distances.time_delay)
    delays = dict(zip(pairs, np.random.default_rng(0).normal(days, 0.5), strict=True))

    fit = pl.fit(mock.data, out=sys.argv[1], quasar=True, ess=100)
    result = pl.infer_hubble(
        fit.lenses(), fit.positions.labelled(rough), delays, distances, sigma=0.5
    )
    hubble = result.posterior["H0"]
    print(f"H0 = {float(hubble.mean()):.1f} ± {float(hubble.std()):.1f} km/s/Mpc; the truth is 70")
