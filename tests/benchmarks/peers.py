"""Each peer's own environment, and running a program in its environment on one core."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

OURS = "pymc_lens"
PEERS = {
    "lenstronomy": ["lenstronomy==1.14.2", "numba>=0.68"],
    "jaxtronomy": ["jaxtronomy==0.1.5", "jax==0.12.2", "numba>=0.68"],
    # It does not run on newer JAX, and it imports six without asking for it.
    "herculens": ["herculens==0.3.0", "jax==0.7.2", "six", "matplotlib"],
    "autolens": ["autolens==2026.12.3.1", "jax==0.12.2", "numba>=0.68", "numpyro"],
}
_ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "JAX_ENABLE_X64": "1",
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}


def python_of(program, environments):
    """The program's interpreter. A peer is installed on first use."""
    if program == OURS:
        return sys.executable
    home = environments / program
    python, record = home / "bin" / "python", home / "installed.txt"
    wanted = "\n".join(PEERS[program]) + "\n"
    if not record.exists() or record.read_text() != wanted:
        print(f"Installing {program} in {home}", file=sys.stderr)
        venv.create(home, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[program]], check=True)
        record.write_text(wanted)
    return python


def ask(program, environments, folder, **request):
    """Have measure.py time one program, in a process of its own."""
    command = [python_of(program, environments), Path(__file__).with_name("measure.py")]
    print(f"Timing {program}: {request['task']}", file=sys.stderr)
    (folder / "request.json").write_text(json.dumps(request))
    cache = {"JAX_COMPILATION_CACHE_DIR": str(environments / "compiled")}
    done = subprocess.run(
        [*command, program, folder],
        cwd=folder,
        env=os.environ | _ONE_THREAD | cache,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{program} failed:\n{done.stderr}")
    return json.loads((folder / "answer.json").read_text())
