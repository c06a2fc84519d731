import subprocess
import sys

import numpy as np
import pytest
from astropy.io import fits

from pymc_lens.pipeline.arguments import parser
from pymc_lens.pipeline.cli import main


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fits.writeto("image.fits", np.random.default_rng(0).normal(size=(40, 40)))
    fits.writeto("psf.fits", np.outer([1.0, 3, 1], [1, 3, 1]))
    fits.writeto("empty.fits", np.zeros((5, 5)))
    fits.writeto("ones.fits", np.ones((40, 40)))
    fits.writeto("small.fits", np.ones((30, 40)))
    (tmp_path / "cut.fits").write_bytes((tmp_path / "image.fits").read_bytes()[:6000])
    (tmp_path / "table.csv").write_text("x,y,sigma\n1,one,0.1\n-1,0,0.1\n")
    return tmp_path


GOOD = "fit image.fits --psf psf.fits --pixel-scale 0.1"


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("fit absent.fits --psf psf.fits --pixel-scale 0.1", "absent.fits"),
        ("fit cut.fits --psf psf.fits --pixel-scale 0.1", "cut.fits"),
        ("fit image.fits --psf psf.fits", "pixel scale"),
        ("fit image.fits --psf empty.fits --pixel-scale 0.1", "empty.fits"),
        (f"{GOOD} --sigma small.fits", "small.fits"),
        (f"{GOOD} --mask ones.fits", "ones.fits"),
        (f"{GOOD} --sigma ones.fits --sigma ones.fits", "2 values"),
        (f"{GOOD} --z-lens 0.5 --z-source 0.3", "z_source"),
        (f"{GOOD} --temperature 0", "temperature"),
        ("positions table.csv", "table.csv"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(files, capsys, command, named):
    assert main([*command.split(), "--out", "result"]) == 2
    message = capsys.readouterr().err
    assert named in message and message.count("\n") == 1
    assert not (files / "result").exists()


def test_bad_input_does_not_wait_for_pymc(files):
    code = (
        "import sys; from pymc_lens.pipeline.cli import main;"
        "main('fit image.fits --psf empty.fits --pixel-scale 1 --out x'.split());"
        "print([name for name in ('pymc', 'pytensor', 'numba') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_negative_positions_and_a_trailing_image_are_understood():
    words = [
        "fit",
        "--psf",
        "a.fits",
        "--satellite",
        "-0.1,0.5",
        "--satellite",
        "-.2,-1",
        "b.fits",
        "--out",
        "c",
    ]
    given = parser().parse_args(words)
    assert given.satellites == [(-0.1, 0.5), (-0.2, -1.0)] and given.image == ["b.fits"]


def test_a_blank_field_fails_and_its_folder_is_kept(files, capsys):
    command = [*GOOD.split(), "--out", "result", "--quiet"]
    assert main(command) == 3 and "No lens" in capsys.readouterr().err
    summary = (files / "result" / "summary.json").read_bytes()
    assert main(command) == 3
    assert main([*command, "--mass", "sie"]) == 2 and "mass" in capsys.readouterr().err
    assert (files / "result" / "summary.json").read_bytes() == summary
