"""What light profiles with elliptical contours share.

Their kernels take a table with a row for each component, which starts with the columns
amplitude, size, e1, e2, x, y. Brightness is a function of ρ² = R² / size².
"""

from collections.abc import Sequence
from copy import copy
from typing import ClassVar, Self

import numpy as np

from pymc_lens.light.base import Light
from pymc_lens.numerics.arrays import Array, Value, namespace, table
from pymc_lens.numerics.blocks import BLOCK, ray_count
from pymc_lens.numerics.ellipse import circularise, circularise_pullback, stretch
from pymc_lens.numerics.jit import inline, jit

#: Light fainter than exp(-FAINT) times a component's amplitude is left out.
FAINT = 28.0
_CHUNK = 16  # rays that are kept or left out together

type Frame = tuple[float, float, float, float, float]
type Box = tuple[float, float, float, float]


@inline
def frame_of(row: Array) -> Frame:
    """The map from the sky to a component's unit circle, and its centre."""
    a, b, c = circularise(row[2], row[3])
    scale = 1 / row[1] if row[1] > 0 else np.nan
    return a * scale, b * scale, c * scale, row[4], row[5]


@inline
def scaled_radius2(frame: Frame, x: float, y: float) -> float:
    a, b, c, x0, y0 = frame
    u, v = stretch(a, b, c, x - x0, y - y0)
    return u * u + v * v


@inline
def _box(x: Array, y: Array, start: int, stop: int) -> Box:
    """The centre and half-sides of a box around some rays; NaN if any of them is."""
    left, right, bottom, top, total = x[start], x[start], y[start], y[start], 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        left, right = x[i] if x[i] < left else left, x[i] if x[i] > right else right
        bottom, top = y[i] if y[i] < bottom else bottom, y[i] if y[i] > top else top
        total += x[i] + y[i]
    return (
        (left + right) / 2 + 0 * total,
        (bottom + top) / 2,
        (right - left) / 2,
        (top - bottom) / 2,
    )


@inline
def _beyond(frame: Frame, box: Box, reach2: float) -> bool:
    (a, b, c, x0, y0), (x, y, wide, tall) = frame, box
    u, v = stretch(a, b, c, x - x0, y - y0)
    margin_u, margin_v = stretch(a, abs(b), c, wide, tall)
    u, v = abs(u) - margin_u, abs(v) - margin_v
    return (u * u) * (u > 0) + (v * v) * (v > 0) > reach2


@jit
def live_runs(table: Array, reach2: Array, x: Array, y: Array) -> Array:
    """Rows of (component, start, stop) that cover every ray within a component's reach in ρ².

    All components finish one block before the next begins, while its rays are in the cache.
    """
    frames = [frame_of(row) for row in table]
    runs, count = np.empty((len(table) * (ray_count(x, y) // _CHUNK // 2 + 1), 3), np.int64), 0
    boxes = np.empty((BLOCK // _CHUNK, 4))
    for block in range(0, x.size, BLOCK):
        boxes[:, 2] = -1.0  # Not measured until it is needed.
        for k, frame in enumerate(frames):
            running = False
            for chunk, start in enumerate(range(block, min(block + BLOCK, x.size), _CHUNK)):
                stop = min(start + _CHUNK, x.size)
                if scaled_radius2(frame, x[start], y[start]) > reach2[k]:
                    if boxes[chunk, 2] < 0:
                        for side, value in enumerate(_box(x, y, start, stop)):
                            boxes[chunk, side] = value
                    box = boxes[chunk, 0], boxes[chunk, 1], boxes[chunk, 2], boxes[chunk, 3]
                    if _beyond(frame, box, reach2[k]):
                        running = False
                        continue
                if not running:
                    runs[count, 0], runs[count, 1] = k, start
                    count, running = count + 1, True
                runs[count - 1, 2] = stop
    return runs[:count]


@inline
def radii_pullback(
    frame: Frame, x: Array, y: Array, d_rho2: Array, d_x: Array, d_y: Array, moments: Array
) -> None:
    """Add a run's gradient to its rays', and its moments to those that `frame_pullback` takes."""
    a, b, c, x0, y0 = frame
    xx, xy, yy = 2 * (a * a + b * b), 2 * b * (a + c), 2 * (b * b + c * c)
    m_x = m_y = m_xx = m_xy = m_yy = 0.0
    for i in range(x.size):
        dx, dy = x[i] - x0, y[i] - y0
        along_x, along_y = d_rho2[i] * dx, d_rho2[i] * dy
        d_x[i] += xx * along_x + xy * along_y
        d_y[i] += xy * along_x + yy * along_y
        m_x += along_x
        m_y += along_y
        m_xx += along_x * dx
        m_xy += along_x * dy
        m_yy += along_y * dy
    for k, moment in enumerate((m_x, m_y, m_xx, m_xy, m_yy)):
        moments[k] += moment


@inline
def frame_pullback(row: Array, moments: Array, d_row: Array) -> None:
    """Add the gradient for a component's size, shape and centre."""
    a, b, c, _, _ = frame_of(row)
    m_x, m_y, m_xx, m_xy, m_yy = 2 * moments
    d_a, d_c = a * m_xx + b * m_xy, b * m_xy + c * m_yy
    d_b = (a + c) * m_xy + b * (m_xx + m_yy)
    d_e1, d_e2 = circularise_pullback(row[2], row[3], d_a, d_b, d_c)
    d_u, d_v = stretch(a, b, c, m_x, m_y)
    d_dx, d_dy = stretch(a, b, c, d_u, d_v)
    d_row[1] -= (a * d_a + b * d_b + c * d_c) / row[1]
    d_row[2] += d_e1 / row[1]
    d_row[3] += d_e2 / row[1]
    d_row[4] -= d_dx
    d_row[5] -= d_dy


class Elliptical(Light):
    """A sum of components of one kind. A parameter is a scalar for all, or a vector."""

    #: The attributes that make the table's columns.
    columns: ClassVar[tuple[str, ...]]
    _joined: Value = None

    @property
    def table(self) -> Value:
        if self._joined is not None:
            return self._joined
        return table(*(getattr(self, name) for name in self.columns))

    @property
    def components(self) -> list[Self]:
        """Each component as a profile of its own. The parameters must be numbers."""
        if self.symbolic:
            raise ValueError("components can be listed only when every parameter is a number")
        return [self._with(row) for row in self.table]

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> list[Self]:
        # A subclass of the user's may hold more than the table does.
        if len(parts) == 1 or "columns" not in vars(cls):
            return list(parts)
        tables = [part.table for part in parts]
        joined = namespace(*tables).concatenate(tables)
        merged = parts[0]._with(joined.T)
        # Taking the table apart and stacking it again would only lengthen the graph.
        merged._joined = joined
        return [merged]

    def _with(self, columns: Value) -> Self:
        twin = copy(self)
        twin._joined = None
        for index, name in enumerate(self.columns):
            setattr(twin, name, columns[index])
        return twin
