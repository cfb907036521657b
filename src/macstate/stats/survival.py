"""`survival`: a score against outcome."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from macstate._version import __version__
from macstate.core.design import Conditions, Design, Sheet, names_in
from macstate.core.errors import InputError, listing
from macstate.core.output import SUMMARY
from macstate.core.result import Check, Report, Result, Section
from macstate.core.running import command
from macstate.core.tables import read_frame
from macstate.report import figures
from macstate.report.page import render
from macstate.stats import time_to_event as kernels
from macstate.stats.basic import adjust
from macstate.stats.stepminer import step_threshold

CONTENT = "macrophage_content"
LEAST_EVENTS, EVENTS_PER_TERM = 5, 10
_PATIENT = re.compile(r"(?i)(case|patient|subject|donor|individual|participant)[\W_]?(id|barcode|name|no|number)?")
_DIED = re.compile(r"(?i)(\d:)?(dead|death|deceased|died|event|relapsed?|recurred.*|progress(ed|ion))")
_LIVED = re.compile(r"(?i)(\d:)?(alive|living|censored|no event|disease.?free)")
_TRUTH = {"1": 1, "1.0": 1, "true": 1, "t": 1, "yes": 1, "y": 1, "0": 0, "0.0": 0, "false": 0, "f": 0, "no": 0, "n": 0}


@command
def survival(
    scores: Any,
    *,
    samples: Sheet,
    time: str,
    event: str,
    score: str | Sequence[str] = "polarity",
    covariates: str | Sequence[str] = (),
    within: str | None = None,
    pair: str | None = None,
    subset: Conditions | None = None,
    horizon: float | None = None,
    noise_margin: float | None = None,
    permutations: int = 1000,
    seed: int = 0,
) -> Result:
    """Test scores against time to an event.

    Parameters
    ----------
    scores
        The result of `profile`, its folder or `scores.csv`, or any table with a row for each patient.
    samples, time, event
        The sheet, its column of follow-up times and its column of status. Where the status could be read both
        ways, name the value that is an event: ``"status=2"``.
    score, covariates
        The scores to test, and the sheet's columns to adjust for. `macrophage_content` always is, if present.
    within
        A column of strata. Each has its own baseline hazard, curves and cuts.
    pair
        The column of patients, if its name does not say so. A patient who appears twice is refused.
    horizon
        Censor everyone at this time.
    noise_margin
        Also cut this far on each side of the StepMiner threshold. SMaRT scores bring their own.

    Returns
    -------
    `result["survival"]` has each score's hazard ratio for one standard deviation more, and `result["cuts"]` the
    log-rank tests.
    """
    source, table, margins = _read(scores)
    own = Design(table)
    design = Design.build(table[[]], samples, within=within, pair=pair)
    names = [own.column(name) for name in names_in(score, table.columns)]
    times, events = design.numbers(time), _events(design, event)
    if (times < 0).any() or (horizon is not None and horizon <= 0) or permutations < 1:
        raise InputError(f"Times in {time!r} cannot be negative, and the horizon and the permutations must be above 0.")
    if horizon is not None:
        events, times = events * (times < horizon), np.minimum(times, horizon)
    adjusting = design.covariates(names_in(covariates, design.columns.columns))
    content = own.numbers(CONTENT) if CONTENT in table else np.full(len(table), np.nan)
    strata = design.strata()
    known = design.select(subset) & np.isfinite(times + events) & (strata.codes >= 0)
    known &= adjusting.notna().all(axis=1).to_numpy()
    _refuse_repeats(design, known)

    checks, rows, cuts, curves, scans = [*design.checks], {}, [], {}, {}
    for name in names:
        values = own.numbers(name)
        used = known & np.isfinite(values)
        t, e, values = times[used], events[used] > 0, values[used]
        if e.sum() < LEAST_EVENTS or not np.ptp(values):
            raise InputError(
                f"{name!r} cannot be tested: it needs to vary and to have {LEAST_EVENTS} events, and the "
                f"{used.sum()} patients with a score, a time and a status have {e.sum()}."
            )
        terms = adjusting[used].assign(**({} if name == CONTENT else {CONTENT: content[used]}))
        terms = terms.loc[:, terms.notna().all() & (terms.nunique() > 1)]
        matrix = np.column_stack([values, terms.to_numpy(float)])
        slope, error, steady = kernels.cox(t, e, (matrix - matrix.mean(0)) / matrix.std(0, ddof=1), strata.codes[used])
        ratios = np.exp(slope + special.ndtri([0.5, 0.025, 0.975]) * error)
        rows[name] = dict(zip(("hazard_ratio", "low", "high"), ratios, strict=True)) | {
            "p": 2 * special.ndtr(-abs(slope / error)),
            "p_adjusted": np.nan,
            "p_proportional_hazards": steady,
            "patients": len(t),
            "events": int(e.sum()),
            "sd": values.std(ddof=1),
            "adjusted_for": ";".join(terms.columns),
        }
        checks += _checks(name, rows[name], matrix.shape[1], int((design.select(subset) & ~used).sum()))
        for stratum, at in pd.Series(strata[used]).groupby(strata[used], observed=True).indices.items():
            if e[at].any() and np.ptp(values[at]):
                view = f"{name} in {stratum}" if stratum else name
                margin = margins.get(name) if noise_margin is None else noise_margin
                found, curves[view], scans[view] = _cut(values[at], t[at], e[at], margin, permutations, seed)
                cuts.append(found.assign(score=name, within=stratum))

    fits = pd.DataFrame.from_dict(rows, orient="index").rename_axis("score")
    fits["p_adjusted"] = adjust(fits["p"].to_numpy())
    tested = pd.concat(cuts).set_index(["score", "within"]).reset_index(level=1) if cuts else pd.DataFrame()
    if cuts:
        tested["p_adjusted"] = adjust(tested["p_corrected"].to_numpy())
    decisions = {"time": time, "event": event, "horizon": horizon, "permutations": permutations, "seed": seed}
    return Result(
        command="survival",
        answer=_answer(fits),
        tables={"survival": fits, "cuts": tested},
        inputs=[source],
        decisions=decisions | design.roles(),
        checks=checks,
        headline={"patients": int(fits["patients"].max()), "events": int(fits["events"].max())},
        page=lambda result: render(result, _report(result, curves, scans)),
    )


def _read(scores: Any) -> tuple[str, pd.DataFrame, dict[str, float]]:
    """The scores by sample, and the noise margins that `profile` recorded beside them."""
    if isinstance(scores, Result):
        return "a result in memory", scores["scores"], scores.decisions.get("noise_margins", {})
    if isinstance(scores, str | os.PathLike):
        path = Path(scores) / "scores.csv" if Path(scores).is_dir() else Path(scores)
        table, margins = read_frame(path), {}
        if path.name == "scores.csv" and (summary := path.with_name(SUMMARY)).is_file():
            margins = json.loads(summary.read_text(encoding="utf-8")).get("decisions", {}).get("noise_margins", {})
        return str(path), table.set_index(table.columns[0]), margins
    table = pd.DataFrame(scores).rename(columns=str)
    return "a data frame", table.set_index("sample") if "sample" in table else table, {}


def _events(design: Design, event: str) -> np.ndarray:
    """1 for an event, 0 for censoring, NaN for unknown. A coding that could be the other way round is refused."""
    name, stated, values = (event, "", "") if event in design.columns else event.partition("=")
    labels = design.labels(name)
    labels = labels.remove_categories([level for level in labels.categories if level.upper() in ("NA", "N/A", "NAN")])
    levels = list(labels.categories)
    if stated:
        wanted = [design.level(name, value) for value in values.split(",")]
        meaning: list[Any] = [level in wanted for level in levels]
    else:
        meaning = [1 if _DIED.fullmatch(level) else 0 if _LIVED.fullmatch(level) else None for level in levels]
        if None in meaning and len(levels) > 1 and not re.search(r"(?i)cens|alive|living|surviv(ed|or)", name):
            meaning = [_TRUTH.get(level.casefold()) for level in levels]
        if None in meaning:
            raise InputError(
                f"Column {name!r} holds {listing(levels)}, which does not say for sure who had the event. "
                f"Name the value that does: --event {name}=VALUE."
            )
    return np.array([*meaning, np.nan], float)[labels.codes]


def _refuse_repeats(design: Design, known: np.ndarray) -> None:
    columns = [design.pair] if design.pair else [name for name in design.columns if _PATIENT.fullmatch(name)]
    for name, labels in [("sample", design.columns.index), *((name, design.labels(name)) for name in columns)]:
        patients = pd.Series(labels[known]).dropna()
        if len(repeated := patients[patients.duplicated()].unique()):
            raise InputError(
                f"{listing(repeated)} in {name!r} appear more than once, and would count as several patients. "
                "Keep one sample of each, with --subset."
            )


def _cut(
    values: np.ndarray, time: np.ndarray, event: np.ndarray, margin: float | None, rounds: int, seed: int
) -> tuple[pd.DataFrame, dict[str, tuple[np.ndarray, np.ndarray]], pd.DataFrame]:
    """The tests at each cut, the two sides of the StepMiner cut, and the search's p-values."""
    threshold = step_threshold(values)
    cuts = {"StepMiner": threshold}
    if margin:
        cuts |= {"StepMiner - margin": threshold - margin, "StepMiner + margin": threshold + margin}
    fixed = len(cuts)
    search = kernels.search_cuts(values, time, event, rounds, seed)
    if len(search.cuts):
        cuts["best of all"] = search.cuts[search.statistics.argmax()]
    tests = [
        (kind, cut, int((values >= cut).sum()), *kernels.log_rank(time, event, values >= cut))
        for kind, cut in cuts.items()
    ]
    table = pd.DataFrame(tests, columns=["kind", "cut", "n_high", "chi_square", "p"])
    searched = [search.p_corrected.min()] if len(search.cuts) else []
    table["p_corrected"] = [*np.minimum(fixed * table["p"][:fixed], 1), *searched]
    high = values >= threshold
    sides = {"low": (time[~high], event[~high]), "high": (time[high], event[high])}
    scan = pd.DataFrame({"each cut by itself": search.p, "corrected for the search": search.p_corrected}, search.cuts)
    return table, sides, scan


