"""Kernels for the log-density of noisy pixels, and for drawing them."""

import math

import numpy as np
from scipy import sparse

from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.op import Kernel
from pymc_lens.numerics.vector_math import log

_LOG_TWO_PI = math.log(2 * math.pi)

# All of these take `gain`, the whitening matrix's diagonal (zero under the mask), and the entries
# below its diagonal in compressed rows: `starts`, `columns` and `weights`.


def _density(
    residual: Array, variance: Array, gain: Array, starts: Array, columns: Array, weights: Array
) -> tuple[Array, Array, Array]:
    r, v, g = residual.ravel(), variance.ravel(), gain.ravel()
    density = np.empty(residual.shape)
    logp, precision, white = density.ravel(), np.empty(r.size), np.empty(r.size)
    for i in range(r.size):
        precision[i] = 1.0 / math.sqrt(v[i]) if g[i] > 0.0 else 0.0
        white[i] = r[i] * precision[i] if g[i] > 0.0 else 0.0
    if weights.size:
        for i in range(r.size - 1, -1, -1):
            total = g[i] * white[i]
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                total += weights[k] * white[np.uint64(columns[k])]
            white[i] = total
    for i in range(r.size):
        value = log(g[i] * precision[i]) - 0.5 * (white[i] * white[i] + _LOG_TWO_PI)
        value = value if value > -np.inf else -np.inf  # NaN marks an impossible parameter.
        logp[i] = value if g[i] > 0.0 else 0.0
    return density, precision, white


def _density_pullback(
    residual: Array,
    variance: Array,
    gain: Array,
    starts: Array,
    columns: Array,
    weights: Array,
    precision: Array,
    white: Array,
    cotangent: Array,
) -> tuple[Array, Array]:
    r, g, c = residual.ravel(), gain.ravel(), cotangent.ravel()
    by_residual, by_variance = np.empty(residual.shape), np.empty(residual.shape)
    pull, spread = by_residual.ravel(), by_variance.ravel()
    for i in range(r.size):
        pull[i] = -c[i] * white[i] * g[i]
    if weights.size:
        for i in range(r.size):
            force = -c[i] * white[i]
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                pull[np.uint64(columns[k])] += weights[k] * force
    for i in range(r.size):
        pull[i] *= precision[i]
        slope = -0.5 * precision[i] * precision[i] * (c[i] + pull[i] * r[i])
        spread[i] = slope if g[i] > 0.0 else 0.0
    return by_residual, by_variance


def _colour(
    white: Array, gain: Array, starts: Array, columns: Array, weights: Array
) -> tuple[Array]:
    noise = white.copy()
    flat, g = noise.ravel(), gain.ravel()
    for i in range(flat.size):
        if g[i] > 0.0:
            for k in range(starts[i], starts[i + 1]):
                flat[i] -= weights[k] * flat[columns[k]]
            flat[i] /= g[i]
    return (noise,)


def whitening_matrix(gain: Array, starts: Array, columns: Array, weights: Array) -> sparse.sparray:
    below = sparse.csr_array((weights, columns, starts), (gain.size, gain.size))
    return below + sparse.diags_array(gain.ravel())


_FILTER = "f2 i1 i1 f1"

#: Each pixel's log-density given the pixels before it; zero under the mask.
density = Kernel(
    _density, _density_pullback, inputs="f2 f2", fixed=_FILTER, outputs="f2", saved="f1 f1"
)

#: Unit-variance correlated noise from independent unit normals.
colour = Kernel(_colour, None, inputs="f2", fixed=_FILTER, outputs="f2")
