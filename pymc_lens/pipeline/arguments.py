"""The arguments of the command line. Their defaults are those of the Python functions."""

import re
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from typing import Any, NoReturn

from pymc_lens import __version__
from pymc_lens.pipeline.options import CHOICES, Options


class _Parser(ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(argument_default=SUPPRESS, allow_abbrev=False, **keywords)
        # So that "--satellite -0.1,0.5" is a value, as it is by itself from Python 3.14.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        print(f"{self.prog}: {message}", file=sys.stderr)
        raise SystemExit(2)


def _pair(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected two numbers as X,Y, not {text!r}") from None
    return x, y


def parser() -> ArgumentParser:
    top = _Parser(prog="pymc-lens", description="Strong gravitational lens modelling in PyMC.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, out: bool | None = True) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".")
        if out is not None:
            sub.add_argument("--out", required=out, metavar="DIR", help="the result folder")
            sub.add_argument("--overwrite", action="store_true", help="replace a result there")
        sub.add_argument("--quiet", dest="progress", action="store_false", help="no progress bars")
        return sub

    demo = command("demo", "simulate a lens like RXJ1131-1231, and fit it", out=False)
    demo.add_argument("--seed", type=int, metavar="N")

    fit = command("fit", "find the lens in an image, and sample its posterior")
    fit.add_argument("image", nargs="+", metavar="IMAGE", help="FITS; several for several bands")
    fit.add_argument("--cores", type=int, metavar="N", help="processes (default: up to 4)")
    _file_options(fit.add_argument_group("files (give each once, or once for each image)"))
    _model_options(fit)

    positions = command("positions", "fit a lens to the positions of a quasar's images")
    positions.add_argument("table", metavar="TABLE", help="x, y, sigma and optionally name")
    positions.add_argument("--mass", choices=("sie", "piep"), help="default: sie")
    positions.add_argument("--centre-sigma", type=float, metavar="ARCSEC", help="default: 0.05")
    positions.add_argument("--likelihood", choices=("image", "spread"), help="default: image")
    positions.add_argument("--seed", type=int, metavar="N")

    compare = command("compare", "rank fits of the same data by evidence", out=None)
    compare.add_argument("folders", nargs="+", metavar="DIR")

    batch = command("batch", "fit one lens for each row of a table")
    batch.add_argument("table", metavar="TABLE", help="name, image, psf and any option of fit")
    batch.add_argument("--scheduler", metavar="ADDRESS", help="of your own Dask cluster")
    batch.add_argument("--workers", type=int, metavar="N", help="of the local cluster")
    _model_options(batch)
    return top


def _file_options(group: Any) -> None:
    def each(flag: str, kind: type, purpose: str, **more: Any) -> None:
        name = {str: "FILE", float: "X"}[kind]
        more = {"metavar": name, "action": "append"} | more
        group.add_argument(flag, type=kind, help=purpose, **more)

    each("--psf", str, "the PSF or a star; repeat it to stack stars", required=True)
    each("--sigma", str, "the noise of each pixel")
    each("--weight", str, "its inverse variance")
    each("--variance", str, "its variance")
    each("--mask", str, "FITS, nonzero where pixels are left out, or DS9 regions")
    each("--pixel-scale", float, "where there is no WCS", metavar="ARCSEC")
    each("--exposure", float, "for an image in electrons a second", metavar="SECONDS")
    each("--zero-point", float, "AB, for the mass-to-light ratio", metavar="MAG")
    add = group.add_argument
    add("--position", metavar="RA,DEC", help="cut a larger image here")
    add("--pixel", type=_pair, metavar="COLUMN,ROW", help="or here, counted from 0")
    add("--size", type=float, metavar="ARCSEC", help="the side of that cut")
    add("--psf-oversampling", type=int, metavar="N", help="where the PSF's header does not say")
    add("--psf-pixel-scale", type=float, metavar="ARCSEC", help="likewise")


def _model_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("model").add_argument
    purposes = {
        "mass": "always with external shear",
        "source": "free-form, or a sum of Sersics",
        "lens_light": "a dozen Gaussians, or two Sersics",
        "atoms": "of several widths, or of one pixel",
        "noise": "between neighbouring pixels",
    }
    for name, allowed in CHOICES.items():
        purpose = f"{purposes[name]} (default: {getattr(Options, name)})"
        add("--" + name.replace("_", "-"), choices=allowed, help=purpose)
    point: dict[str, Any] = {"type": _pair, "metavar": "X,Y"}
    add("--quasar", action="store_true", help="the source has a point-like nucleus")
    add("--satellite", dest="satellites", action="append", **point, help="an SIS with light")
    add(
        "--tie-quasar",
        action=BooleanOptionalAction,
        help="fit its positions too (default: unless piep)",
    )
    add("--dust", action="store_true", help="a smooth transmission map on the lensed light")
    add("--fixed-lens", action="store_true", help="hold the lens at the Sersic fit")
    add("--temperature", type=float, metavar="T", help="divides the log-likelihood")
    add("--z-lens", type=float, metavar="Z")
    add("--z-source", type=float, metavar="Z")

    add = command.add_argument_group("in place of automatic choices").add_argument
    add("--centre", **point, help="the lens galaxy, from the middle of the frame")
    add("--quasar-image", dest="quasar_images", action="append", **point, help="from the galaxy")
    add("--radius", type=float, metavar="ARCSEC", help="of the fitted region")
    add("--no-auto-mask", dest="auto_mask", action="store_false", help="mask nothing more")
    add("--no-refine-psf", dest="refine_psf", action="store_false", help="use the PSF as given")
    add("--sersics", type=int, metavar="N", help=f"at most (default: {Options.sersics})")
    add("--supersampling", type=int, metavar="N", help="rays along a pixel's side")
    add("--source-pixels", type=int, metavar="N", help="along the source grid's side")
    add("--source-scale", type=float, metavar="ARCSEC", help="their size")

    add = command.add_argument_group("sampling").add_argument
    add("--seed", type=int, metavar="N", help=f"default: {Options.seed}")
    add("--ess", type=float, metavar="N", help=f"stop at this bulk ESS (default: {Options.ess:g})")
    add("--max-draws", type=int, metavar="N", help=f"a chain (default: {Options.max_draws})")
