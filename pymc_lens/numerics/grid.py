"""A grid of pixels and its place on the sky."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Grid:
    """Pixel centres at (x, y) = origin + matrix @ (column, row), in arcseconds."""

    shape: tuple[int, int]
    matrix: Array
    origin: Array

    @classmethod
    def regular(
        cls, shape: tuple[int, int], pixel_scale: float, centre: tuple[float, float] = (0.0, 0.0)
    ) -> "Grid":
        """Square pixels with x along the columns, and the middle of the frame at `centre`."""
        middle = (np.array(shape[::-1]) - 1) / 2
        return cls(shape, pixel_scale * np.eye(2), np.asarray(centre) - pixel_scale * middle)

    @property
    def pixel_area(self) -> float:
        (a, b), (c, d) = self.matrix
        return float(abs(a * d - b * c))

    @property
    def pixel_scale(self) -> float:
        return self.pixel_area**0.5

    def to_sky(self, column: Any, row: Any) -> tuple[Any, Any]:
        """(x, y) of pixel coordinates, which may be numbers, arrays or expressions."""
        (a, b), (c, d) = self.matrix
        return a * column + b * row + self.origin[0], c * column + d * row + self.origin[1]

    def to_pixel(self, x: Any, y: Any) -> tuple[Any, Any]:
        """(column, row) of sky coordinates, which may be numbers, arrays or expressions."""
        (a, b), (c, d) = np.linalg.inv(self.matrix)
        dx, dy = x - self.origin[0], y - self.origin[1]
        return dx * a + dy * b, dx * c + dy * d

    def coordinates(self) -> tuple[Array, Array]:
        """x and y of every pixel centre."""
        row, column = np.indices(self.shape)
        return self.to_sky(column, row)

    def axes(self) -> tuple[Array, Array]:
        """Arcseconds along the rows and the columns: y and x, unless the grid is turned."""
        offsets = np.linalg.solve(self.matrix, self.origin)
        steps = np.copysign(np.hypot(*self.matrix), np.diag(self.matrix))
        rows, columns = (np.arange(n) for n in self.shape)
        return steps[1] * (rows + offsets[1]), steps[0] * (columns + offsets[0])

    def distance_from(self, x: float, y: float) -> Array:
        xs, ys = self.coordinates()
        return np.hypot(xs - x, ys - y)

    def window(self, column: int, row: int, shape: tuple[int, int]) -> "Grid":
        """The grid whose first pixel is this one's (column, row), which may lie outside it."""
        return Grid(shape, self.matrix, np.array(self.to_sky(column, row)))
