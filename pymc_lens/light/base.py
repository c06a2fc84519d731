"""What every light profile offers."""

from collections.abc import Callable, Sequence
from typing import Self

from pymc_lens.light.rays import Rays
from pymc_lens.numerics.arrays import Value
from pymc_lens.numerics.at_once import wrap_methods
from pymc_lens.numerics.profile import Profile


class Light(Profile):
    """A surface brightness, in image units per square arcsecond.

    A profile of your own is a subclass that defines `brightness` as a PyTensor expression.
    Profiles add with `+`.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        wrap_methods(cls, "brightness")

    def brightness(self, x: Value, y: Value) -> Value:
        raise NotImplementedError(f"{type(self).__name__} has no brightness at a point")

    def pixel_means(self, rays: Rays) -> Value:
        """The mean brightness in each pixel of the rays' grid."""
        return rays.average(self.brightness(rays.x, rays.y))

    @property
    def parts(self) -> list["Light"]:
        return [self]

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> list[Self]:
        """Join profiles of this kind, where one kernel call can evaluate them all."""
        return list(parts)

    def __add__(self, other: "Light") -> "LightSum":
        if not isinstance(other, Light):
            return NotImplemented
        return LightSum(self.parts + other.parts)

    def __radd__(self, other: int) -> "Light":
        return self if other == 0 else NotImplemented


class LightSum(Light):
    def __init__(self, terms: Sequence[Light]) -> None:
        self.terms = list(terms)

    @property
    def parts(self) -> list[Light]:
        return self.terms

    def brightness(self, x: Value, y: Value) -> Value:
        return self._total(lambda part: part.brightness(x, y))

    def pixel_means(self, rays: Rays) -> Value:
        return self._total(lambda part: part.pixel_means(rays))

    def _total(self, evaluate: Callable[[Light], Value]) -> Value:
        kinds: dict[type[Light], list[Light]] = {}
        for part in self.terms:
            kinds.setdefault(type(part), []).append(part)
        first, *rest = (evaluate(p) for kind, parts in kinds.items() for p in kind.merge(parts))
        return sum(rest, first)