def _checks(name: str, fit: dict[str, Any], terms: int, left_out: int) -> list[Check]:
    doubts = {
        "Patients": left_out and f"Samples left out for lack of {name!r}, a time, a status or a covariate: {left_out}.",
        "Fit": np.isnan(fit["p"])
        and f"The Cox model of {name!r} has no solution: a term separates or repeats another.",
        "Events": fit["events"] < EVENTS_PER_TERM * terms
        and f"{fit['events']} events are few for {terms} terms, so the estimate for {name!r} is unsteady.",
        "Proportional hazards": fit["p_proportional_hazards"] < 0.05
        and f"The effect of {name!r} changes with time (p = {fit['p_proportional_hazards']:.2g}). Its hazard "
        "ratio is an average: read the curves.",
    }
    return [Check(title, "warn", message) for title, message in doubts.items() if message]


def _answer(fits: pd.DataFrame) -> str:
    if fits["p"].isna().all():
        return "No Cox model could be fitted."
    name = fits["p"].idxmin()
    fit = fits.loc[name]
    verdict = f"goes with a {'worse' if fit['hazard_ratio'] > 1 else 'better'} outcome"
    verdict = verdict if fit["p_adjusted"] < 0.05 else "shows no clear link to outcome"
    return (
        f"In {fit['patients']} patients with {fit['events']} events, higher {name} {verdict}: hazard ratio "
        f"{fit['hazard_ratio']:.2f} per SD (95% CI {fit['low']:.2f} to {fit['high']:.2f}; p = {fit['p_adjusted']:.2g}"
        f"{f', the best of {len(fits)} scores and adjusted for that' if len(fits) > 1 else ''})."
    )


