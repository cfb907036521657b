"""The report of `survival`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.result import Page, Report, Result, Section
from macstate.stats.time_to_event import at_risk, kaplan_meier

_MOST_TICKS = 7


class Split(NamedTuple):
    sides: dict[str, tuple[np.ndarray, np.ndarray]]
    """The times and events on each side of the StepMiner cut."""
    scan: pd.DataFrame
    """The search's p-values, by cut."""


def page(result: Result, splits: dict[str, Split]) -> Page:
    from macstate.report import figures
    from macstate.report.page import render

    curves = {view: _curves(split) for view, split in splits.items()}
    scans = {view: split.scan for view, split in splits.items()}
    sections = [
        Section(
            "Cox regression", "The score is used whole, with no cut. This is the test to report.", [result["survival"]]
        ),
        Section(
            "Kaplan-Meier curves",
            "Split at the StepMiner threshold, which never sees the outcome.",
            [figures.survival_curves("curves", curves, result.decisions["time"])],
        ),
        Section(
            "Cuts",
            "Trying every cut finds p < 0.05 in most cohorts by chance. Only the corrected line, from shuffled scores, "
            "can be read against 0.05.",
            [figures.p_values("cuts", scans, "Cut"), result["cuts"]],
        ),
    ]
    return render(result, Report("Survival", sections, _methods(result), []))


def _curves(split: Split) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Each side's curve, and its patients at risk at round times."""
    end = max(time.max() for time, _ in split.sides.values())
    sizes = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(end / _MOST_TICKS or 1))
    step = sizes[sizes >= end / _MOST_TICKS][0]
    ticks, lines = np.arange(0, end + step / 1e6, step), {}
    for side, (time, event) in split.sides.items():
        times, surviving = kaplan_meier(time, event)
        lines[side] = pd.DataFrame({"share": surviving, "censored": np.isin(times, time[~event])}, times)
    return lines, pd.DataFrame({side: at_risk(time, ticks) for side, (time, _) in split.sides.items()}, ticks)


def _methods(result: Result) -> str:
    decisions = result.decisions
    adjusted = ", ".join(dict.fromkeys(filter(None, ";".join(result["survival"]["adjusted_for"]).split(";"))))
    terms = [f"adjusted for {adjusted}"] if adjusted else []
    terms += [f"stratified by {decisions['within']}"] if "within" in decisions else []
    terms += [f"censored at {decisions['horizon']:g}"] if decisions["horizon"] else []
    return (
        f"Standardised scores were tested by Cox regression with Efron's method for ties (macstate {__version__}), "
        f"{''.join(f'{term}, ' for term in terms)}with Benjamini-Hochberg correction across scores. Proportional "
        "hazards were checked by Grambsch and Therneau's score test. The search for a best cut was corrected by "
        f"{decisions['permutations']:,} permutations of its maximal statistic."
    )
