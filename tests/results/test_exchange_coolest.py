import json

import numpy as np
import pytest
from astropy.io import fits
from coolest.api.composable_models import ComposableMassModel
from coolest.api.util import get_coordinates
from coolest.template.json import JSONSerializer

import pymc_lens as pl
from pymc_lens.numerics.grid import Grid
from pymc_lens.results.exchange_coolest import read_coolest, write_coolest

X, Y = 2 * np.random.default_rng(0).normal(size=(2, 50))


def load(path):
    return JSONSerializer(str(path.with_suffix(""))).load(verbose=False)


@pytest.mark.parametrize("angle", [0.0, 0.4, np.pi / 2, 2.5, -1.0])
def test_coolest_computes_our_deflections(tmp_path, angle):
    lens = pl.EPL(1.2, 2.2, q=0.7, angle=angle, x=0.1, y=-0.2) + pl.SIE(0.3, q=0.5, angle=1, x=1)
    lens += pl.SIS(0.1, y=2.0) + pl.Shear(gamma=0.08, angle=-angle) + pl.Sheet(0.05)
    path = tmp_path / "lens.json"
    write_coolest(path, lens, z_lens=0.3)
    theirs = ComposableMassModel(load(path), entity_selection="all").evaluate_deflection(X, Y)
    np.testing.assert_allclose(theirs, lens.deflection(X, Y), atol=1e-10, rtol=0)
    np.testing.assert_allclose(read_coolest(path).deflection(X, Y), theirs, atol=1e-10, rtol=0)


def test_a_piep_goes_out_as_pixels_and_comes_back_exactly(tmp_path):
    piep, first = pl.PIEP(1.8, q=0.9, angle=0.3, x=0.2), tmp_path / "first"
    lens = piep + pl.Shear(0.1, 0.02)
    write_coolest(first / "lens.json", lens)
    folder = first.rename(tmp_path / "moved")
    pixels = load(folder / "lens.json").lensing_entities[1].mass_model[0].parameters["pixels"]
    assert list(pixels.field_of_view_x) == pytest.approx([-5, 5])
    assert pixels.get_pixels()[0, -1] == pytest.approx(piep.potential(4.975, -4.975))
    back = read_coolest(folder / "lens.json")
    np.testing.assert_allclose(back.deflection(X, Y), lens.deflection(X, Y), atol=1e-13)


@pytest.mark.parametrize("matrix", [[[-0.1, 0], [0, 0.1]], [[0.08, -0.06], [0.06, 0.08]]])
def test_the_image_keeps_its_place_on_the_sky(tmp_path, matrix):
    grid = Grid((20, 31), np.array(matrix), np.array([0.7, -1.1]))
    x, y = grid.coordinates()
    data = pl.Imaging(x + 2 * y, np.ones((3, 3)), grid, reference=(172.96, -12.53))
    write_coolest(tmp_path / "lens.json", pl.SIS(1.0), data)
    standard = load(tmp_path / "lens.json")
    image = standard.observation.pixels.get_pixels()
    x, y = get_coordinates(standard).pixel_coordinates
    known = np.isfinite(image)
    assert known.sum() > 0.9 * data.image.size
    np.testing.assert_allclose(image[known], (x + 2 * y)[known], atol=1e-6)
    assert standard.coordinates_origin.dec.startswith("-12d31m48")


@pytest.mark.parametrize("name", ["lens.json", "lens_image.fits", "lens_potential.fits"])
def test_nothing_is_overwritten_unasked(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(pl.InputError, match=name):
        write_coolest(tmp_path / "lens.json", pl.PIEP(1.0))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    write_coolest(tmp_path / "lens.json", pl.PIEP(1.0), overwrite=True)
    assert fits.getdata(tmp_path / "lens_potential.fits").shape == (200, 200)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda content: content.pop("lensing_entities"), "not a COOLEST template"),
        (lambda content: content["lensing_entities"][0].update(redshift=0.5), "redshifts"),
        (lambda content: content["meta"].pop("pymc_lens.pixelated_profiles"), "Pixelated"),
    ],
)
def test_files_that_cannot_be_used(tmp_path, edit, cause):
    path = tmp_path / "lens.json"
    write_coolest(path, pl.SIS(1.0) + pl.PointMass(0.1), z_lens=0.3)
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))
    with pytest.raises(pl.InputError, match=f"lens.json.*{cause}"):
        read_coolest(path)
