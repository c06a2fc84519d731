import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from pymc_lens.errors import InputError
from pymc_lens.store.files import write_text
from pymc_lens.store.folder import RECORD, ResultFolder

INPUTS = {"image": np.ones(3), "seed": 1}


def run(path, inputs=INPUTS, status=None, **keywords):
    with ResultFolder(path, inputs, **keywords) as folder:
        folder.checkpoints.save("stage", {"done": 1})
        write_text(folder.file("figures/a.png"), "ours")
        if status is not None:
            folder.finish(status)


def state(path, inputs=INPUTS, **keywords):
    with ResultFolder(path, inputs, **keywords) as folder:
        return folder.resumed, folder.status, folder.checkpoints.load("stage")


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("[!.]*") if file.is_file()}


def test_new_unfinished_finished_and_extended(tmp_path):
    path = tmp_path / "new" / "folder"
    assert state(path) == (False, None, None)
    run(path)
    assert state(path) == state(path, overwrite=True) == (True, None, {"done": 1})
    run(path, status=3)
    (path / "notes.txt").write_text("mine")
    assert state(path) == (True, 3, {"done": 1})
    with ResultFolder(path, INPUTS) as folder:
        folder.reopen()
    assert state(path) == (True, None, {"done": 1})


def test_a_deleted_output_is_made_again(tmp_path):
    run(tmp_path, status=0)
    (tmp_path / "figures/a.png").unlink()
    assert state(tmp_path) == (True, None, {"done": 1})


@pytest.mark.parametrize("status", [None, 0])
def test_changed_inputs_are_named_and_nothing_is_touched(tmp_path, status):
    run(tmp_path, status=status)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"different inputs \(seed\)"):
        state(tmp_path, INPUTS | {"seed": 2})
    assert contents(tmp_path) == before
    assert state(tmp_path)[1] == status


@pytest.mark.parametrize("seed", [1, 2])
def test_overwriting_removes_only_our_files(tmp_path, seed):
    run(tmp_path, status=0)
    theirs = [tmp_path / name for name in ("notes.txt", "figures/b.png", "checkpoints/c.npz")]
    for path in theirs:
        path.write_text("mine")
    assert state(tmp_path, INPUTS | {"seed": seed}, overwrite=True) == (False, None, None)
    assert set(contents(tmp_path)) == {*theirs, tmp_path / RECORD}


def test_other_peoples_files_are_safe(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="thesis.tex"):
        state(tmp_path)
    with pytest.raises(InputError, match="cannot hold"):
        state(tmp_path / "thesis.tex")
    assert os.listdir(tmp_path) == ["thesis.tex"]
    run(tmp_path, overwrite=True)
    with ResultFolder(tmp_path, INPUTS) as folder:
        for name in ("thesis.tex", "../elsewhere"):
            with pytest.raises(InputError):
                folder.file(name)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


def test_an_input_is_never_overwritten(tmp_path):
    run(tmp_path, status=0)
    with pytest.raises(InputError, match="is an input"):
        state(tmp_path, {"seed": 2}, overwrite=True, protect=[tmp_path / "figures/a.png"])
    assert state(tmp_path)[1] == 0


HOLDER = """
import os, sys
from pymc_lens.store.folder import ResultFolder
assert not {"pymc", "pytensor", "xarray", "numba"} & set(sys.modules)
with ResultFolder(sys.argv[1], {}):
    if os.fork() == 0:
        print("held", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_second_run_is_refused_until_the_first_is_killed_even_if_its_workers_live(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"held\n"
        with pytest.raises(InputError, match="another run"):
            state(tmp_path, {}, overwrite=True)
        first.send_signal(signal.SIGKILL)
        first.wait()
        assert state(tmp_path, {}) == (True, None, None)


def test_two_runs_in_one_process_are_refused(tmp_path):
    with ResultFolder(tmp_path, INPUTS), pytest.raises(InputError, match="another run"):
        state(tmp_path)
