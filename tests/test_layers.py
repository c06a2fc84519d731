"""Imports point one way: down this list."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pymc_lens"
LAYERS = [
    "pipeline",
    "results",
    *("prepare", "simulate"),
    "inference",
    "store",
    "atoms",
    *("imaging", "quasar"),
    *("mass", "light"),
    *("cosmology", "numerics"),
    *("tables", "progress", "errors"),
]


def imported(source, package):
    """Every dotted name that the source imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant))


def upward(source, layer):
    """The package's own public names count as upward, since they may come from any layer."""
    allowed = [*LAYERS[LAYERS.index(layer) :], "__version__"]
    names = [[*name.split("."), ""] for name in imported(source, f"pymc_lens.{layer}")]
    return [name[1] for name in names if name[0] == "pymc_lens" and name[1] not in allowed]


def files_by_layer():
    for path in sorted(PACKAGE.rglob("*.py")):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            yield layer, path


def test_every_module_has_its_place():
    assert {layer for layer, _ in files_by_layer()} == set(LAYERS)


def test_no_import_points_upward():
    found = {str(path): upward(path.read_bytes(), layer) for layer, path in files_by_layer()}
    assert {path: layers for path, layers in found.items() if layers} == {}


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    from pymc_lens.mass.base import Mass",
        "from ..mass import base",
        "from pymc_lens import SIE",
        "import pymc_lens as pl",
        "importlib.import_module('pymc_lens.atoms')",
    ],
)
def test_the_check_sees_each_kind_of_import(source):
    assert upward(source, "light")
