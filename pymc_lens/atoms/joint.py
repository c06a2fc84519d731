"""A joint draw of the fluxes and places of neighbouring atoms.

Overlapping atoms can hardly move one at a time. With its cell and one coordinate held, an atom is
linear in the fluxes that it gives to the two sides of the cell, so these follow a Gaussian cut at
zero. Exact Hamiltonian motion, bouncing off the walls, samples that (Pakman & Paninski 2014).
"""

import math

import numpy as np

from pymc_lens.atoms.lattice import FLUX, WIDTH, X, Y
from pymc_lens.atoms.patch import BRIGHT, FAINT, SPACING, TAIL, Patch, cell, commit, deposit
from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.jit import jit

_GROUP = 16
_MOST_BOUNCES = 2000


@jit
def _neighbours(patch: Patch, atoms: Array, count: int, rng: np.random.Generator) -> Array:
    """Atoms near a random point, judged by their cells, which the move does not change."""
    left, bottom, right, top = patch.bounds
    x, y = left + rng.random() * (right - left), bottom + rng.random() * (top - bottom)
    chosen, distance, size = np.empty(_GROUP + 1, np.int64), np.empty(_GROUP + 1), 0
    for k in range(count):
        h = patch.layout[int(atoms[k, WIDTH]), SPACING]
        cx, cy = (int(atoms[k, X] / h) + 0.5) * h, (int(atoms[k, Y] / h) + 0.5) * h
        if cx + h / 2 <= right and cy + h / 2 <= top:  # Not a cell that the grid's edge cuts.
            far, at = math.sqrt((cx - x) ** 2 + (cy - y) ** 2) - 2 * h * rng.random(), size
            while at > 0 and distance[at - 1] > far:
                chosen[at], distance[at] = chosen[at - 1], distance[at - 1]
                at -= 1
            chosen[at], distance[at], size = k, far, min(size + 1, _GROUP)
    return chosen[:size]


@jit
def _inverse_root(matrix: Array) -> Array:
    """The lower-triangular R with Rᵀ R = matrix⁻¹; it overwrites `matrix`."""
    root = np.zeros(matrix.shape)
    for i in range(len(matrix)):
        row = matrix[i]
        for j in range(i + 1):
            other, total = matrix[j], row[j]
            for k in range(j):
                total -= row[k] * other[k]
            row[j] = total / other[j] if j < i else math.sqrt(total)
        line = root[i]
        line[i] = 1 / row[i]
        for j in range(i):
            factor, other = row[j] / row[i], root[j]
            for k in range(j + 1):
                line[k] -= factor * other[k]
    return root


@jit
def _add_product(root: Array, vector: Array, first: int, out: Array) -> None:
    """out += Rᵀ vector, where the vector is zero before `first`."""
    for i in range(first, len(root)):
        factor, line = vector[i], root[i]
        for k in range(i + 1):
            out[k] += factor * line[k]


@jit
def bounce(start: Array, gradient: Array, precision: Array, rng: np.random.Generator) -> Array:
    """A reversible move in a Gaussian on positive values, given its gradient at `start`."""
    size, root = start.size, _inverse_root(precision)
    offset, velocity, work = np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(size):
        for k in range(i + 1):
            work[i] -= root[i, k] * gradient[k]
    _add_product(root, work, 0, offset)
    mean = start - offset
    for i in range(size):
        work[i] = rng.standard_normal()
    _add_product(root, work, 0, velocity)

    left = 1.0  # Times are tan(t / 2), and the whole path is a quarter of a period.
    for _ in range(_MOST_BOUNCES):
        time, wall = left, -1
        for k in range(size):
            # value(τ) · (1 + τ²) = now + 2 v τ + bend τ²; take the root where it falls.
            now, bend, v = max(mean[k] + offset[k], 0.0), mean[k] - offset[k], velocity[k]
            square = v * v - now * bend
            if square > 0 and (v < 0 or bend < 0):
                root_of = math.sqrt(square)
                hit = now / (root_of - v) if v < 0 else -(v + root_of) / bend
                if hit < time:
                    time, wall = hit, k
        cos, sin = (1 - time * time) / (1 + time * time), 2 * time / (1 + time * time)
        for k in range(size):
            offset[k], velocity[k] = (
                cos * offset[k] + sin * velocity[k],
                cos * velocity[k] - sin * offset[k],
            )
        if wall < 0:
            return mean + offset
        left, variance = (left - time) / (1 + left * time), 0.0
        for i in range(wall, size):
            variance += root[i, wall] ** 2
        for i in range(wall, size):
            work[i] = -2 * velocity[wall] / variance * root[i, wall]
        _add_product(root, work, wall, velocity)
    return start


