"""The prior on atoms, and the PyMC variable that holds them.

For each width, atoms are a Poisson process over the grid with exponential fluxes. The expected
number has a gamma prior, and the mean flux an inverse-gamma one.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from pymc_lens.atoms.lattice import FLUX, WIDTH, Lattice
from pymc_lens.imaging.data import Imaging
from pymc_lens.numerics.arrays import Array, Value
from pymc_lens.numerics.op import Kernel


@dataclass(frozen=True, eq=False)
class AtomPrior:
    """`count`, `flux` and the two shapes have one entry for each width.

    `count` is the mean of the expected number, and `flux` the harmonic mean of the mean flux.
    """

    lattice: Lattice
    count: Array
    count_shape: Array
    flux: Array
    flux_shape: Array

    @classmethod
    def of(cls, variable: Value) -> "AtomPrior":
        """The prior of a model's atom variable."""
        geometry, hyper, _ = variable.owner.op.dist_params(variable.owner)
        pixels, scale, x, y, one_pixel = geometry.get_value().tolist()
        hyper = hyper.get_value()
        return cls(Lattice(int(pixels), scale, (x, y), hyper.shape[1], bool(one_pixel)), *hyper)

    def draw_rates(self, atoms: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Atoms per source pixel and their mean flux, given the atoms in lattice units."""
        level, levels = atoms[:, WIDTH].astype(int), self.lattice.levels
        number = np.bincount(level, minlength=levels)
        total = np.bincount(level, atoms[:, FLUX], minlength=levels)
        expected = rng.gamma(self.count_shape + number) / (self.count_shape / self.count + 1)
        mean = (self.flux_shape * self.flux + total) / rng.gamma(self.flux_shape + number)
        return expected / self.lattice.pixels**2, mean


def _flat(atoms: Array) -> tuple[Array]:
    """Atoms have no gradient: only AtomStep can sample them, and pm.sample() assigns it."""
    return (np.array([0.0 if atoms[:, FLUX].min() >= 0 else -np.inf]),)


_guard = Kernel(_flat, None, inputs="f2", outputs="f1")


class AtomRV(SymbolicRandomVariable):
    name = "atom_source"
    extended_signature = "[rng],[size],(g),(h,l),(n)->[rng],(n,p)"
    _print_name = ("Atoms", "\\operatorname{Atoms}")

    @classmethod
    def rv_op(cls, *parameters: Value, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        if not (rv_size_is_none(size) or size.type.shape == (0,)):
            raise ValueError("an atom variable holds one source; add a variable for each")
        seed, inner = rng.type(), [pt.as_tensor(parameter).type() for parameter in parameters]
        geometry, hyper, rows = inner
        count, count_shape, flux, flux_shape = (hyper[i] for i in range(4))
        more = {"return_next_rng": True}
        state, expected = pt.random.gamma(count_shape, scale=count / count_shape, rng=seed, **more)
        state, number = pt.random.poisson(expected, rng=state, **more)
        state, rate = pt.random.gamma(flux_shape, scale=1 / (flux_shape * flux), rng=state, **more)
        state, unit = pt.random.uniform(size=(3, rows.shape[0]), rng=state, **more)
        level = (rows[:, None] >= pt.cumsum(number)[:-1]).sum(axis=1)
        x, y = ((unit[i] - 0.5) * geometry[0] * geometry[1] + geometry[2 + i] for i in (0, 1))
        columns = [x, y, geometry[1] * 2.0**level, -pt.log1p(-unit[2]) / rate[level]]
        table = pt.stack(columns, axis=1) * (rows < number.sum())[:, None]
        return cls(inputs=[seed, size, *inner], outputs=[state, table])(rng, size, *parameters)


class Atoms(Distribution):
    """A padded table of atoms. Its density is left to `AtomStep`, which varies their number."""

    rv_type = AtomRV
    rv_op = AtomRV.rv_op

    @classmethod
    def dist(cls, prior: AtomPrior, capacity: int, shape: Any = None) -> Any:
        lattice = prior.lattice
        geometry = np.array(
            [lattice.pixels, lattice.pixel_scale, *lattice.centre, lattice.one_pixel]
        )
        hyper = np.array([prior.count, prior.count_shape, prior.flux, prior.flux_shape])
        return super().dist([pytensor.shared(a) for a in (geometry, hyper, np.arange(capacity))])

    def support_point(rv: Value, size: Value, geometry: Value, hyper: Value, rows: Value) -> Value:
        return pt.zeros((rows.shape[0], 4))

    def logp(value: Value, *parameters: Value) -> Value:
        return _guard(value)[0]


def faintest_flux(data: Imaging, lattice: Lattice) -> Array:
    """For each width, the flux at which an unlensed atom would have unit signal-to-noise."""
    steps = np.diff(np.where(data.mask, np.nan, data.image), axis=1)
    noise = 1.4826 * np.nanmedian(np.abs(steps)) / math.sqrt(2)
    if not noise > 0:
        noise = np.median(data.sigma[~data.mask])
    width = 0.7 * lattice.spacings * lattice.pixel_scale / data.grid.pixel_scale
    return noise * np.sqrt(4 * np.pi * width**2 + 1 / np.sum(data.psf.kernel**2))
