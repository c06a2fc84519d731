"""Is a lens isothermal? The Bayes factor of a power law over an SIE, with a free-form source.

python examples/compare_models.py OUT
"""

import sys
from pathlib import Path

import pymc_lens as pl

if __name__ == "__main__":
    mock = pl.mock_lens(3, lens={"slope": 2.25}, size=48, signal_to_noise=250, neighbours=0)
    fits = {
        mass: pl.fit(mock.data, out=Path(sys.argv[1], mass), mass=mass, ess=100)
        for mass in ("sie", "epl")
    }
    print(pl.compare(fits)[["log_bayes_factor", "log_bayes_factor_sd", "probability"]])
