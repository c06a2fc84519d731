import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_lens.errors import InputError
from pymc_lens.tables import read_table

EXPECTED = [("A", 1.014, -0.168), ("B 2", -0.5, 0.003)]


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    rows = read_table(path, ("x", "y"), aliases={"image": "name"})
    return [(row.text("name"), row.number("x", "arcsec"), row.number("y")) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        "name,x,y\nA,1.014,-0.168\nB 2,-0.5,0.003",
        "\ufeffName , X , Y\r\nA , 1.014 , \N{MINUS SIGN}0.168\r\n,,\r\n\r\nB 2 , -.5 , 3E-3\r\n",
        "sep=;\nname;x;y;\nA;1,014;-0,168;\nB 2;-0,5;0,003;\n",
        'name,x,y\r"A" ,"1,014","-0,168"\r"B 2","-0,5","0,003"\r',
        "x y of the images\n\nimage\tx\ty\nA\t1.014\t-0.168\n# C\t9\t9\nB 2\t-0.5\t0.003\n",
        '# from the x, y, z catalogue\nname  x (arcsec)  y\nA  1.014\t-0.168\n"B 2" -0.5 0.003\n',
        '# name x y\nA 1.014 -0.168\n"B 2" -0.5 0.003\n',
        "| name | x | y |\n|---|--:|---|\n| A | 1.014 | -0.168 |\n| B 2 | -0.5 | 0.003 |\n",
        "y,x [mas],name\n-0.168,1014,A\n0.003,-500,B 2\n",
        "name,x,y\nA,1.014,-0.168\nname,x,y\nB 2,-0.5,0.003\nTotal,0.514,-0.165\n",
    ],
)
def test_the_same_table_in_many_forms(tmp_path, content):
    assert read(tmp_path / "t.csv", content) == [pytest.approx(row) for row in EXPECTED]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header line"),
        ("name,x\nA,1\n", "column y"),
        ("x,y\n", "no rows"),
        ("x,y,x\n1,2,3\n", "two columns named 'x'"),
        ("x,y\n1,2\n\n1,nan\n", "line 4: y is 'nan'"),
        ("x,y\n1,1e999\n", "not a number"),
        ("x,y\n1,\n", "line 2: y is empty"),
        ("x,y\n1,5,2,5\n", "line 2: 4 cells"),
        ("name x y\n1 2\n", "line 2: 2 cells"),
        ("x;y\n1,014;2\n", "ambiguous"),
        ('x,y,name\n1,2,"A\n3,4,B\n', "line 2: check the quotes"),
        ("x (pixel),y\n1,2\n", "x is in 'pixel'"),
        ("x,y\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_table_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"t\.csv: .*{cause}"):
        read(tmp_path / "t.csv", content)


def test_a_missing_table(tmp_path):
    with pytest.raises(InputError, match="none.csv: No such file"):
        read_table(tmp_path / "none.csv", ("x",))


numbers = st.floats(allow_nan=False, allow_infinity=False)
names = st.text('ab,;|" #é', min_size=1).map(lambda text: f"a{text}b")


@given(st.lists(st.tuples(names, numbers, numbers), min_size=1), st.sampled_from(",;\t| "))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("name", "x", "y"), *rows])
    assert read(path, path.read_bytes()) == rows


def test_text_in_quotes_is_left_as_it_is(tmp_path):
    content = 'name,x,y\n"a"" ,b\n# c",1,2\n'
    assert read(tmp_path / "t.csv", content) == [('a" ,b\n# c', 1, 2)]
