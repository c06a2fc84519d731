import numpy as np
import pytest

from pymc_lens.errors import InputError
from pymc_lens.quasar.positions import Positions


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y,sigma\nA,1.25,-0.5,0.003\nB,-0.75,0.25,0.003\n",
        "My lens\n\nImage;X;Y;Error\r\nA;1,25;-0,5;0,003\r\nB;-0,75;0,25;0,003\r\n",
        "# y x sigma[mas]\n-0.5 1.25 3\n0.25 -0.75 3\n",
    ],
)
def test_tables_as_typed(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    read = Positions.read(tmp_path / "t.csv")
    expected = [[1.25, -0.75], [-0.5, 0.25], [0.003, 0.003]]
    np.testing.assert_allclose([read.x, read.y, read.sigma], expected)
    assert read.names == ("A", "B")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,1,0,0.1", "not 1"),
        ("A,1,0,0.1\nB,-1,0,0", "'B' has sigma 0"),
        ("A,1,0,0.1\nA,-1,0,0.1", "different names"),
        ("A,1,0,0.1\nB,1,0,0.1", "same position"),
        ("A,1,0,0.1\nB,nan,0,0.1", "not a number"),
        ("A,1,0,0.1\nB,-1,0,0.1\nG,0,0,0.1", "lens galaxy"),
    ],
)
def test_bad_tables(tmp_path, rows, cause):
    (tmp_path / "t.csv").write_text(f"name,x,y,sigma\n{rows}\n")
    with pytest.raises(InputError, match=f"t.csv.*{cause}"):
        Positions.read(tmp_path / "t.csv")


def test_labels_by_rough_position():
    positions = Positions([1, -1, 0], [0, 0, 1], 0.01)
    assert positions.labelled({"A": (-0.9, 0.1), "B": (1.1, 0)}).names == ("B", "A", "C")
    assert positions.labelled({"A": (0, 0.9)}).names == ("A'", "B", "A")
    for rough in ({"A": (0.5, 0.5)}, {"A": (1, 0), "B": (1, 0.1)}):
        with pytest.raises(InputError, match="single out"):
            positions.labelled(rough)
