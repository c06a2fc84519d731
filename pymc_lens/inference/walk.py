"""How nested sampling moves a copy of a live point: long jumps, and then a random walk."""

from typing import Any

import numpy as np
from dynesty.internal_samplers import RWalkSampler, SamplerReturn
from dynesty.utils import LoglOutput, get_random_generator

from pymc_lens.inference.patches import Patches

_POINTS_PER_DIMENSION = 25  # With fewer live points, no patch is both local and well measured.


class Walk(RWalkSampler):
    """Draws all of its proposals at once. The prior transform must be the identity.

    A walk alone cannot travel along a thin, curved ridge, and the share of live points in each
    stretch of it would drift. Metropolis jumps drawn from patches of the ridge restore it.
    """

    patches: tuple[Patches, ...] = ()
    fitted_at = 0

    def prepare_sampler(self, **state: Any) -> list:
        sampler, tasks = state["nested_sampler"], super().prepare_sampler(**state)
        live = sampler.live_u
        halves: list[Patches | None] = [None] * len(tasks)
        if len(live) >= _POINTS_PER_DIMENSION * live.shape[1]:
            if not self.patches or sampler.it - self.fitted_at > len(live) / 4:
                self.patches, self.fitted_at = (Patches(live[1::2]), Patches(live[::2])), sampler.it
            # Patches that had seen the starting point would favour it, so each uses the other half.
            halves = [self.patches[(live == task.u).all(axis=1).argmax() % 2] for task in tasks]
        pairs = zip(tasks, halves, strict=True)
        return [task._replace(kwargs=task.kwargs | {"patches": half}) for task, half in pairs]

    @staticmethod
    def sample(args: Any) -> Any:
        rng, walks = get_random_generator(args.rseed), args.kwargs["walks"]
        periodic, size = args.kwargs["periodic"], len(args.u)
        # Lengths vary widely, since one ellipsoid fits a curved ridge at no single scale.
        lengths = args.scale / np.sqrt(size) * np.exp(rng.normal(0, 0.5, (walks, 1)))
        steps = lengths * rng.standard_normal((walks, size)) @ args.axes.T
        point, logl, accepted = args.u, None, 0
        likelihood = args.loglikelihood.loglikelihood
        if (patches := args.kwargs["patches"]) is not None:
            jumps = patches.draw(rng, walks)
            jumps = jumps[((jumps > 0) & (jumps < 1)).all(axis=1)]
            here, *heights = patches.log_density(np.vstack([point, jumps])).tolist()
            for trial, height, slack in zip(
                jumps, heights, rng.exponential(size=walks), strict=False
            ):
                if height - here < slack and (value := likelihood(trial)) > args.loglstar:
                    point, logl, here = trial, value, height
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
