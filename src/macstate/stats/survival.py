"""`survival`: a score against outcome."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from macstate.core.design import Conditions, Design, Sheet, names_in
from macstate.core.errors import InputError
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.stats import cohort
from macstate.stats import time_to_event as kernels
from macstate.stats.basic import adjust
from macstate.stats.cox import cox
from macstate.stats.stepminer import step_threshold
from macstate.stats.survival_report import Split, page

CONTENT = "macrophage_content"
LEAST_EVENTS, EVENTS_PER_TERM = 5, 10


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
        The sheet, its column of follow-up times and its column of status. Of several columns of times, each patient
        takes the first that has one. Where the status could be read both ways, name the event: ``"status=2"``.
    score, covariates
        The scores to test, and the sheet's columns to adjust for. `macrophage_content` always is, if present.
    within
        A column of strata. Each has its own baseline hazard, curves and cuts.
    pair
        The column of patients, if its name does not say so. A patient who appears twice is refused.
    horizon
        Censor everyone who is followed for longer at this time.
    noise_margin
        Also cut this far on each side of the StepMiner threshold. SMaRT scores bring their own.

    Returns
    -------
    `result["survival"]` has each score's hazard ratio for one standard deviation more, and `result["cuts"]` the
    log-rank tests.
    """
    if (horizon is not None and not horizon > 0) or permutations < 1:
        raise InputError("The horizon and the permutations must be above 0.")
    source, table, margins = cohort.read_scores(scores)
    own = Design(table)
    design = cohort.without_gap_words(Design.build(table[[]], samples, within=within, pair=pair))
    times, events = cohort.follow_up(design, time, event)
    if horizon is not None:
        events, times = events * (times <= horizon), np.minimum(times, horizon)
    adjusting, strata = design.covariates(names_in(covariates, design.columns.columns)), design.strata()
    wanted = design.select(subset)
    known = wanted & np.isfinite(times + events) & (strata.codes >= 0) & np.isfinite(adjusting.to_numpy(float)).all(1)
    cohort.refuse_repeats(design, known)

    checks, rows, cuts, splits = [*design.checks], {}, [], {}
    for name in map(own.column, names_in(score, table.columns)):
        values = own.numbers(name)
        used = known & np.isfinite(values)
        terms = adjusting.assign(**({CONTENT: own.numbers(CONTENT)} if CONTENT in table and name != CONTENT else {}))
        terms = terms[used].loc[:, lambda own: own.notna().all() & (own.nunique() > 1)]
        values, when, happened, stratum = values[used], times[used], events[used] > 0, strata[used]
        rows[name] = _fit(name, values, terms, when, happened, stratum.codes)
        checks += _checks(name, rows[name], 1 + terms.shape[1], int((wanted & ~used).sum()))
        for level, at in pd.Series(stratum).groupby(stratum, observed=True).indices.items():
            if happened[at].any() and np.ptp(values[at]):
                margin = margins.get(name) if noise_margin is None else noise_margin
                tests, split = _cut(values[at], when[at], happened[at], margin, permutations, seed)
                cuts.append(tests.assign(score=name, within=level))
                splits[f"{name} in {level}" if level else name] = split
    if not cuts:
        raise InputError("No score varies among patients who share a stratum with an event.")

    fits = pd.DataFrame.from_dict(rows, orient="index").rename_axis("score")
    fits["p_adjusted"] = adjust(fits["p"].to_numpy())
    tested = pd.concat(cuts).set_index(["score", "within"]).reset_index(level=1)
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
        page=lambda result: page(result, splits),
    )


def _fit(
    name: str, values: np.ndarray, terms: pd.DataFrame, time: np.ndarray, event: np.ndarray, strata: np.ndarray
) -> dict[str, Any]:
    """A row of `survival.csv`."""
    if event.sum() < LEAST_EVENTS or not np.ptp(values):
        raise InputError(
            f"{name!r} cannot be tested: it needs to vary and to have {LEAST_EVENTS} events, and the "
            f"{len(time)} patients with a score, a time and a status have {event.sum()}."
        )
    matrix = np.column_stack([values, terms.to_numpy(float)])
    slope, error, steady = cox(time, event, matrix / matrix.std(axis=0, ddof=1), strata)
    ratios = np.exp(slope + special.ndtri([0.5, 0.025, 0.975]) * error)
    return dict(zip(("hazard_ratio", "low", "high"), ratios, strict=True)) | {
        "p": 2 * special.ndtr(-abs(slope / error)),
        "p_adjusted": np.nan,
        "p_proportional_hazards": steady,
        "patients": len(time),
        "events": int(event.sum()),
        "sd": values.std(ddof=1),
        "adjusted_for": ";".join(terms.columns),
    }


def _cut(
    values: np.ndarray, time: np.ndarray, event: np.ndarray, margin: float | None, rounds: int, seed: int
) -> tuple[pd.DataFrame, Split]:
    """The tests at each cut, and what the report draws of them."""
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
    return table, Split(sides, scan)


def _checks(name: str, fit: dict[str, Any], terms: int, left_out: int) -> list[Check]:
    doubts = {
        "Patients": left_out and f"Samples left out for lack of {name!r}, a time, a status or a covariate: {left_out}.",
        "Fit": np.isnan(fit["p"])
        and f"The Cox model of {name!r} has no solution: it orders the events perfectly, or repeats a covariate.",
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
