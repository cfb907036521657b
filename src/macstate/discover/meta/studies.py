"""Each study of a meta-analysis by itself: each of its states against its controls."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.discover.labelled import Labelled
from macstate.discover.matrix import measured_genes
from macstate.discover.meta import effects
from macstate.discover.meta.normalise import normalised
from macstate.discover.meta.replicates import CELLS, COUNTS, LOGS, Note, read_replicates
from macstate.expression import genes
from macstate.expression.block import Panel
from macstate.expression.ranks import RankMap
from macstate.expression.source import to_sparse

LEAST_GENES = 20
MOST_PANEL_GENES = 2000
"""So few genes were chosen, often for responding: the typical one cannot be taken to be unchanged."""


@dataclass(frozen=True)
class Study:
    name: str
    genes: np.ndarray
    """As places among the genes that any study measures."""
    levels: np.ndarray
    """Replicates x `genes` on the scale that signatures are scored on, and NaN for genes that are never ranked."""
    control: np.ndarray
    """Which replicates are controls."""
    summary: dict


@dataclass(frozen=True)
class Comparison:
    """One state against the controls of one study. Its arrays follow the study's genes."""

    study: Study
    state: str
    treated: np.ndarray
    """Which replicates have the state."""
    change: np.ndarray
    change_variance: np.ndarray
    effect: np.ndarray
    variance: np.ndarray
    df: float
    """Of the moderated variances."""


def compare(
    labelled: Labelled, control: str, pair: str | None, replicate: str | None, as_published: bool
) -> tuple[list[Comparison], list[Check]]:
    """Every comparison that the studies allow, and a check for each reason to leave something out."""
    replicates, values, notes = read_replicates(labelled, pair, replicate)
    work = partial(_compare, labelled.dataset.species, measured_genes(labelled.dataset), control, as_published, values)
    comparisons = []
    for found, own in map_chunks(work, [rows for _, rows in replicates.groupby("study", sort=False)]):
        comparisons += found
        notes += own
    reasons = pd.DataFrame(notes, columns=["reason", "what"]).groupby("reason", sort=False)["what"]
    return comparisons, [Check("Studies", "warn", f"{reason}: {listing(what, 12)}.") for reason, what in reasons]


def _compare(
    species: str, measured: np.ndarray, control: str, as_published: bool, every_value: np.ndarray, rows: pd.DataFrame
) -> tuple[list[Comparison], list[Note]]:
    name, states = rows["study"].iloc[0], pd.Index([control, *rows["label"]]).unique()
    state, given = states.get_indexer(rows["label"]), every_value[rows.index]
    if state.all() or not state.any():
        return [], [("Left out, without controls" if state.all() else "Left out, with controls alone", name)]
    usable, values, scaled, notes = _prepare(name, given, rows["kind"].iloc[0], as_published)
    if usable.sum() < LEAST_GENES:
        return [], [(f"Left out, with under {LEAST_GENES} genes that every sample measures and that vary", name)]
    # Samples whose donor is unknown, or is seen once, share one term.
    repeated = ((rows["donor"] >= 0) & rows["donor"].duplicated(keep=False)).to_numpy()
    fit = effects.fit_study(values, state, np.where(repeated, rows["donor"], -1))
    if not fit.df or np.median(fit.variance) < 1e-12:
        return [], [("Left out, without replicates that differ", name)]
    variance, prior_df, prior = effects.moderate(fit.variance, fit.df)
    summary: dict = {"samples": len(rows), "genes": int(usable.sum()), "paired": bool(repeated.any())}
    summary |= {"normalised_here": scaled, "residual_df": fit.df, "prior_df": prior_df, "prior_variance": prior}
    study = Study(name, np.flatnonzero(usable), _on_usual(species, measured, given)[:, usable], state == 0, summary)
    found, df = [], fit.df + prior_df
    for at, (change, unscaled) in enumerate(zip(fit.changes, fit.unscaled, strict=True), 1):
        if np.isnan(unscaled):
            notes.append(("Left out, as no donor links the state with the controls", f"{name}: {states[at]}"))
            continue
        # The correction is 0 for three samples and 4 for two, so they get that of four.
        samples = max(np.isin(state, (0, at)).sum(), 0 if as_published else 4)
        g = effects.hedges(change, variance, unscaled, samples)
        found.append(Comparison(study, states[at], state == at, change, unscaled * variance, *g, df))
    return found, notes


def _prepare(
    name: str, given: np.ndarray, kind: str, as_published: bool
) -> tuple[np.ndarray, np.ndarray, bool, list[Note]]:
    """The usable genes, their values, whether the samples were scaled here, and notes."""
    if as_published and kind == LOGS:
        usable = given.max(axis=0) > given.min(axis=0)
        return usable, given[:, usable].astype(float), False, []
    panel, raw = np.isfinite(given).all(axis=0).sum() <= MOST_PANEL_GENES, kind in (COUNTS, CELLS)
    doubt = (
        "Counts of few genes were scaled to their typical gene, which is wrong if most of them respond. Give values "
        "that were normalised to housekeeping genes for"
    )
    scale = bool(raw or not panel)
    return *normalised(given, kind == LOGS, scale), scale, [(doubt, name)] if panel and raw else []


def _on_usual(species: str, measured: np.ndarray, logs: np.ndarray) -> np.ndarray:
    known = np.isfinite(logs).all(axis=0) & np.isin(measured, genes.ranked(species))
    levels = np.full(logs.shape, np.nan, np.float32)
    if known.any():
        ranks = RankMap.on_usual(Panel.of(species, measured[known]), measured[known], always_bulk=True)
        levels[:, known] = ranks(to_sparse(logs[:, known] - logs[:, known].min())).features.dense()
    return levels
