"""Figures 1 to 8 and Table 2 of Brewer & Lewis (2008), from a public image of RXS J1131-1231.

python examples/rxj1131.py OUT [--data FOLDER] [--draws N]

Without a folder, the image and the PSF are downloaded. A rerun carries on where it stopped.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
from astropy.utils.data import download_file
from matplotlib.figure import Figure
from scipy import special, stats

import pymc_lens as pl
from pymc_lens.numerics.ellipse import axis_ratio, major_axis
from pymc_lens.numerics.grid import Grid
from pymc_lens.pipeline.products import fit_maps
from pymc_lens.results import panels
from pymc_lens.results.summary import with_derived

ORIGIN = (
    "https://raw.githubusercontent.com/phdenzel/delays/bb10b8889b16893edb3a1f42b903dc3ccd0cbe74"
)
FILES = {
    "data/delay_qsos/RXJ1131-1231.fits": (
        "4b0c84ac52d0a447ad9caf0d86ffbb987d30241b84e001f2b672be48a603dc02"
    ),
    "psf/tinytim_ACSF555W.fits": "3a41af7643e28d60fdbae3fa6f6ce3bab1809a70b8e8a509f70ccb53f59a8637",
}
MODEL = {"quasar": True, "mass": "piep", "lens_light": "sersic", "z_lens": 0.295, "z_source": 0.658}
ATOMS = {"atoms": "pixel", "source_pixels": 200, "source_scale": 0.015}
LENS = (
    "einstein_radius",
    "axis_ratio",
    "position_angle",
    "centre_x",
    "centre_y",
    "shear",
    "shear_angle",
)
_CUTS = {"position_angle": 20, "shear_angle": -90}  # Where the axes of angles begin, in degrees.


def inputs(folder, origin=ORIGIN):
    for name, checksum in FILES.items():
        path = folder / Path(name).name if folder else download_file(f"{origin}/{name}", cache=True)
        if hashlib.sha256(Path(path).read_bytes()).hexdigest() != checksum:
            raise SystemExit(f"{path} is not the published {name}: its checksum differs")
        yield path


def under_table_1(fit):
    """The fit's trace, resampled from the default priors on the lens and noise to the paper's."""
    draws = fit.trace["posterior"].to_dataset().stack(sample=("chain", "draw"))
    priors, log_weight = fit.recipe.scene.priors, np.zeros(draws.sizes["sample"])
    for name in priors.keys() & {
        *LENS,
        "e1",
        "e2",
        "gamma1",
        "gamma2",
        "noise_sigma_a",
        "noise_sigma_b",
    }:
        value = draws[name].to_numpy()
        log_weight += priors[name].standardise(value) ** 2 / 2 + (
            np.log(value) if priors[name].log else 0
        )
    if "e1" in priors:
        b, q, gamma = (
            draws[name].to_numpy() for name in ("einstein_radius", "axis_ratio", "shear")
        )
        log_weight += stats.norm.logpdf(b, 1.8, 0.5) + stats.norm.logpdf(q, 0.9, 0.2) - gamma / 0.1
        log_weight -= (draws["centre_x"] ** 2 + draws["centre_y"] ** 2).to_numpy() / 2
        log_weight += np.log((1 + q) ** 3 / (1 - q) / gamma)  # From polar to Cartesian components.
    chances = special.softmax(log_weight)
    chosen = np.searchsorted(np.cumsum(chances), (np.arange(chances.size) + 0.5) / chances.size)
    kept = draws.isel(sample=chosen).drop_vars(["sample", "chain", "draw"])
    trace = fit.trace.copy()
    trace["posterior"] = (
        kept.assign_coords(draws["sample"].coords).unstack().transpose("chain", "draw", ...)
    )
    return trace


def picture(path, *views):
    """Each view is a title, an image, its grid, a style for `imshow`, and maybe curves."""
    figure, axes = panels.panel_row(len(views))
    for ax, (title, image, grid, style, *curves) in zip(axes, views, strict=True):
        panels.caption(ax, title, panels.show(ax, image, grid, **{"cmap": "magma"} | style))
        panels.frame(ax, *grid.coordinates())
        if curves:
            panels.draw_curves(ax, *curves, color="white", linewidth=0.6)
    figure.savefig(path, dpi=150)


def model_and_residuals(path, band):
    data = band.data
    style = {"norm": panels.stretch(data.image[~data.mask], top=99)}
    residuals = (
        "Standardised residuals",
        band.residuals,
        data.grid,
        {"cmap": "RdBu_r", "clim": (-5, 5)},
    )
    picture(path, ("Model", np.where(data.mask, np.nan, band.model), data.grid, style), residuals)


def mean_source(title, maps):
    source = maps.bands[0].source
    style = {"norm": panels.stretch(source.mean, top=99.9, depth=10)}
    return title, source.mean, source.grid, style, maps.curves, "caustic"


def compare_lenses(path, traces):
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    for ax, name in zip(figure.subplots(2, 4).flat, (*LENS, None), strict=True):
        for (label, trace), colour in zip(traces.items(), ("C0", "C3", "black"), strict=True):
            if name is None:
                ax.plot([], color=colour, label=label)
                continue
            values = with_derived(trace)["posterior"][name].to_numpy().ravel()
            values = (values - _CUTS[name]) % 180 + _CUTS[name] if name in _CUTS else values
            counts, edges = np.histogram(values, 25)
            ax.stairs(counts / counts.max(), edges, color=colour)
            print(f"{name:16} {label:34} {np.median(values):8.3f} ± {values.std():.3f}")
        ax.set(xlabel=name, yticks=[]) if name else (ax.legend(loc="center"), ax.axis("off"))
    figure.savefig(path, dpi=130)


def table_2(trace):
    """The lens galaxy as I₀ exp(−(R/L)^α), in the paper's unit of brightness, and the noise."""
    draws = {name: values.to_numpy() for name, values in trace["posterior"].data_vars.items()}
    unit = draws["quasar_flux"].max(axis=-1, keepdims=True) / 20
    n, shape = draws["galaxy_n"], (draws["galaxy_e1"], draws["galaxy_e2"])
    constant = special.gammaincinv(2 * n, 0.5)
    rows = {
        "Peak brightness": draws["galaxy_amplitude"] * np.exp(constant) / unit,
        "Axis ratio": axis_ratio(*shape),
        "x": draws["galaxy_x"],
        "y": draws["galaxy_y"],
        "Scale radius": draws["galaxy_radius"] / constant**n,
        "Angle from +x, degrees": np.degrees(major_axis(*shape)),
        "Slope α": 1 / n,
        "σa, electrons/s": draws["noise_sigma_a"][..., None],
        "σb": draws["noise_sigma_b"][..., None],
    }
    order = np.argsort(draws["galaxy_radius"].mean(axis=(0, 1)))
    lines = ["| | Compact | Diffuse |", "|---|---|---|"]
    for name, values in rows.items():
        columns = [values[..., k] for k in (order if values.shape[-1] > 1 else [0])]
        lines.append(
            f"| {name} | " + " | ".join(f"{c.mean():.3g} ± {c.std():.2g}" for c in columns) + " |"
        )
    return "\n".join(lines) + "\n"


