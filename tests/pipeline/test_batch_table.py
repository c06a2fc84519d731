import re
from dataclasses import fields

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pymc_lens.errors import InputError
from pymc_lens.pipeline.batch_table import folder_name, read_jobs
from pymc_lens.pipeline.options import Options


def jobs(folder, text, **defaults):
    (folder / "t.csv").write_text(text)
    return read_jobs(folder / "t.csv", defaults)


def test_cells_become_the_keywords_of_a_fit(tmp_path):
    first, second = jobs(
        tmp_path,
        "Name,image,psf,sigma,quasar,seed,Z lens,radius [mas],mass,satellites,centre,ra,dec,notes\n"
        '007,a b.fits[SCI],/p.fits,0.01,YES,9007199254740993,0.3,2500,SIE,0 1; 2 3,"1,2",10,-5,hi\n'
        "b,sub/b.fits,,,,,,,,,,,,\n",
        psf=tmp_path / "all.fits",
        weight="/w.fits",
        seed=4,
    )
    assert (first.name, first.error) == ("007", "")
    assert first.keywords == {
        **{"image": f"{tmp_path}/a b.fits[SCI]", "psf": "/p.fits", "sigma": 0.01, "quasar": True},
        **{"seed": 2**53 + 1, "z_lens": 0.3, "radius": pytest.approx(2.5), "mass": "sie"},
        **{"satellites": ((0, 1), (2, 3)), "centre": (1, 2), "position": (10, -5)},
    }
    paths = {"image": f"{tmp_path}/sub/b.fits", "psf": f"{tmp_path}/all.fits", "weight": "/w.fits"}
    assert second.keywords == paths | {"seed": 4}


def test_every_default_option_survives_a_table(tmp_path):
    given = {f.name: f.default for f in fields(Options) if f.default not in (None, ())}
    text = f"name,image,psf,{','.join(given)}\na,a,p,{','.join(map(str, given.values()))}"
    keywords = jobs(tmp_path, text)[0].keywords
    assert Options(**{name: keywords[name] for name in given}) == Options()


@pytest.mark.parametrize(
    ("column", "cell"),
    [("radius", "wide"), ("quasar", "maybe"), ("seed", "1.5"), ("centre", "1 2 3"), ("ra", "1")],
)
def test_a_bad_cell_fails_its_row_alone(tmp_path, column, cell):
    bad, good = jobs(tmp_path, f"name,image,psf,{column}\na,a,p,{cell}\nb,b,p,")
    assert re.search(f"t.csv: line 2: .*{column}", bad.error) and not good.error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,image,psf,z_len\na,a,p,1", "did you mean 'z_lens'"),
        ("name,image,psf,out\na,a,p,/", "not an option"),
        ("name,image,psf\nLens,a,p\nlens,b,p", "line 3.*line 2"),
        ("name,image,psf\n,a,p", "name is empty"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        jobs(tmp_path, text)


@given(st.text(min_size=1))
@example("..")
@example("../../a")
@example("/etc")
@example("Index.HTML")
@example("a" * 300)
def test_any_name_gives_a_plain_folder_of_its_own(name):
    folder = folder_name(name)
    assert re.fullmatch(r"[A-Za-z0-9][\w+.-]{0,90}", folder) and folder.lower() != "index.html"
    assert folder != folder_name(name + "/")


def test_catalogue_names_are_kept():
    assert folder_name("SDSSJ0946+1006") == "SDSSJ0946+1006"
