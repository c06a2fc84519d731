import errno
import json
import os

import numpy as np
import pytest
import xarray as xr

from pymc_lens.errors import InputError
from pymc_lens.store.checkpoints import Checkpoints
from pymc_lens.store.files import read_json, write_json, write_text
from pymc_lens.store.trace import load_trace, save_trace


def test_a_full_disk_keeps_the_old_file_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_text(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError) as caught:
        write_text(tmp_path / "a", "new")
    assert (caught.value.errno, caught.value.filename) == (errno.ENOSPC, str(tmp_path / "a"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a", {"x": np.array([1, np.nan]), "y": (np.inf, np.True_), "p": tmp_path})
    found = json.loads((tmp_path / "a").read_text(), parse_constant=pytest.fail)
    assert found == {"x": [1, None], "y": [None, True], "p": str(tmp_path)}


@pytest.mark.parametrize(
    ("text", "cause"), [("{", "not JSON"), ("[]", "object"), ('{"format_version": 2}', "upgrade")]
)
def test_unusable_json_is_refused(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=f"a.json.*{cause}"):
        read_json(tmp_path / "a.json")


@pytest.fixture
def trace():
    atoms = np.zeros((2, 50, 1000))
    atoms[..., :5] = np.random.default_rng(0).random((2, 50, 5))
    posterior = xr.Dataset(
        {"atoms": (("chain", "draw", "atom"), atoms), "flux": ("image", [1.0, np.nan])},
        coords={"image": ["A", "B"], "chain": [0, 1]},
        attrs={"names": ["one"], "time": 1.5},
    )
    stats = xr.Dataset({"diverging": (("chain", "draw"), atoms[..., 0] > 0.5)})
    tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})
    tree.attrs = {"options": {"quasar": True, "radius": None}, "fixed": False, "name": "é"}
    return tree


def test_a_trace_comes_back_whole_and_is_compressed(tmp_path, trace):
    before = trace.copy(deep=True)
    save_trace(tmp_path / "a.nc", trace)
    assert trace.identical(before)
    save_trace(tmp_path / "a.nc", load_trace(tmp_path / "a.nc"))
    loaded = load_trace(tmp_path / "a.nc")
    assert loaded.attrs.pop("format_version") == 1
    assert loaded.identical(trace)
    assert loaded["sample_stats/diverging"].dtype == bool
    assert (tmp_path / "a.nc").stat().st_size < trace.nbytes / 10


def test_newer_truncated_and_missing_traces_are_refused(tmp_path, trace):
    path = tmp_path / "a.nc"
    with pytest.raises(InputError, match="no such file"):
        load_trace(path)
    xr.DataTree(xr.Dataset(attrs={"format_version": 2})).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(InputError, match="version 2.*upgrade"):
        load_trace(path)
    save_trace(path, trace)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="not a whole"):
        load_trace(path)


def test_a_checkpoint_restores_arrays_and_a_generator_exactly(tmp_path):
    checkpoints, rng = Checkpoints(tmp_path), np.random.default_rng(1)
    assert checkpoints.load("chain") is None
    draws = rng.random((3, 2))
    state = {"rng": rng.bit_generator.state, "parts": [{"draws": draws}], "logp": -np.inf}
    checkpoints.save("chain", state | {"step": np.float64(0.1), "count": np.int64(3)})
    found, again = checkpoints.load("chain"), np.random.default_rng()
    again.bit_generator.state = found["rng"]
    assert again.random() == rng.random()
    assert np.array_equal(found["parts"][0]["draws"], draws)
    assert (found["logp"], found["step"], found["count"]) == (-np.inf, 0.1, 3)


@pytest.mark.parametrize("value", [object(), np.array([object()])])
def test_a_checkpoint_never_pickles(tmp_path, value):
    with pytest.raises((TypeError, ValueError)):
        Checkpoints(tmp_path).save("a", {"value": value})
    assert not list(tmp_path.iterdir())