@jit
def _draw_rate(patch: Patch, level: int, flux: float, rng: np.random.Generator) -> float:
    """The flux's prior times its Jacobian, 1 / flux, is a mixture of exponentials: pick one."""
    laws = patch.laws
    base, tail, scale = 1 / laws[level, BRIGHT], laws[level, TAIL], laws[level, FAINT] + flux
    shape = tail if rng.random() * (base + tail / scale) < base else tail + 1
    return base + rng.standard_gamma(shape) / scale + rng.standard_exponential() / flux


@jit
def redraw(patch: Patch, atoms: Array, count: int, rng: np.random.Generator) -> None:
    group, axis = _neighbours(patch, atoms, count, rng), X if rng.random() < 0.5 else Y
    size = 2 * group.size
    # Each value is the flux on one side of a cell, which two nodes share.
    nodes, mix = np.empty((size, 2), np.uint64), np.empty((size, 2))
    value, gradient, precision = np.empty(size), np.empty(size), np.empty((size, size))
    for index, k in enumerate(group):
        level, flux = int(atoms[k, WIDTH]), atoms[k, FLUX]
        node, stride, s, t = cell(patch, atoms[k, X], atoms[k, Y], level)
        along, across, free, held = (1, stride, s, t) if axis == X else (stride, 1, t, s)
        rate = _draw_rate(patch, level, flux, rng)
        for side in range(2):
            a = 2 * index + side
            nodes[a, 0], nodes[a, 1] = node + side * along, node + side * along + across
            mix[a, 0], mix[a, 1], value[a] = 1 - held, held, flux * (free if side else 1 - free)
            gradient[a] = (1 - held) * patch.gradient[nodes[a, 0]] - rate
            gradient[a] += held * patch.gradient[nodes[a, 1]]
            p, q = patch.gram[nodes[a, 0]], patch.gram[nodes[a, 1]]
            for b in range(a + 1):
                i, j = nodes[b, 0], nodes[b, 1]
                precision[a, b] = mix[b, 0] * ((1 - held) * p[i] + held * q[i])
                precision[a, b] += mix[b, 1] * ((1 - held) * p[j] + held * q[j])
            # An auxiliary noisy reading of each value keeps the Gaussian proper without data.
            tether = math.sqrt(0.25 * rate * rate + 1e-6 * abs(precision[a, a]))
            precision[a, a] += tether * tether
            gradient[a] += tether * rng.standard_normal()
    value = bounce(value, gradient, precision, rng)
    new, odds = atoms[group], 1.0
    for index, k in enumerate(group):
        low, high = value[2 * index], value[2 * index + 1]
        if not (low > 0 and high > 0):
            return
        h = patch.layout[int(atoms[k, WIDTH]), SPACING]
        new[index, FLUX] = low + high
        new[index, axis] = (int(atoms[k, axis] / h) + min(high / (low + high), 1 - 1e-9)) * h
        odds *= patch.where[int(new[index, Y]), int(new[index, X])]
        odds /= patch.where[int(atoms[k, Y]), int(atoms[k, X])]
    if rng.random() < odds:
        for index, k in enumerate(group):
            commit(patch, deposit(patch, new, index, 1.0, deposit(patch, atoms, k, -1.0, 0)))
            atoms[k, FLUX], atoms[k, axis] = new[index, FLUX], new[index, axis]
