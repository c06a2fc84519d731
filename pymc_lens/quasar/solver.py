"""The lens equation, β = θ − α(θ), solved for every image θ of a source β."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pymc_lens.errors import InputError
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.jit import jit
from pymc_lens.quasar.cells import find_starts
from pymc_lens.quasar.optics import Optics, optics

_BATCH = 2048
_RADII = np.geomspace(2.0**-12, 2.0**12, 49)
_TURN = np.linspace(0.1, 0.1 + 2 * np.pi, 16, endpoint=False)
_RING_X, _RING_Y = np.outer(_RADII, np.cos(_TURN)), np.outer(_RADII, np.sin(_TURN))


class Images(NamedTuple):
    """Positions in arcseconds and signed magnifications, brightest first along the last axis."""

    x: Array
    y: Array
    magnification: Array


def solve(
    lens: Mass,
    source_x: ArrayLike,
    source_y: ArrayLike,
    *,
    radius: float | None = None,
    core: float = 2e-5,
) -> Images:
    """Find the images of one source, or of an array of sources, behind a lens of fixed parameters.

    For an array of sources each result has one more axis, padded with NaN.

    Parameters
    ----------
    radius
        How far from the first profile's centre to search, in arcseconds. By default, as far as
        there can be images.
    core
        Images this near to a singular centre, as a fraction of the radius, may be left out.
        Their magnification is about as small.
    """
    return find_images(optics(lens), source_x, source_y, radius, core)


def find_images(
    lens: Optics,
    source_x: ArrayLike,
    source_y: ArrayLike,
    radius: float | None = None,
    core: float = 2e-5,
) -> Images:
    source_x, source_y = np.broadcast_arrays(np.asarray(source_x), np.asarray(source_y))
    sources = np.column_stack([source_x.ravel(), source_y.ravel()]).astype(float)
    if not (sources.size and np.isfinite(sources).all()):
        raise InputError("source positions must be finite, and there must be at least one")
    x, y = lens.centres[0] if len(lens.centres) else (0.0, 0.0)
    radius = _reach(lens, x, y, sources) if radius is None else radius
    if not 0 < radius < np.inf:
        raise InputError(f"the search radius must be positive and finite, got {radius}")
    # An odd shift keeps the sampled points off the centre and off axes of symmetry.
    field = x + 0.0137 * np.e * radius, y - 0.0071 * np.pi * radius, 1.04 * radius
    batches = []
    for first in range(0, len(sources), _BATCH):
        batch = sources[first : first + _BATCH]
        starts = find_starts(lens.trace, field, lens.centres, batch, core * radius)
        batches.append(_polish(lens, starts, batch, radius) + [first, 0, 0, 0, 0])
    rows = np.concatenate(batches)
    table = _tabulate(rows[np.lexsort((-abs(rows[:, 4]), rows[:, 0]))], len(sources))
    return Images(*table.reshape(3, *source_x.shape, table.shape[-1]))


def _reach(lens: Optics, x: float, y: float, sources: Array) -> float:
    """A radius beyond which every ray lands further out than any source."""
    traced_x, traced_y = lens.trace(x + _RING_X.ravel(), y + _RING_Y.ravel())
    if np.isnan(traced_x).all():
        raise InputError("the lens deflects by NaN: a parameter is out of its range")
    outward = (traced_x - x) * _RING_X.ravel() + (traced_y - y) * _RING_Y.ravel()
    furthest = np.hypot(sources[:, 0] - x, sources[:, 1] - y).max()
    inside = np.flatnonzero(outward.reshape(_RING_X.shape).min(axis=1) <= furthest * _RADII)
    if len(inside) and inside[-1] == len(_RADII) - 1:
        raise InputError("this lens can form images at any distance: give a search radius")
    radius = 1.2 * _RADII[inside[-1] + 1] if len(inside) else 1.0
    return radius + np.abs(lens.centres - (x, y)).max(initial=0.0)


def _polish(lens: Optics, starts: Array, sources: Array, radius: float) -> Array:
    """Newton's method. Rows of (source index, x, y, cell half-width, magnification)."""
    done = np.zeros(len(starts), bool)
    active, x, y = np.arange(len(starts)), starts[:, 1].copy(), starts[:, 2].copy()
    for _ in range(12):
        if not len(active):
            break
        local = *lens.trace(x, y), *lens.hessian(x, y)
        active, x, y = _newton_step(starts, done, active, sources, 1e-14 * radius, *local)
    found = starts[done]
    xx, xy, yy = lens.hessian(found[:, 1].copy(), found[:, 2].copy())
    return np.column_stack([found, 1 / ((1 - xx) * (1 - yy) - xy**2)])


@jit
def _newton_step(
    starts: Array,
    done: Array,
    active: Array,
    sources: Array,
    rounding: float,
    bx: Array,
    by: Array,
    xx: Array,
    xy: Array,
    yy: Array,
) -> tuple[Array, Array, Array]:
    going, x, y = np.empty_like(active), np.empty(len(active)), np.empty(len(active))
    count = 0
    for i, row in enumerate(active):
        source, half = int(starts[row, 0]), starts[row, 3]
        dx, dy = sources[source, 0] - bx[i], sources[source, 1] - by[i]
        det = (1 - xx[i]) * (1 - yy[i]) - xy[i] ** 2
        step_x, step_y = (
            ((1 - yy[i]) * dx + xy[i] * dy) / det,
            (xy[i] * dx + (1 - xx[i]) * dy) / det,
        )
        step = abs(step_x) + abs(step_y)
        if not step < 2 * half:  # It is leaving for an image that another cell holds.
            continue
        starts[row, 1] += step_x
        starts[row, 2] += step_y
        done[row] = step < 1e-6 * half or abs(dx) + abs(dy) < rounding
        if not done[row]:
            going[count], x[count], y[count] = row, starts[row, 1], starts[row, 2]
            count += 1
    return going[:count], x[:count], y[:count]


@jit
def _tabulate(rows: Array, sources: int) -> Array:
    """Drop the repeats from rows sorted by source, and lay out x, y and magnification."""
    counts, place = np.zeros(sources, np.intp), np.full(len(rows), -1)
    for i in range(len(rows)):
        j, repeat = i - 1, False
        while j >= 0 and rows[j, 0] == rows[i, 0] and not repeat:
            apart = abs(rows[i, 1] - rows[j, 1]) + abs(rows[i, 2] - rows[j, 2])
            repeat = apart < 0.5 * min(rows[i, 3], rows[j, 3]) and rows[i, 4] * rows[j, 4] > 0
            j -= 1
        if not repeat:
            place[i] = counts[int(rows[i, 0])]
            counts[int(rows[i, 0])] += 1
    table = np.full((3, sources, counts.max()), np.nan)
    for i in range(len(rows)):
        if place[i] >= 0:
            for column, field in enumerate((1, 2, 4)):
                table[column, int(rows[i, 0]), place[i]] = rows[i, field]
    return table
