"""The whole fit, from files to a result folder."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from pymc_lens.errors import InputError
from pymc_lens.imaging.data import Imaging
from pymc_lens.pipeline.options import Options
from pymc_lens.pipeline.result import Result, load
from pymc_lens.store.files import PathLike
from pymc_lens.store.folder import ResultFolder

_OUTPUTS = ("posterior.nc", "summary.json", "source.fits", "model.fits", "report.html")
#: These change no draw, so a finished fit takes new values without starting again.
_AFTERWARDS = ("ess", "max_draws")
_EACH_BAND = ("psf", "sigma", "weight", "variance", "mask", "pixel_scale", "exposure", "zero_point")


def fit(
    image: PathLike | Imaging | Sequence[PathLike | Imaging],
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    cores: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Find the lens in an image, sample its posterior, and write a result folder.

    Parameters
    ----------
    image
        A FITS file or an `Imaging`, or a list of them for several bands of one lens.
    out
        The folder; by default a new temporary one. The same call resumes an unfinished fit and
        returns a finished one at once; a larger `ess` or `max_draws` extends it.
    overwrite
        Replace a result whose inputs differ.
    cores
        Processes to use; by default up to four. The draws do not depend on it.
    options
        The fields of `Options`, and for files the keywords of `Imaging.from_fits`, such as `psf`
        and `sigma`. With several files, those take one value or a list of one for each.
    """
    names = {field.name for field in fields(Options)}
    chosen = Options(**{name: value for name, value in options.items() if name in names})
    reading = {name: v for name, v in options.items() if name not in names and v is not None}
    if cores is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if not cores or cores < 1:
        raise InputError(f"cores must be at least 1, not {cores}")
    images = [image] if isinstance(image, str | os.PathLike | Imaging) else list(image)
    bands = _read(images, reading)

    inputs = {name: value for name, value in asdict(chosen).items() if name not in _AFTERWARDS}
    inputs["images"] = [band.replace(name="") for band in bands]
    given = [*images, *(v for value in reading.values() for v in _as_list(value))]
    files = [Path(item) for item in given if isinstance(item, str | os.PathLike)]
    out = tempfile.mkdtemp(prefix="pymc-lens-") if out is None else out
    with ResultFolder(out, inputs, overwrite, protect=files) as folder:
        if folder.status is not None and _asks_more(chosen, load(out)):
            folder.reopen()
        if folder.status is None:
            for name in _OUTPUTS:
                folder.file(name)  # Refuses a clash with an input now, and not after the work.
            from pymc_lens.pipeline.stages import run

            run(bands, chosen, folder, cores, progress)
        return load(out)


def _asks_more(options: Options, done: Result) -> bool:
    before = done.summary["options"]
    return any(getattr(options, name) > before[name] for name in _AFTERWARDS)


def _as_list(value: Any) -> list:
    return list(value) if isinstance(value, list | tuple) else [value]


def _read(images: Sequence[Any], reading: dict[str, Any]) -> list[Imaging]:
    if not images:
        raise InputError("a fit needs an image")
    if any(isinstance(image, Imaging) for image in images):
        if reading or not all(isinstance(image, Imaging) for image in images):
            extra = f"{next(iter(reading))!r}" if reading else "a file"
            raise InputError(f"{extra} does not go with an Imaging, which holds its own")
        return list(images)
    if "psf" not in reading:
        raise InputError(f"{images[0]}: needs a PSF")
    each: list[dict[str, Any]] = [dict(reading) for _ in images]
    for name in reading.keys() & _EACH_BAND:
        values = _as_list(reading[name])
        if name == "psf" and len(images) == 1 and len(values) > 1:
            continue  # Several stars make one PSF.
        if len(values) not in (1, len(images)):
            raise InputError(f"{name} has {len(values)} values for {len(images)} images")
        for band, keywords in enumerate(each):
            keywords[name] = values[band % len(values)]
    return [Imaging.from_fits(path, **own) for path, own in zip(images, each, strict=True)]
