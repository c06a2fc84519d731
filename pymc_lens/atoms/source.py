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
TAIL = 0.5
_FIXED = 1e12  # A gamma shape so large that it leaves no spread.


class AtomSource(Pixelated):
    """Adds a table of atoms (x, y, width, flux) to the model, and is their light.

    Parameters
    ----------
    data
        The image that the source is seen in. It sets the defaults of `pixel_scale` (0.3 of its
        own, or 0.6 without supersampling), `faint` (the faintest atom that it could show) and
        `bright` (1% of its light).
    pixels, pixel_scale, centre
        The square grid, in arcseconds.
    widths
        How many: they are 1, 2, 4 … pixels. By default the widest is about a sixth of the grid.
    one_pixel
        Every atom fills one pixel and has an exponential flux, as in Brewer & Lewis (2008).
    count, count_shape
        The mean and the gamma shape of the prior on the expected number of atoms of each width,
        which is inferred; a shape of `inf` fixes it.
    faint, bright, tail
        An atom's flux exceeds f with probability (1 + f / faint)^(−tail) · exp(−f / bright).
        These and `count` take one number, or one for each width.
    where
        An image on the grid: the relative chance of an atom in each pixel. By default, uniform.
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
        count_shape: float = 1.0,
        faint: float | Array | None = None,
        bright: float | Array | None = None,
        tail: float | None = None,
        where: Array | None = None,
        capacity: int | None = None,
    ) -> None:
        if is_symbolic(pixel_scale, *centre, count, count_shape, faint, bright, tail, where):
            raise TypeError(
                "the grid and hyperpriors of an AtomSource must be numbers: the atom step "
                "infers the number of atoms by itself"
            )
        tail = (0.0 if one_pixel else TAIL) if tail is None else tail
        faint = bright if faint is None and tail == 0 else faint
        if data is None and any(value is None for value in (pixel_scale, faint, bright)):
            raise InputError("an AtomSource needs the data, or pixel_scale, faint and bright")
        if data is not None and pixel_scale is None:
            # Atoms much narrower than the rays' spacing could hide between them.
            pixel_scale = max(0.3, 0.6 / float(np.max(data.supersampling))) * data.grid.pixel_scale
        self.lattice = _lattice(pixels, pixel_scale or 0.0, centre, widths, one_pixel)
        if data is not None:
            faint = faintest_flux(data, self.lattice) if faint is None else faint
            light = np.abs(data.image - np.median(data.image[~data.mask]))[~data.mask].sum()
            bright = (light / 100 if tail else faint) if bright is None else bright

        values = (count, min(count_shape, _FIXED), faint, bright, tail)
        hyper = np.array([np.broadcast_to(as_value(v), self.lattice.levels) for v in values])
        if not (np.all(hyper[:4] > 0) and tail >= 0 and np.isfinite(hyper).all()):
            raise InputError("count, count_shape, faint and bright must be positive, and tail too")
        where = np.ones((pixels, pixels)) if where is None else np.asarray(where, float)
        if where.shape != (pixels, pixels) or not (where.min() >= 0 < where.sum() < np.inf):
            raise InputError(f"where must be a {pixels}×{pixels} image of chances")
        capacity = capacity or (20_000 if one_pixel else 2000)
        if hyper[0].sum() > capacity / 2:
            raise InputError(f"a capacity of {capacity} is too small for that many atoms")

        self.data, model = data, pm.modelcontext(None)
        model.add_coord(f"{name}_atom", np.arange(capacity))
        model.add_coord("atom_property", PROPERTIES)
        prior = AtomPrior(self.lattice, where / where.sum(), *hyper)
        self.atoms = Atoms(name, prior, capacity, dims=(f"{name}_atom", "atom_property"))
        image = paint(self.atoms, *map(pytensor.shared, self.lattice.arrays))
        super().__init__(image, pytensor.shared(to_pixels(self.lattice.grid)))

    @property
    def total_flux(self) -> Value:
        """The sum of the atoms' fluxes."""
        return self.atoms[:, FLUX].sum()

    def following(self, lens: Mass, frame: SourceFrame | None = None) -> Pixelated:
        """This source on a grid that moves with the lens. A free lens mixes far better so.

        By default the frame is that of the lens at the model's initial point.
        """
        if frame is None:
            if self.data is None:
                raise InputError("to follow a lens, an AtomSource needs the data or a frame")
            frame = SourceFrame.guess(self.data, lens, self.lattice.grid)
        return Pixelated(self.image, self.affine @ frame.matrix(lens))

    def draw(self, table: Array) -> Array:
        """The brightness per square arcsecond on `lattice.grid`, for one draw of the atoms."""
        return self.lattice.image(as_value(table))


def _lattice(
    pixels: int, scale: float, centre: tuple[float, float], widths: int | None, one_pixel: bool
) -> Lattice:
    if not (1 <= pixels <= MOST_PIXELS and 0 < scale < np.inf):
        raise InputError(f"a source grid has 1 to {MOST_PIXELS} pixels a side, of positive size")
    if widths is None:
        widths = 1 if one_pixel else default_levels(pixels)
    if not 1 <= 2 ** (widths - 1) <= (1 if one_pixel else pixels):
        raise InputError(f"{widths} widths of atom do not suit this grid")
    return Lattice(pixels, scale, centre, widths, one_pixel)
