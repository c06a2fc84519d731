"""HTML from the templates beside this file. Every value is escaped."""

import math
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader


def render_page(template: str, **values: Any) -> str:
    loader = PackageLoader("pymc_lens.results")
    pages = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    pages.filters |= {"estimate": estimate, "rounded": rounded, "brief": brief}
    return pages.get_template(template).render(values)


def rounded(value: float | None, sd: float | None) -> str:
    """A value to the second significant digit of its standard deviation."""
    if value is None or not sd:
        return brief(value)
    last = math.floor(math.log10(sd)) - 1
    if -7 <= last <= 2 and abs(value) < 1e6:
        return f"{round(value, -last):z.{max(-last, 0)}f}"
    first = math.floor(math.log10(max(abs(value), sd)))
    return f"{value / 10.0**first:z.{min(first - last, 15)}f}e{first}"


def estimate(row: Mapping[str, Any]) -> str:
    """Such as "1.8230 ± 0.0021", from a `mean` and an `sd`."""
    mean, sd = row.get("mean"), row.get("sd")
    return f"{rounded(mean, sd)} ± {rounded(sd, sd)}" if sd else brief(mean)


def brief(value: Any) -> str:
    """Any value of a summary, on one line."""
    if isinstance(value, Mapping):
        if "mean" in value and "sd" in value:
            return estimate(value)
        return "; ".join(f"{key}: {brief(item)}" for key, item in value.items()) or "–"
    if isinstance(value, list):
        parts = (f"({brief(v)})" if isinstance(v, list | Mapping) else brief(v) for v in value)
        return ", ".join(parts) or "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
