"""A positive source made of a varying number of atoms."""

import numpy as np
import pymc as pm
import pytensor

import pymc_lens.atoms.step  # noqa: F401  (registers the step method with pm.sample)
from pymc_lens.atoms.frame import SourceFrame
from pymc_lens.atoms.lattice import FLUX, PROPERTIES, Lattice, default_levels, paint
from pymc_lens.atoms.prior import AtomPrior, Atoms, faintest_flux
from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.light.pixelated import Pixelated, to_pixels
from pymc_lens.mass.base import Mass
from pymc_lens.numerics.arrays import Array, Value, as_value, is_symbolic

MOST_PIXELS = 400
_FIXED = 1e12  # A gamma shape so large that it leaves no spread.


class AtomSource(Pixelated):
    """Adds a table of atoms (x, y, width, flux) to the model, and is their light.

    Parameters
    ----------
    data
        The image that the source is seen in. It sets the defaults of `pixel_scale` (0.3 of its
        own) and `flux` (about the faintest atom that it could show).
    pixels, pixel_scale, centre
        The square grid, in arcseconds.
    widths
        How many: they are 1, 2, 4 … pixels. By default the widest is about a sixth of the grid.
    one_pixel
        Every atom fills one pixel, as in Brewer & Lewis (2008).
    count, flux
        The typical number of atoms and their typical flux: one number, or one for each width.
    count_shape, flux_shape
        Gamma shapes of the priors on those two, which are inferred; `inf` fixes them.
    capacity
        Rows in the table. Sampling fails if the atoms fill it.
    """

    def __init__(
        self,
        name: str,
        data: Imaging | None = None,
        *,
        pixels: int = 128,
        pixel_scale: float | None = None,
        centre: tuple[float, float] = (0.0, 0.0),
        widths: int | None = None,
        one_pixel: bool = False,
        count: float | Array = 30.0,
        flux: float | Array | None = None,
        count_shape: float = 1.0,
        flux_shape: float = 1.0,
        capacity: int | None = None,
    ) -> None:
        if is_symbolic(pixel_scale, *centre, count, flux, count_shape, flux_shape):
            raise TypeError(
                "the grid and hyperpriors of an AtomSource must be numbers: the atom step "
                "infers the number and mean flux of atoms by itself"
            )
        if data is None and (flux is None or pixel_scale is None):
            raise InputError("an AtomSource needs the data, or both pixel_scale and flux")
        if data is not None and pixel_scale is None:
            pixel_scale = 0.3 * data.grid.pixel_scale
        assert pixel_scale is not None
        if not (1 <= pixels <= MOST_PIXELS and pixel_scale > 0):
            raise InputError(
                f"a source grid has 1 to {MOST_PIXELS} pixels a side, of positive size"
            )
        if widths is None:
            widths = 1 if one_pixel else default_levels(pixels)
        if not 1 <= 2 ** (widths - 1) <= (1 if one_pixel else pixels):
            raise InputError(f"{widths} widths of atom do not suit this grid")
        self.lattice = Lattice(pixels, pixel_scale, centre, widths, one_pixel)
        if data is not None and flux is None:
            flux = faintest_flux(data, self.lattice)

        values = (count, min(count_shape, _FIXED), flux, min(flux_shape, _FIXED))
        hyper = np.array([np.broadcast_to(np.asarray(value, float), widths) for value in values])
        if not np.all((hyper > 0) & np.isfinite(hyper)):
            raise InputError("count, flux and their shapes must be positive")
        capacity = capacity or (20_000 if one_pixel else 2000)
        if hyper[0].sum() > capacity / 2:
            raise InputError(f"a capacity of {capacity} is too small for that many atoms")

        model = pm.modelcontext(None)
        model.add_coord(f"{name}_atom", np.arange(capacity))
        model.add_coord("atom_property", PROPERTIES)
        prior, dims = AtomPrior(self.lattice, *hyper), (f"{name}_atom", "atom_property")
        self.atoms = Atoms(name, prior, capacity, dims=dims)
        image = paint(self.atoms, *map(pytensor.shared, self.lattice.arrays))
        super().__init__(image, pytensor.shared(to_pixels(self.lattice.grid)))

    @property
    def total_flux(self) -> Value:
        """The sum of the atoms' fluxes."""
        return self.atoms[:, FLUX].sum()

    def following(self, lens: Mass, frame: SourceFrame) -> Pixelated:
        """This source on a grid that moves with the lens, which helps the two mix."""
        return Pixelated(self.image, self.affine @ frame.matrix(lens))

    def draw(self, table: Array) -> Array:
        """The brightness per square arcsecond on `lattice.grid`, for one draw of the atoms."""
        return self.lattice.image(as_value(table))
