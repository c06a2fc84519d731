"""What mass and light profiles share."""

from typing import Any

from pymc_lens.numerics.arrays import is_symbolic


class Profile:
    """Keeps its parameters as attributes, each a number or a PyTensor expression."""

    @property
    def symbolic(self) -> bool:
        """Whether any parameter is an expression. If none is, built-in profiles run at once."""
        return _holds_expression(list(vars(self).values()))


def _holds_expression(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_expression, value))
    return value.symbolic if isinstance(value, Profile) else is_symbolic(value)
