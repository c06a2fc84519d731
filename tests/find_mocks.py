"""Run the automatic start on broadly drawn mock lenses, and count how many it gets right.

    python tests/find_mocks.py --seed 5000 --count 50

The exit status is 0 if at least 96% are right and every wrong one comes with a problem.
"""

import argparse
import sys
import time

from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.start import NoLens, find_start
from pymc_lens.simulate.lenses import mock_lens

TOLERANCES = {"e1": 0.1, "e2": 0.1, "gamma1": 0.06, "gamma2": 0.06}


def is_right(start, truth):
    """The Einstein radius within 5%, and shape and shear within `TOLERANCES` or 4 sd."""
    errors = {name: abs(start.values[name] - truth[name]) for name in TOLERANCES}
    shape = all(errors[name] < max(TOLERANCES[name], 4 * start.sd(name)) for name in errors)
    return shape and abs(start.values["einstein_radius"] / truth["einstein_radius"] - 1) < 0.05


def attempt(seed, quasar, correlation):
    """Whether the lens is right, and whether the fit is flagged."""
    mock = mock_lens(seed, quasar=quasar, correlation=correlation)
    began, true = time.process_time(), mock.truth["einstein_radius"]
    try:
        start = find_start([mock.data], Options(source="sersic", quasar=quasar), progress=False)
    except NoLens as reason:
        right, found, problems = False, float("nan"), [str(reason)]
    else:
        right, problems = is_right(start, mock.truth), start.problems
        found = float(start.values["einstein_radius"])
    print(
        f"{seed:6d}  S/N {mock.truth['signal_to_noise']:4.0f}  radius {found:.3f} for {true:.3f}  "
        f"{time.process_time() - began:4.1f} s  {'right' if right else 'WRONG'}",
        *problems,
        flush=True,
    )
    return right, bool(problems)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, default=5000, help="of the first mock")
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--quasar", action="store_true", help="give each source a quasar")
    parser.add_argument("--correlation", type=float, default=0.0, help="of neighbouring pixels")
    given = parser.parse_args()
    seeds = range(given.seed, given.seed + given.count)
    results = [attempt(seed, given.quasar, given.correlation) for seed in seeds]
    right, silent = sum(right for right, _ in results), results.count((False, False))
    print(
        f"{right} of {given.count} right, {results.count((True, True))} of them flagged; "
        f"{silent} wrong without a flag"
    )
    return int(right < 0.96 * given.count or silent > 0)


if __name__ == "__main__":
    sys.exit(main())
