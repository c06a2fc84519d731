"""Vector maths, pixel grids, and the wrapper that turns a Numba kernel into a PyTensor Op."""
