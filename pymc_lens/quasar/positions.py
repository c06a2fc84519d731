"""The measured positions of a quasar's images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymc_lens.errors import InputError
from pymc_lens.tables import read_table

MAX_IMAGES = 26
_ALIASES = (
    dict.fromkeys(["err", "error", "uncertainty", "sig", "σ", "sigma_arcsec"], "sigma")
    | dict.fromkeys(["image", "label", "id", "component"], "name")
    | {"x_arcsec": "x", "y_arcsec": "y"}
)


@dataclass(init=False, eq=False)
class Positions:
    """Images in arcseconds from the lens galaxy, x west and y north.

    `sigma` is the error of each coordinate. The names default to A, B, C and so on.
    """

    x: NDArray
    y: NDArray
    sigma: NDArray
    names: tuple[str, ...]

    def __init__(
        self, x: ArrayLike, y: ArrayLike, sigma: ArrayLike, names: Sequence[str] | None = None
    ) -> None:
        self.x, self.y, sigma = (np.array(values, float) for values in (x, y, sigma))
        if self.x.ndim != 1 or self.y.shape != self.x.shape or sigma.size not in (1, self.x.size):
            shapes = f"{self.x.shape}, {self.y.shape} and {sigma.shape}"
            raise InputError(f"x, y and sigma must be lists of one length, not of shapes {shapes}")
        count = len(self.x)
        if not 2 <= count <= MAX_IMAGES:
            raise InputError(f"a lensed quasar takes 2 to {MAX_IMAGES} images, not {count}")
        self.sigma = np.full(count, sigma.ravel())
        letters = [chr(ord("A") + index) for index in range(count)]
        self.names = tuple(map(str, letters if names is None else names))
        if len(set(self.names)) != count or len(self.names) != count:
            raise InputError(f"{count} images need {count} different names, not {self.names}")
        for name, *at, error in zip(self.names, self.x, self.y, self.sigma, strict=True):
            if not np.isfinite(at).all():
                raise InputError(f"image {name!r} has no finite position")
            if not 0 < error < np.inf:
                raise InputError(f"image {name!r} has sigma {error:g}, which must be positive")
        for first, second in np.argwhere(np.triu(self._distances(self.x, self.y) == 0, 1)):
            pair = f"{self.names[first]!r} and {self.names[second]!r}"
            raise InputError(f"images {pair} have the same position")

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a text table with the columns x, y, sigma and, optionally, name."""
        rows = read_table(path, required=("x", "y", "sigma"), aliases=_ALIASES)
        x, y, sigma = ([row.number(key, "arcsec") for row in rows] for key in ("x", "y", "sigma"))
        names = [row.text("name") or str(number) for number, row in enumerate(rows, start=1)]
        for row, *at in zip(rows, x, y, strict=True):
            if at == [0, 0]:
                raise row.error("(0, 0) is the lens galaxy: list only images, measured from it")
        try:
            return cls(x, y, sigma, names if any(row.text("name") for row in rows) else None)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def separation(self) -> float:
        """The largest distance between two images, which is about twice the Einstein radius."""
        return float(self._distances(self.x, self.y).max())

    def labelled(self, rough: Mapping[str, tuple[float, float]]) -> "Positions":
        """The same images, with each name in `rough` given to the one nearest its (x, y)."""
        distances = self._distances(*np.transpose(list(rough.values())))
        nearest = distances.argmin(axis=1)
        names: list[Any] = [f"{name}'" if name in rough else name for name in self.names]
        for name, index, row in zip(rough, nearest, np.sort(distances), strict=True):
            if row[0] > row[1] / 2 or np.sum(nearest == index) > 1:
                raise InputError(f"the position given for {name!r} does not single out one image")
            names[index] = name
        return Positions(self.x, self.y, self.sigma, names)

    def _distances(self, x: NDArray, y: NDArray) -> NDArray:
        return np.hypot(x[:, None] - self.x, y[:, None] - self.y)
