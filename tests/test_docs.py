"""The code in the README and the manual runs. Blocks fenced as `py` are for reading only."""

import re
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python[ \t]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def blocks(text):
    """Each block, padded so that a traceback gives the page's own line numbers."""
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in BLOCK.finditer(text)
    ]


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {page: code for page in PAGES if (code := blocks(page.read_text("utf-8")))}


@pytest.mark.parametrize("page", CODE, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for block in CODE[page]:
            exec(compile(block, page, "exec"), namespace)
    finally:
        pyplot.close("all")


def test_only_python_blocks_are_taken():
    text = "```python\na\n```\n```py\nb\n```\n- item\n  ```python\n  c\n  ```\n"
    assert blocks(text) == ["\na\n", "\n" * 8 + "c\n"]
