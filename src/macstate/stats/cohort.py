"""The inputs of `survival`: a table of scores, and each patient's follow-up from a clinical sheet."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from macstate.core.design import Design, names_in
from macstate.core.errors import InputError, listing, reading
from macstate.core.output import SUMMARY
from macstate.core.result import Result
from macstate.core.tables import read_frame

_ROW_NUMBERS = re.compile(r"(?i)column 1|x|index|unnamed.*|\.\.\.1")
_PATIENT = re.compile(r"(?i)(case|patient|subject|donor|individual|participant)[\W_]?(id|barcode|name|no|number)?")
# As R, the GDC and TCGA's clinical files write a gap.
_GAP = re.compile(r"(?i)^(#?n/?a|nan|null|'?--|\[(not \w+|unknown|discrepancy|completed)\])$")
_UNKNOWN = re.compile(r"(?i)unknown|not (reported|available|known)|missing|\?|\.")
_DIED = re.compile(r"(?i)(\d:)?(dead|death|deceased|died|event|relapsed?|recurred.*|progress(ed|ion))")
_LIVED = re.compile(r"(?i)(\d:)?(alive|living|censored|no event|disease.?free)")
_YES, _NO = re.compile(r"(?i)1([.,]0+|:.+)?|true|t|yes|y"), re.compile(r"(?i)0([.,]0+|:.+)?|false|f|no|n")
_MAY_MARK_THE_LIVING = re.compile(r"(?i)cens|cnsr|alive|living|surviv(ed|or)|free$")


class Scores(NamedTuple):
    source: str
    table: pd.DataFrame
    """By sample."""
    noise_margins: dict[str, float]
    """As `profile` recorded them."""


def read_scores(scores: Any) -> Scores:
    if isinstance(scores, Result):
        return Scores("a result in memory", scores["scores"], scores.decisions.get("noise_margins", {}))
    if not isinstance(scores, str | os.PathLike):
        table = pd.DataFrame(scores).rename(columns=str)
        unnamed = "sample" in table or (table.index.dtype.kind == "i" and _names_rows(table.iloc[:, 0]))
        return Scores("a data frame", _by_sample(table) if unnamed else table, {})
    path, margins = Path(scores) / "scores.csv" if Path(scores).is_dir() else Path(scores), {}
    if path.name == "scores.csv" and (summary := path.with_name(SUMMARY)).is_file():
        with reading(summary, ValueError):
            margins = json.loads(summary.read_text(encoding="utf-8")).get("decisions", {}).get("noise_margins", {})
    return Scores(str(path), _by_sample(read_frame(path)), margins)


def _names_rows(column: pd.Series) -> bool:
    return bool(_PATIENT.fullmatch(str(column.name))) or not Design(column.to_frame()).is_numeric(str(column.name))


def _by_sample(table: pd.DataFrame) -> pd.DataFrame:
    """R and pandas put row numbers first, which would match those of any sheet, in whatever order it is."""
    first, second = table.iloc[:, 0], table.iloc[:, min(1, table.shape[1] - 1)]
    counts = _ROW_NUMBERS.fullmatch(str(first.name)) and first.astype(str).str.isdigit().all() and _names_rows(second)
    return table.set_index("sample" if "sample" in table else second.name if counts else first.name)


def without_gap_words(design: Design) -> Design:
    """NA is no stage, and "[Not Available]" no age."""
    columns = design.columns.astype(dict.fromkeys(design.columns.select_dtypes("category"), object))
    for name, column in columns.select_dtypes(["object", "string"]).items():
        if gaps := [value for value in column.unique() if isinstance(value, str) and _GAP.match(value)]:
            columns[name] = column.mask(column.isin(gaps), "")
    return replace(design, columns=columns)


def follow_up(design: Design, time: str, event: str) -> tuple[np.ndarray, np.ndarray]:
    """Times, and 1 for an event or 0 for censoring; NaN where unknown. Of several times, the first that is there."""
    events, times = _events(design, event), np.full(len(design.columns), np.nan)
    for name in names_in(time, design.columns.columns):
        times = np.where(np.isnan(times), design.numbers(name), times)
    if (wrong := (times < 0) | np.isinf(times)).any():
        raise InputError(f"The time in {time!r} is negative or endless for {listing(design.columns.index[wrong], 3)}.")
    untimed = pd.Series(np.isnan(times)).groupby(events).mean()
    if untimed.max() - untimed.min() > 0.5:
        raise InputError(
            f"Most patients {'with' if untimed.idxmax() else 'without'} an event have no time in {time!r}, and "
            "leaving them out would bias the result. Where their time is in another column, name both: "
            "--time days_to_death,days_to_last_follow_up."
        )
    return times, events


def _events(design: Design, event: str) -> np.ndarray:
    """A coding that could be the other way round is refused."""
    name, stated, values = (event, "", "") if event in design.columns else event.partition("=")
    labels = design.labels(name)
    labels = labels.remove_categories(list(filter(_UNKNOWN.fullmatch, labels.categories)))
    levels = list(labels.categories)
    if stated:
        wanted = [design.level(name, value) for value in names_in(values, levels)]
        return np.array([*(level in wanted for level in levels), np.nan])[labels.codes]
    marks_events = len(levels) > 1 and not _MAY_MARK_THE_LIVING.search(name)
    for yes, no in [(_DIED, _LIVED), (_YES, _NO)][: 1 + marks_events]:
        if all(yes.fullmatch(level) or no.fullmatch(level) for level in levels):
            return np.array([*(bool(yes.fullmatch(level)) for level in levels), np.nan])[labels.codes]
    raise InputError(
        f"Column {name!r} holds {listing(levels)}, which does not say for sure who had the event. "
        f"Name the value that does: --event {name}=VALUE."
    )


def refuse_repeats(design: Design, known: np.ndarray) -> None:
    columns = [design.pair] if design.pair else [name for name in design.columns if _PATIENT.fullmatch(name)]
    for name, labels in [("sample", design.columns.index), *((name, design.labels(name)) for name in columns)]:
        patients = pd.Series(labels[known]).dropna()
        if len(repeated := patients[patients.duplicated()].unique()):
            raise InputError(
                f"{listing(repeated)} in {name!r} appear more than once, and would count as several patients. "
                "Keep one sample of each, with --subset."
            )
