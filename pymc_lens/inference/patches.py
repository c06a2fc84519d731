"""A mixture of local normal distributions that follows points along a thin, curved ridge."""

import numpy as np

from pymc_lens.numerics.arrays import Array

_MOST_PATCHES = 40


class Patches:
    """Each patch has the mean and covariance of one point's nearest neighbours."""

    def __init__(self, points: Array) -> None:
        size = points.shape[1]
        anchors = points[:_MOST_PATCHES]
        order = ((anchors[:, None] - points) ** 2).sum(axis=2).argsort(axis=1)
        neighbours = points[order[:, : max(3 * size + 4, len(points) // 10)]]
        self.means = neighbours.mean(axis=1)
        offsets = neighbours - self.means[:, None]
        covariances = offsets.mT @ offsets / (neighbours.shape[1] - 1)
        self.factors = np.linalg.cholesky(
            covariances * (1 + 1e-9 * np.eye(size)) + 1e-30 * np.eye(size)
        )
        self.whiteners = np.linalg.inv(self.factors).mT
        self.log_heights = -np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        patch = rng.integers(len(self.means), size=count)
        normal = rng.standard_normal((count, self.means.shape[1], 1))
        return self.means[patch] + (self.factors[patch] @ normal)[..., 0]

    def log_density(self, points: Array) -> Array:
        """Up to a constant."""
        white = (points - self.means[:, None]) @ self.whiteners
        terms = self.log_heights[:, None] - np.einsum("pnd,pnd->pn", white, white) / 2
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0))
