import hashlib
import runpy
from pathlib import Path

import pytest
from astropy.config import set_temp_cache

EXAMPLE = Path(__file__).parents[1] / "examples" / "rxj1131.py"


def test_downloads_are_checked(tmp_path):
    example, site = runpy.run_path(str(EXAMPLE)), tmp_path / "site"
    files = example["FILES"]
    for name in files:
        (site / name).parent.mkdir(parents=True)
        (site / name).write_text(name)
    with set_temp_cache(tmp_path):
        with pytest.raises(SystemExit, match="checksum"):
            list(example["inputs"](None, site.as_uri()))
        files |= {name: hashlib.sha256(name.encode()).hexdigest() for name in files}
        assert [Path(path).read_text() for path in example["inputs"](None, site.as_uri())] == [
            *files
        ]


def test_the_checksums_are_those_of_the_published_files(shared_data):
    paths = runpy.run_path(str(EXAMPLE))["inputs"](shared_data / "rxj1131_f555w")
    assert [path.name for path in paths] == ["RXJ1131-1231.fits", "tinytim_ACSF555W.fits"]
