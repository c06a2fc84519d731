"""dynesty's random walk, for likelihoods so quick that its own loop would take most of the time."""

from typing import Any

import numpy as np
from dynesty.internal_samplers import RWalkSampler, SamplerReturn
from dynesty.utils import LoglOutput, get_random_generator


class Walk(RWalkSampler):
    """Draws all of a walk's steps at once. The prior transform must be the identity."""

    @staticmethod
    def sample(args: Any) -> Any:
        rng, walks = get_random_generator(args.rseed), args.kwargs["walks"]
        periodic, size = args.kwargs["periodic"], len(args.u)
        # Lengths vary widely, since one ellipsoid fits a curved ridge at no single scale.
        lengths = args.scale / np.sqrt(size) * np.exp(rng.normal(0, 0.5, (walks, 1)))
        steps = lengths * rng.standard_normal((walks, size)) @ args.axes.T
        point, logl, accepted = args.u, None, 0
        likelihood = args.loglikelihood.loglikelihood
        for step in steps:
            trial = point + step
            if periodic is not None:
                trial[periodic] %= 1
            coordinates = trial.tolist()
            inside = min(coordinates) > 0 and max(coordinates) < 1
            if inside and (value := likelihood(trial)) > args.loglstar:
                point, logl, accepted = trial, value, accepted + 1
        return SamplerReturn(
            u=point,
            v=point,
            logl=args.loglikelihood(point) if logl is None else LoglOutput(logl, False),
            ncalls=walks,
            tuning_info={"accept": accepted, "reject": walks - accepted, "scale": args.scale},
            evaluation_history=[],
            proposal_stats=None,
        )
