"""Reversible moves of one or two atoms. Each takes a patch, its atoms and their number."""

import math

import numpy as np

from pymc_lens.atoms.lattice import FLUX, WIDTH, X, Y
from pymc_lens.atoms.patch import BRIGHT, FAINT, SPACING, TAIL, Patch, cell, consider, uncounted
from pymc_lens.numerics.arrays import Array

type Generator = np.random.Generator


@uncounted
def _propose(patch: Patch, k: int, x: float, y: float, level: float, flux: float) -> None:
    new = patch.new
    new[k, X], new[k, Y], new[k, WIDTH], new[k, FLUX] = x, y, level, flux


@uncounted
def _any_level(patch: Patch, rng: Generator) -> int:
    first, stop = patch.levels
    return first + int(rng.random() * (stop - first))


@uncounted
def _flux_scale(patch: Patch, x: float, y: float, level: int) -> float:
    """About how far the data and the prior let the flux of an atom here vary."""
    node, laws = cell(patch, x, y, level)[0], patch.laws
    prior = 0.5 * laws[level, TAIL] / laws[level, FAINT] + 1 / laws[level, BRIGHT]
    return 1 / (prior + 0.5 * math.sqrt(abs(patch.gram[node, node])))


@uncounted
def _birth_odds(patch: Patch, scale: float, flux: float, after: int) -> float:
    left, bottom, right, top = patch.bounds
    room = (right - left) * (top - bottom) * (patch.levels[1] - patch.levels[0])
    return room * scale * math.exp(min(flux / scale, 500.0)) / after


@uncounted
def birth(patch: Patch, atoms: Array, count: int, rng: Generator) -> int:
    left, bottom, right, top = patch.bounds
    x, y = left + rng.random() * (right - left), bottom + rng.random() * (top - bottom)
    if x >= right or y >= top:
        return count
    level = _any_level(patch, rng)
    scale = _flux_scale(patch, x, y, level)
    flux = scale * rng.standard_exponential()
    _propose(patch, 0, x, y, level, flux)
    odds = _birth_odds(patch, scale, flux, count + 1)
    return consider(patch, atoms, count, (-1, -1), 1, odds, rng.random())


@uncounted
def death(patch: Patch, atoms: Array, count: int, rng: Generator) -> int:
    k = int(rng.random() * count)
    scale = _flux_scale(patch, atoms[k, X], atoms[k, Y], int(atoms[k, WIDTH]))
    odds = 1 / _birth_odds(patch, scale, atoms[k, FLUX], count)
    return consider(patch, atoms, count, (k, -1), 0, odds, rng.random())


@uncounted
def adjust(patch: Patch, atoms: Array, count: int, rng: Generator) -> int:
    """A change of an atom's place, flux or width."""
    k, kind = int(rng.random() * count), rng.random()
    x, y, level, flux = atoms[k, X], atoms[k, Y], int(atoms[k, WIDTH]), atoms[k, FLUX]
    odds = 1.0
    if kind < 0.6:
        # From a whole cell down to what a bright atom allows, and independent of the atom's place.
        step = 2 * patch.layout[level, SPACING] * math.exp(-4.5 * rng.random() ** 2)
        x, y = x + step * rng.standard_normal(), y + step * rng.standard_normal()
    elif kind < 0.7:
        odds = math.exp(rng.standard_normal())
        flux *= odds
    elif kind < 0.85:
        flux += _flux_scale(patch, x, y, level) * rng.standard_normal()
    else:
        level += 1 if rng.random() < 0.5 else -1
    _propose(patch, 0, x, y, level, flux)
    return consider(patch, atoms, count, (k, -1), 1, odds, rng.random())


@uncounted
def _reach(patch: Patch, level: int, other: int) -> float:
    return 0.8 * patch.layout[max(level, other), SPACING]


@uncounted
def _split_odds(patch: Patch, flux: float, part: float, gap: float, reach: float, n: int) -> float:
    """The Jacobian, `flux`, over the density of the part, the child's level and their gap²."""
    proposal = math.exp(-0.5 * gap / reach**2) / (2 * math.pi * reach**2) / (2 * math.sqrt(part))
    return flux * (patch.levels[1] - patch.levels[0]) / (proposal * n)


@uncounted
def _drift_level(patch: Patch, level: int, rng: Generator) -> int:
    return level if rng.random() < 0.6 else _any_level(patch, rng)


@uncounted
def split(patch: Patch, atoms: Array, count: int, rng: Generator) -> int:
    """Part an atom in two, of any widths, keeping the flux and its centroid."""
    k = int(rng.random() * count)
    x, y, flux = atoms[k, X], atoms[k, Y], atoms[k, FLUX]
    level, child = _drift_level(patch, int(atoms[k, WIDTH]), rng), _any_level(patch, rng)
    part, reach = rng.random() ** 2, _reach(patch, level, child)
    dx, dy = reach * rng.standard_normal(), reach * rng.standard_normal()
    if dx * dx + dy * dy > (4 * reach) ** 2:
        return count
    _propose(patch, 0, x - part * dx, y - part * dy, level, (1 - part) * flux)
    _propose(patch, 1, x + (1 - part) * dx, y + (1 - part) * dy, child, part * flux)
    odds = _split_odds(patch, flux, part, dx * dx + dy * dy, reach, count + 1)
    return consider(patch, atoms, count, (k, -1), 2, odds, rng.random())


@uncounted
def merge(patch: Patch, atoms: Array, count: int, rng: Generator) -> int:
    if count < 2:
        return count
    k = int(rng.random() * count)
    child = (k + 1 + int(rng.random() * (count - 1))) % count
    dx, dy = atoms[child, X] - atoms[k, X], atoms[child, Y] - atoms[k, Y]
    reach = _reach(patch, int(atoms[k, WIDTH]), int(atoms[child, WIDTH]))
    if dx * dx + dy * dy > (4 * reach) ** 2:
        return count
    flux = atoms[k, FLUX] + atoms[child, FLUX]
    part, level = atoms[child, FLUX] / flux, _drift_level(patch, int(atoms[k, WIDTH]), rng)
    _propose(patch, 0, atoms[k, X] + part * dx, atoms[k, Y] + part * dy, level, flux)
    odds = 1 / _split_odds(patch, flux, part, dx * dx + dy * dy, reach, count)
    return consider(patch, atoms, count, (k, child), 1, odds, rng.random())


@uncounted
def any_move(patch: Patch, atoms: Array, count: int, rng: Generator) -> int:
    """One move at random. A move and its reverse are equally likely."""
    kind = rng.random()
    if kind < 0.22:
        return birth(patch, atoms, count, rng)
    if count == 0:
        return count
    if kind < 0.44:
        return death(patch, atoms, count, rng)
    if kind < 0.62:
        return split(patch, atoms, count, rng)
    if kind < 0.80:
        return merge(patch, atoms, count, rng)
    return adjust(patch, atoms, count, rng)