def _report(result: Result, curves: dict[str, dict[str, tuple]], scans: dict[str, pd.DataFrame]) -> Report:
    def drawn(sides: dict[str, tuple]) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
        end = max(time.max() for time, _ in sides.values())
        step = min(size for size in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(end / 7 or 1)) if size >= end / 7)
        ticks = np.arange(0, end + step / 1e6, step)
        lines = {}
        for side, (time, event) in sides.items():
            times, surviving = kernels.kaplan_meier(time, event)
            lines[side] = pd.DataFrame({"share": surviving, "censored": np.isin(times, time[~event])}, times)
        return lines, pd.DataFrame({side: kernels.at_risk(time, ticks) for side, (time, _) in sides.items()}, ticks)

    decisions = result.decisions
    sections = [
        Section(
            "Cox regression", "The score is used whole, with no cut. This is the test to report.", [result["survival"]]
        )
    ]
    if curves:
        views = {view: drawn(sides) for view, sides in curves.items()}
        text = (
            "Trying every cut finds p < 0.05 in most cohorts by chance. Only the corrected line, from shuffled scores, "
            "can be read against 0.05."
        )
        sections += [
            Section(
                "Kaplan-Meier curves",
                "Split at the StepMiner threshold, which never sees the outcome.",
                [figures.survival_curves("curves", views, decisions["time"])],
            ),
            Section("Cuts", text, [figures.p_values("cuts", scans, "Cut"), result["cuts"]]),
        ]
    adjusted = ", ".join(dict.fromkeys(filter(None, ";".join(result["survival"]["adjusted_for"]).split(";"))))
    terms = [f"adjusted for {adjusted}"] if adjusted else []
    terms += [f"stratified by {decisions['within']}"] if "within" in decisions else []
    terms += [f"censored at {decisions['horizon']:g}"] if decisions["horizon"] else []
    methods = (
        f"Standardised scores were tested by Cox regression with Efron's method for ties (macstate {__version__}, "
        f"statsmodels), {''.join(f'{term}, ' for term in terms)}with Benjamini-Hochberg correction across scores. "
        "Proportional hazards were checked on Schoenfeld residuals. The search for a best cut was corrected by "
        f"{decisions['permutations']:,} permutations of its maximal statistic."
    )
    return Report("Survival", sections, methods, [])
