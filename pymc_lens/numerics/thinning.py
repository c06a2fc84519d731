"""Fewer draws, for work that is too slow or too large to do on all of them."""

import xarray as xr


def thinned(trace: xr.DataTree, each: int) -> xr.Dataset:
    """The posterior at no more than `each` draws a chain, evenly spaced."""
    posterior = trace["posterior"].to_dataset()
    return posterior.isel(draw=slice(None, None, -(-posterior.sizes["draw"] // each)))
