"""What every command returns: tables, decisions, checks, and a report described as data."""

import os
import platform
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from macstate._version import __version__
from macstate.core.modelfile import ModelFile
from macstate.core.output import Writer, write_csv, write_folder, write_text

Status = Literal["pass", "warn", "fail"]
Page = Iterable[str]
"""The report's HTML, in pieces, so that it is never whole in memory."""
TEMPLATE = "samples_template"


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    message: str


@dataclass(frozen=True)
class Figure:
    """A Plotly figure as plain data. `views` are alternatives, chosen from a menu."""

    name: str
    views: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: list[Figure | pd.DataFrame] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    title: str
    sections: list[Section]
    methods: str
    citations: list[str]


@dataclass(kw_only=True, repr=False)
class Result:
    """Tables (`result["scores"]`), the answer in words, and how it was reached. `write` saves it all."""

    command: str
    answer: str
    tables: dict[str, pd.DataFrame]
    inputs: list[str] = field(default_factory=list)
    decisions: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    headline: dict[str, Any] = field(default_factory=dict)
    model: ModelFile | None = None
    files: dict[str, Writer] = field(default_factory=dict)
    """Outputs that are not tables, each with the function that writes it to a path."""
    page: Callable[["Result"], Page] | None = None
    """Builds the report, and only when it is asked for."""

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.tables[table]

    def lines(self) -> list[str]:
        """The answer, what the input was taken to be, and every check that did not pass."""
        shown = [check for at, check in enumerate(self.checks) if check.status != "pass" or at == 0]
        return [self.answer, *(f"{check.status}: {check.message}" for check in shown)]

    def __repr__(self) -> str:
        sizes = (f"{name} ({len(table):,} rows)" for name, table in self.tables.items())
        return "\n".join([*self.lines(), f"Tables: {', '.join(sizes)}"])

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        libraries = ("numpy", "scipy", "pandas", "numba")
        versions = {name: sys.modules[name].__version__ for name in libraries if name in sys.modules}
        return {
            "command": self.command,
            "answer": self.answer,
            **self.headline,
            "inputs": self.inputs,
            "decisions": self.decisions,
            "checks": [asdict(check) for check in self.checks],
            "versions": {"macstate": __version__, "python": platform.python_version(), **versions},
        }

    def write(self, folder: str | os.PathLike[str], *, report: bool = True) -> None:
        """Write a CSV for each table, `summary.json` and `report.html`: all of them or none."""
        files: dict[str, Writer] = {f"{name}.csv": partial(write_csv, table) for name, table in self.tables.items()}
        files |= self.files
        if self.model:
            files["model"] = self.model.save
        if report and (page := self.page):
            files["report.html"] = lambda path: write_text(page(self), path)
        write_folder(Path(folder), self.summary(), files, editable=[f"{TEMPLATE}.csv"])
