"""A flat background."""

from pymc_lens.imaging.render import PixelLight, Renderer
from pymc_lens.numerics.arrays import Value, as_value


class Sky(PixelLight):
    """The same `level` in every pixel, in the image's unit."""

    def __init__(self, level: Value) -> None:
        self.level = as_value(level)

    def image(self, renderer: Renderer) -> Value:
        return self.level
