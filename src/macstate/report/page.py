"""The report: one HTML file that needs no network."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from macstate.core.result import Figure, Page, Report, Result

MOST_TABLE_ROWS = 200


@dataclass(frozen=True)
class Widget(Figure):
    """A figure with controls of its own, drawn from `data` by the template of this folder that bears its name."""

    data: dict[str, Any]


def render(result: Result, report: Report) -> Page:
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader("macstate.report", "."), autoescape=True, trim_blocks=True)
    pages.filters["cell"] = _cell
    pages.tests["figure"] = lambda item: isinstance(item, Figure)
    pages.tests["widget"] = lambda item: isinstance(item, Widget)
    drawn = any(isinstance(item, Figure) for section in report.sections for item in section.items)
    return pages.get_template("page.html").generate(
        result=result,
        report=report,
        versions=result.summary()["versions"],
        most_rows=MOST_TABLE_ROWS,
        plotly=_plotly() if drawn else "",
    )


def _plotly() -> str:
    """Only Plotly's script is needed, so the package is found and not imported."""
    package: Any = importlib.util.find_spec("plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if not pd.api.types.is_float(value):
        return str(value)
    return f"{value:.2g}" if 0 < abs(value) < 0.1 else f"{value:.2f}"
