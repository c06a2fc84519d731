"""Components that can swap labels without changing the posterior.

K of them make K! copies of every mode, and a chain may see one copy or many. Each point is
therefore given the labelling nearest to a reference; the points that already have it make up
exactly 1/K! of the evidence, whether or not the copies overlap.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from pymc_lens.numerics.arrays import Array

_MOST_COMPONENTS = 30
_MOST_SUBSETS = 2000


def find_groups(
    logp: Callable, points: Array, indices: Mapping[str, Array], dims: Mapping[str, Sequence]
) -> list[Array]:
    """Tables of coordinates, a row a component, whose rows swap with no change in `logp`."""
    values = [logp(point) for point in points]

    def swaps(first: Array, second: Array) -> bool:
        for point, value in zip(points, values, strict=True):
            swapped = point.copy()
            swapped[first], swapped[second] = point[second], point[first]
            if not abs(logp(swapped) - value) < 1e-7 + 1e-11 * abs(value):
                return False
        return True

    groups: list[Array] = []
    taken: set[int] = set()
    for table in _candidates(indices, dims):
        classes: list[list[Array]] = []
        for row in (row for row in table if taken.isdisjoint(row)):
            like = next((rows for rows in classes if swaps(rows[0], row)), None)
            classes.append([row]) if like is None else like.append(row)
        for group in (np.array(rows) for rows in classes if len(rows) > 1):
            groups.append(group)
            taken.update(group.ravel())
    return groups


def _candidates(indices: Mapping[str, Array], dims: Mapping[str, Sequence]) -> Iterator[Array]:
    """Guesses, narrowest first: vectors by dimension, prefix or length, and numbered names."""
    vectors = {n: i for n, i in indices.items() if i.ndim and 1 < len(i) <= _MOST_COMPONENTS}
    families, lengths = defaultdict(list), defaultdict(list)
    for name, index in vectors.items():
        lengths[len(index)].append(name)
        for key in (*dims.get(name, ())[:1], (name.split("_")[0],), (name.rsplit("_", 1)[0],)):
            families[key, len(index)].append(name)
    guesses = {tuple(dict.fromkeys(names)) for names in [*families.values(), *lengths.values()]}
    for names in lengths.values():
        for size in range(1, len(names)):
            if math.comb(len(names), size) * len(vectors[names[0]]) ** 2 < _MOST_SUBSETS:
                guesses.update(combinations(names, size))
    for guess in sorted(guesses, key=lambda names: (len(names), names)):
        yield np.hstack([vectors[name].reshape(len(vectors[name]), -1) for name in guess])

    numbered: dict[str, dict[str, dict[str, Array]]] = defaultdict(lambda: defaultdict(dict))
    for name, index in indices.items():
        if match := re.fullmatch(r"(\D*)(\d+)(.*)", name):
            for family in (match[1], "*"):
                numbered[family][match[2]][f"{match[1]}#{match[3]}"] = index.ravel()
    for components in numbered.values():
        layouts = defaultdict(list)
        for parts in components.values():
            layout = tuple((key, len(parts[key])) for key in sorted(parts))
            layouts[layout].append(np.concatenate([parts[key] for key, _ in layout]))
        yield from (np.array(rows) for rows in layouts.values() if len(rows) > 1)


class Labelling:
    """The reference for one group: each component's mean and spread, learnt from `draws`."""

    def __init__(self, group: Array, draws: Array) -> None:
        self.group, draws = group, draws.copy()
        self.log_copies = math.lgamma(len(group) + 1)
        self.mean = draws[0, group]
        self.spread = np.broadcast_to(draws[:, group].std(axis=(0, 1)), group.shape)
        for _ in range(5):
            self.relabel(draws)
            self.mean, self.spread = draws[:, group].mean(axis=0), draws[:, group].std(axis=0)

    def relabel(self, points: Array) -> Array:
        """Put each point in the reference's order, in place, and say which already were."""
        ordered = np.empty(len(points), bool)
        for index, point in enumerate(points):
            rows = point[self.group]
            cost = (((rows - self.mean[:, None]) / self.spread[:, None]) ** 2).sum(axis=2)
            labels, order = linear_sum_assignment(cost)
            point[self.group], ordered[index] = rows[order], np.array_equal(labels, order)
        return ordered
