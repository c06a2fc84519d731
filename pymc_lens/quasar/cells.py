"""Narrowing the image plane down to the cells that hold an image.

Each square cell is traced to the source plane at 3×3 points. A cell whose trace cannot reach the
source is dropped, one that maps almost linearly gives a start for Newton's method, and any other
is split. Sources share the rays of the cells that they have in common.
"""

import warnings
from collections.abc import Callable

import numpy as np

from pymc_lens.numerics.arrays import Array
from pymc_lens.numerics.jit import inline, jit

_FIRST_SPLIT, _SPLIT = 16, 4
_LINEAR = 0.15  # In cell half-widths: this close to a linear map, a cell holds one image at most.
_MARGIN = 2.0  # Between the sampled points the map may bend further than it does at them.
_FINEST = 1e-10  # Of the field. Linearity takes cells this fine at extreme magnifications.
_RING = 20_000  # No set of separate images keeps this many cells of one size in play.


def find_starts(
    trace: Callable, field: tuple[float, float, float], centres: Array, sources: Array, core: float
) -> Array:
    """Rows of (source index, x, y, cell half-width), with at least one near every image.

    `field` is the x, y and half-width of the square searched. The search closes in on each of
    `centres`, and on any other singular point that it meets, to within `core` arcseconds.
    """
    parents, half = np.array([field[:2]]), field[2]
    members, offsets = np.arange(len(sources)), np.array([0, len(sources)])
    starts, split = [], _FIRST_SPLIT
    while len(parents) and half > _FINEST * field[2]:
        half /= split
        x, y = _sample_points(parents, half, split)
        traced_x, traced_y = trace(x, y)
        found, parents, members, offsets, ring = _sift(
            x, y, traced_x, traced_y, half, split, members, offsets, sources, centres, core
        )
        if ring:
            warnings.warn("a source on the lens's axis makes a ring, not images", stacklevel=4)
        starts.append(found)
        split = _SPLIT
    return np.concatenate(starts)


@jit
def _sample_points(parents: Array, half: float, split: int) -> tuple[Array, Array]:
    side = 2 * split + 1
    x, y = np.empty(len(parents) * side**2), np.empty(len(parents) * side**2)
    for parent in range(len(parents)):
        for row in range(side):
            for column in range(side):
                at = (parent * side + row) * side + column
                x[at] = parents[parent, 0] + (column - split) * half
                y[at] = parents[parent, 1] + (row - split) * half
    return x, y


@inline
def _linear_map(bx: Array, by: Array, at: int, side: int) -> tuple:
    """The Jacobian [[a, b], [c, d]] over a half-width, and the furthest the map strays from it.

    That is measured along x and y in the source plane, and along both rows of the adjugate,
    which stays finite on a critical curve.
    """
    a, b = (bx[at + 1] - bx[at - 1]) / 2, (bx[at + side] - bx[at - side]) / 2
    c, d = (by[at + 1] - by[at - 1]) / 2, (by[at + side] - by[at - side]) / 2
    stray_x = stray_y = stray_u = stray_v = 0.0
    for v in range(-1, 2):
        for u in range(-1, 2):
            dx = bx[at + v * side + u] - bx[at] - a * u - b * v
            dy = by[at + v * side + u] - by[at] - c * u - d * v
            stray_x, stray_y = max(stray_x, abs(dx)), max(stray_y, abs(dy))
            stray_u = max(stray_u, abs(d * dx - b * dy))
            stray_v = max(stray_v, abs(a * dy - c * dx))
    return a, b, c, d, stray_x, stray_y, stray_u, stray_v


@inline
def _is_near(x: float, y: float, points: Array, distance: float) -> bool:
    for index in range(len(points)):
        if max(abs(points[index, 0] - x), abs(points[index, 1] - y)) < distance:
            return True
    return False


@jit
def _sift(
    x: Array,
    y: Array,
    bx: Array,
    by: Array,
    half: float,
    split: int,
    members: Array,
    offsets: Array,
    sources: Array,
    centres: Array,
    core: float,
) -> tuple:
    """Sort the children of each parent, whose sources are members[offsets[i]:offsets[i + 1]]."""
    side, cells = 2 * split + 1, (len(offsets) - 1) * split**2
    starts, kept = (
        np.empty((len(members) * split**2, 4)),
        np.empty(len(members) * split**2, np.intp),
    )
    children, ends = np.empty((cells, 2)), np.zeros(cells + 1, np.intp)
    load = np.zeros(len(sources), np.intp)
    n_starts = n_kept = n_children = 0
    for source in members:
        load[source] += 1
    for cell in range(cells):
        parent, row, column = cell // split**2, cell // split % split, cell % split
        at = (parent * side + 2 * row + 1) * side + 2 * column + 1
        a, b, c, d, stray_x, stray_y, stray_u, stray_v = _linear_map(bx, by, at, side)
        det, reach_x, reach_y = a * d - b * c, abs(a) + abs(b), abs(c) + abs(d)
        # So stretched and so bent, a cell lies within about ten half-widths of a singular point.
        reach = reach_x + reach_y
        singular = reach > 100 * half and stray_x + stray_y > 0.1 * reach
        if not np.isfinite(det) or (singular and 10 * half < core):
            continue
        # A small mass can hide between the sampled points.
        blind = 10 * half >= core and _is_near(x[at], y[at], centres, 2 * half)
        linear = not blind and max(stray_u, stray_v) < _LINEAR * abs(det)
        slack = 1 + 1e-6  # Keeps an image on the edge of two exactly linear cells.
        reach_x, reach_y = slack * reach_x + _MARGIN * stray_x, slack * reach_y + _MARGIN * stray_y
        reach_u = slack * abs(det) + _MARGIN * stray_u
        reach_v = slack * abs(det) + _MARGIN * stray_v
        for member in range(offsets[parent], offsets[parent + 1]):
            source = members[member]
            dx, dy = sources[source, 0] - bx[at], sources[source, 1] - by[at]
            u, v = d * dx - b * dy, a * dy - c * dx
            within = abs(dx) <= reach_x and abs(dy) <= reach_y
            if not (blind or (within and abs(u) <= reach_u and abs(v) <= reach_v)):
                continue
            if linear:
                starts[n_starts, 0], starts[n_starts, 3] = source, half
                starts[n_starts, 1] = x[at] + half * u / det
                starts[n_starts, 2] = y[at] + half * v / det
                n_starts += 1
            elif load[source] < _RING:
                kept[n_kept] = source
                n_kept += 1
        if n_kept > ends[n_children]:
            children[n_children, 0], children[n_children, 1] = x[at], y[at]
            n_children += 1
            ends[n_children] = n_kept
    ring = load.max() >= _RING
    return starts[:n_starts], children[:n_children], kept[:n_kept], ends[: n_children + 1], ring
