"""What became of each lens of a batch, as a table and as a page."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pymc_lens.results.pages import render_page
from pymc_lens.store.files import write_text
from pymc_lens.store.folder import ResultFolder

_WORDS = {0: "ok", 1: "crashed", 2: "bad input", 3: "failed checks"}
_PARAMETERS = (
    *("einstein_radius", "slope", "axis_ratio", "position_angle", "shear", "shear_angle"),
    *("centre_x", "centre_y", "einstein_mass", "velocity_dispersion", "mass_to_light"),
)


@dataclass(frozen=True)
class Outcome:
    name: str
    folder: str
    status: int  #: as of `pymc-lens fit`, and 1 for a crash
    message: str = ""
    summary: dict[str, Any] = field(default_factory=dict, repr=False)
    traceback: str = field(default="", repr=False)

    @property
    def word(self) -> str:
        return _WORDS[self.status]


def write_catalogue(folder: ResultFolder, outcomes: Sequence[Outcome]) -> None:
    """Write `catalogue.csv` and `index.html`, with one row a lens."""
    rows = [_row(outcome) for outcome in outcomes]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    text.write(",".join(rows[0]) + "\n")
    writer.writerows([_inert(cell) for cell in row.values()] for row in rows)
    write_text(folder.file("catalogue.csv"), text.getvalue())
    counts = Counter(outcome.word for outcome in outcomes)
    page = render_page("index.html", outcomes=outcomes, counts=counts)
    write_text(folder.file("index.html"), page)


def _row(outcome: Outcome) -> dict[str, Any]:
    summary = outcome.summary
    row = {"name": outcome.name, "folder": outcome.folder, "status": outcome.status}
    row |= {"outcome": outcome.word} | {k: summary.get(k) for k in ("converged", "reduced_chi2")}
    estimates = summary.get("parameters", {}) | {"log_evidence": summary.get("log_evidence") or {}}
    for name in (*_PARAMETERS, "log_evidence"):
        estimate = estimates.get(name, {})
        row |= {name: estimate.get("mean"), f"{name}_sd": estimate.get("sd")}
    # Rows may differ in their mass model, and so in what the axis ratio means.
    return row | {
        "axis_ratio_of": estimates.get("axis_ratio", {}).get("of"),
        "message": outcome.message,
    }


def _inert(cell: Any) -> Any:
    """A spreadsheet takes text that starts with one of these signs for a formula."""
    if not isinstance(cell, str):
        return cell
    line = " ".join(cell.split())
    return "'" + line if line.startswith(("=", "+", "-", "@")) else line
