"""Small tables of text, as people type them and as spreadsheets save them."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import length_hint
from pathlib import Path

from pymc_lens.errors import InputError

MAX_BYTES = 20_000_000
_SEPARATORS = (",", ";", "\t", "|", " ")
_FOOTERS = ("total", "totals", "grand total", "sum", "average", "mean")
_HEADING = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_UNITS = {'"': "arcsec", "''": "arcsec", "″": "arcsec", "arcseconds": "arcsec", "degrees": "deg"}


@dataclass(frozen=True)
class Row:
    """One line of a table. Its cells are keyed by lower-case column name."""

    cells: dict[str, str]
    path: Path
    line: int
    units: dict[str, str]
    decimal_comma: bool  #: whether the table shows that its commas are decimal marks

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: line {self.line}: {cause}")

    def text(self, column: str) -> str:
        """The cell, or "" where it is empty or the table has no such column."""
        return self.cells.get(column, "")

    def number(self, column: str, unit: str | None = None) -> float:
        """The cell as a finite number, converted to `unit` if its heading names another."""
        text = self.text(column).replace("\N{MINUS SIGN}", "-")
        if not text:
            raise self.error(f"{column} is empty")
        if _THOUSANDS.fullmatch(text) and not self.decimal_comma:
            raise self.error(f"{column} is {text!r}, which is ambiguous: use a decimal point")
        value = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {text!r}, which is not a number")
        given = self.units.get(column)
        if not unit or not given or given == unit:
            return value
        from astropy.units import Unit

        try:
            return float(Unit(given).to(unit, value))
        except ValueError:
            raise InputError(f"{self.path}: {column} is in {given!r}, not in {unit}") from None


def read_table(
    path: str | Path, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """The rows under the first line that names all the `required` columns.

    Commas, semicolons, tabs, bars or spaces separate the cells. Empty rows, a spreadsheet's
    totals and lines that start with # are skipped. `aliases` maps other spellings of a heading to
    the column's name.
    """
    path = Path(path)
    lines = _read_lines(path)
    start, separator, names, units = _find_header(path, lines, required, aliases or {})
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}: line {start}: there are two columns named {twice[0]!r}")

    records = []
    for line, cells in _records(path, lines, start, separator):
        if [cell.lower() for cell in cells] == names or cells[0].lower() in _FOOTERS:
            continue
        # Spaces leave no trace of an empty cell, so a short row cannot be lined up.
        if any(cells[len(names) :]) or (separator == " " and len(cells) < len(names)):
            raise InputError(f"{path}: line {line}: {len(cells)} cells under {len(names)} headings")
        records.append((line, {n: cell for n, cell in zip(names, cells, strict=False) if n}))
    if not records:
        raise InputError(f"{path}: the table has no rows")

    numbers = [cell for _, cells in records for cell in cells.values() if _NUMBER.fullmatch(cell)]
    decimal_comma = not any("." in cell for cell in numbers) and any(
        "," in cell and not _THOUSANDS.fullmatch(cell) for cell in numbers
    )
    return [Row(cells, path, line, units, decimal_comma) for line, cells in records]


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: a table may hold at most {MAX_BYTES // 10**6} MB")
    return [line + "\n" for line in text.split("\n")]


def _find_header(
    path: Path, lines: list[str], required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str], dict[str, str]]:
    """The header's line number, the separator, the column names and their units."""
    missing = list(required)
    numbered = list(enumerate(lines[:200], start=1))
    # A comment may mention the columns, so it is the header only if no plain line is.
    plain = [(n, line) for n, line in numbered if not _is_comment(line)]
    comments = [(n, line.lstrip("# \t")) for n, line in numbered if _is_comment(line)]
    found = []
    for number, line in plain + comments[::-1]:
        for separator in _SEPARATORS:
            text = re.sub(r"\s+(?=[(\[])", "", line) if separator == " " else line
            names, units = [], {}
            for cell in _cells([text[:10_000]], separator):
                name, unit = _HEADING.fullmatch(cell).groups("")  # type: ignore[union-attr]
                name = re.sub(r"[\s-]+", "_", name.lower())
                names.append(aliases.get(name, name))
                units[names[-1]] = _UNITS.get(unit.strip().lower(), unit.strip().lower())
            lacking = [name for name in required if name not in names]
            missing = min(missing, lacking, key=len)
            if not lacking:
                found.append((number, separator, names, units))
                break
    if not found:
        raise InputError(f"{path}: no header line with the column {', '.join(missing)}")
    # A title such as "x y of the images" has the right words too, but only between spaces.
    return next((header for header in found if header[1] != " "), found[0])


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _cells(lines: Iterable[str], separator: str, strict: bool = False) -> list[str]:
    """The cells of the first row in `lines`, of which it takes only as many as it needs."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return [cell.strip() for cell in next(reader, [])]


def _records(
    path: Path, lines: list[str], start: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that holds something."""
    rest = iter(lines[start:] + ["\n"])
    while (first := len(lines) + 1 - length_hint(rest)) < len(lines):
        if _is_comment(lines[first]):
            next(rest)
            continue
        try:
            cells = _cells(rest, separator)
            # A quote left open swallows the rows after it, which only strict parsing notices.
            if len(lines) - length_hint(rest) > first:
                _cells(lines[first:], separator, strict=True)
        except csv.Error as error:
            raise InputError(f"{path}: line {first + 1}: check the quotes ({error})") from None
        if any(cell.strip("-=:+`") for cell in cells):
            yield first + 1, cells