def main(out, data, draws):
    image, psf = inputs(data)
    raw = pl.Imaging.from_fits(image, psf=psf)

    def run(name, draws=draws, **options):
        fit = pl.fit(raw, out=out / name, max_draws=draws, **MODEL, **options)
        print(name, *fit.summary["warnings"], sep="\n  ")
        trace = under_table_1(fit)
        return fit, trace, fit_maps(fit.recipe, trace, fit.positions)

    fit, trace, maps = run("sersic", 5 * draws, source="sersic")
    band, grid = maps.bands[0], maps.bands[0].data.grid
    # Where the PSF's error rules the noise, pixels count as little as the paper's masked ones.
    noise = fit.recipe.scene.noise(fit.values(), 0)
    ignored = band.data.mask | (noise["extra_variance"] > 100 * noise["sigma_a"] ** 2)
    picture(
        out / "figure1.png",
        ("Image, log₁₀", np.log10(band.data.image.clip(0.05, 20)), grid, {}),
        (
            "Pixels that count, linear",
            np.where(ignored, np.nan, band.data.image),
            grid,
            {"clim": (0.04, 0.6)},
        ),
    )
    kernels = {"Tiny Tim": raw.psf.kernel, "Fitted to the quasars": band.data.psf.kernel}
    picture(
        out / "figure2.png",
        *(
            (f"{title}, log₁₀", np.log10(k.clip(1e-6)), Grid.regular(k.shape, 0.05), {})
            for title, k in kernels.items()
        ),
    )
    arcs = ("Lensed", band.components["source"], grid, {}, maps.curves, "critical")
    picture(out / "figure4.png", mean_source("Six Sersics", maps), arcs)
    model_and_residuals(out / "figure5.png", band)
    (out / "table2.md").write_text(table_2(trace), "utf-8")

    _, _, maps = run("fixed", fixed_lens=True, **ATOMS)
    picture(out / "figure6.png", mean_source("Mean source, lens fixed", maps))
    model_and_residuals(out / "figure7.png", maps.bands[0])

    _, trace, maps = run("hot", temperature=10.0, **ATOMS)
    source = maps.bands[0].source
    lit = ("P(pixel is not zero)", source.detection, source.grid, {"cmap": "Greys", "clim": (0, 1)})
    picture(out / "figure8.png", mean_source("Mean source, T = 10", maps), lit)

    traces = {}
    for name, sigma in {"weak": 1.0, "strong": 0.049}.items():
        paper = {"likelihood": "spread", "priors": "paper", "seed": 0}
        found = pl.fit_positions(fit.positions, out / name, "piep", sigma, **paper)
        traces[f"positions, {name} prior on the centre"] = found.trace
    compare_lenses(out / "figure3.png", traces | {"whole image, T = 10": trace})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, help="the folder of the image and the PSF")
    parser.add_argument(
        "--draws", type=int, default=50, help="a chain; the Sersic fit takes five times as many"
    )
    main(**vars(parser.parse_args()))
