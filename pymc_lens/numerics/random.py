"""A PyMC random variable that is drawn by a PyTensor graph, one item at a time."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from pymc_lens.numerics.arrays import Value


class SingleRV(SymbolicRandomVariable):
    @staticmethod
    def draw(rng: Value, *parameters: Value) -> tuple[Value, Value]:
        """The generator's next state, and one draw."""
        raise NotImplementedError

    @classmethod
    def rv_op(cls, *parameters: Value, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if not (rv_size_is_none(size) or size.type.shape == (0,)):
            raise ValueError(f"{cls.name} takes no size: add a variable for each one")
        seed, inner = rng.type(), [pt.as_tensor(parameter).type() for parameter in parameters]
        op = cls(inputs=[seed, size, *inner], outputs=list(cls.draw(seed, *inner)))
        return op(rng, size, *parameters)
