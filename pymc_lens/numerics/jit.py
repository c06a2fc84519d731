"""The Numba settings that every kernel shares."""

from typing import Any

import numba

# Division by zero must not branch, or loops stay scalar. "nnan" and "ninf" are left out of the
# fast-math flags because an impossible parameter travels to the likelihood as NaN.
OPTIONS: dict[str, Any] = {
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"arcp", "contract", "nsz", "reassoc"},
}

#: Compile a function and keep it on disk.
jit = numba.njit(**OPTIONS)

#: Compile a small function into its callers, so that their loops still vectorise.
inline = numba.njit(**OPTIONS, forceinline=True)
