"""The point-spread function."""

import numpy as np

from pymc_lens.errors import InputError
from pymc_lens.numerics.arrays import Array


class PSF:
    """The image of a point source on the data's pixels, with unit sum.

    `kernel` has odd sides, and a source lies at the centre of its middle pixel. `fine` is the
    same response sampled `oversampling` times more finely: `kernel` is every such sample of it.
    """

    def __init__(self, image: Array) -> None:
        image = np.asarray(image, dtype=float)
        if not image.sum() > 0:
            raise InputError("the PSF is empty")
        self.kernel = self.fine = image / image.sum()
        self.oversampling = 1
