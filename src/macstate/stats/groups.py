"""Comparing groups, with replicates as the unit. Expression, traces and movies all come through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from macstate.core.design import BATCH, Design, one_level
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.stats import basic
from macstate.stats.linear import fit_contrasts, residuals

COLUMNS = ["group", "reference", "within", "effect", "low", "high", "auc", "p", "p_adjusted", "n", "n_reference"]
SHARE = "share_"
LEAST_CELLS = 5
MOST_GROUPS = 200
_MOST_FOR_ALL_PAIRS = 8


@dataclass(frozen=True)
class Contrast:
    group: str
    reference: str
    within: str
    weights: dict[tuple[str, str], int]
    """By (stratum, group)."""


@dataclass
class Replicates:
    """Rows averaged into the units that are tested."""

    keys: pd.DataFrame
    """Each unit's `within`, `group`, `replicate` and number of `rows`."""
    of_row: np.ndarray
    """Each row's unit, or -1."""
    are_real: bool
    """False when cells have no replicates, and each group is one unit."""
    checks: list[Check] = field(default_factory=list)

    @classmethod
    def of(cls, design: Design, usable: np.ndarray, cells: bool) -> "Replicates":
        rows = len(usable)
        everyone = one_level(rows)
        # A donor sampled twice in one group is still one donor.
        column = design.pair or design.replicate
        named = design.labels(column) if column else everyone if cells else pd.Categorical(np.arange(rows))
        group = design.labels(design.group) if design.group else everyone
        labels = pd.DataFrame({"within": design.strata(), "group": group, "replicate": named})
        grouped = labels[usable].groupby(list(labels), observed=True)
        keys = grouped.size().rename("rows").reset_index()
        kept = keys["rows"].to_numpy() >= (LEAST_CELLS if cells else 1)
        of_row = np.full(rows, -1)
        of_row[usable] = np.r_[np.where(kept, kept.cumsum() - 1, -1), -1][grouped.ngroup().fillna(-1).to_numpy(int)]
        checks = []
        if not kept.all():
            few = [" ".join(filter(None, map(str, key))) for key in keys.loc[~kept, list(labels)].to_numpy()]
            message = f"Left out of the comparisons, with under {LEAST_CELLS} usable cells: {listing(few)}."
            checks.append(Check("Replicates", "warn", message))
        if unnamed := (usable & (named.codes < 0) & (group.codes >= 0)).sum():
            message = f"Left out of the comparisons, with no {column!r}: {unnamed:,} of {usable.sum():,} rows."
            checks.append(Check("Replicates", "warn", message))
        keys = keys[kept].reset_index(drop=True)
        if not column and not cells:
            keys["replicate"] = design.columns.index[keys["replicate"].to_numpy(int)]
        return cls(keys, of_row, bool(column) or not cells, checks)

    def means(self, values: pd.DataFrame) -> pd.DataFrame:
        used = self.of_row >= 0
        return values[used].astype(float).groupby(self.of_row[used]).mean().reindex(self.keys.index)

    def shares(self, calls: pd.Categorical, prefix: str) -> pd.DataFrame:
        counts = basic.cross_counts(self.of_row, calls.codes, (len(self.keys), len(calls.categories)))
        table = pd.DataFrame(counts, columns=calls.categories).add_prefix(SHARE + prefix)
        return table.loc[:, table.any()].div(table.sum(axis=1), axis=0)


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame
    """A row for each score and contrast."""
    replicates: Replicates
    values: pd.DataFrame
    """Replicates x scores."""
    contrasts: list[Contrast]
    checks: list[Check]


def compare(
    scores: pd.DataFrame,
    design: Design,
    *,
    cells: bool,
    calls: Mapping[str, pd.Categorical] | None = None,
    covariates: pd.DataFrame | None = None,
    usable: np.ndarray | None = None,
) -> Comparison:
    """Test each score, and the share of each of the `calls` (by the prefix of their names), between groups."""
    usable = scores.notna().any(axis=1).to_numpy() if usable is None else usable
    replicates = Replicates.of(design, usable, cells)
    shares = [replicates.shares(own, prefix) for prefix, own in (calls or {}).items()]
    values = pd.concat([replicates.means(scores), *shares], axis=1)
    values = values.where(np.isfinite(values)).dropna(axis=1, how="all")
    contrasts = _contrasts(replicates.keys, design)
    covariates = None if covariates is None or covariates.empty else covariates
    checks = [*replicates.checks, *_batches(design, replicates, [] if covariates is None else list(covariates))]
    if not contrasts or values.empty:
        checks.append(Check("Groups", "warn", f"No two groups of {design.group!r} can be compared."))
        return Comparison(pd.DataFrame(columns=COLUMNS).rename_axis("score"), replicates, values, [], checks)
    if covariates is not None and not replicates.are_real:
        raise InputError("Covariates need replicates: name them with --replicate or --pair.")

    tests = _Tests.of(replicates, contrasts, bool(design.pair), covariates, cells)
    measured = values.notna()
    if tests.covariates is not None:
        measured = measured.mul(np.isfinite(tests.covariates).all(axis=1), axis=0)
        if not measured.any(axis=None):
            raise InputError("No replicate has a value for every covariate. Leave out those that have gaps.")
    # Scores that the same replicates have are fitted together.
    patterns = pd.Series([column.tobytes() for column in measured.to_numpy().T], values.columns)[measured.any()]
    alike = patterns.groupby(patterns, sort=False).groups.values()
    table = pd.concat(tests.run(values[names], measured[names[0]].to_numpy(), scores) for names in alike)
    table = table.iloc[np.argsort(values.columns.get_indexer(table.index), kind="stable")].rename_axis("score")
    table["p_adjusted"] = basic.adjust(table["p"].to_numpy())
    return Comparison(table[COLUMNS], replicates, values, contrasts, checks + _gaps(table, replicates))


@dataclass(frozen=True)
class _Tests:
    replicates: Replicates
    contrasts: list[Contrast]
    cell: np.ndarray
    """Each replicate's stratum and group, as a column of `weights`."""
    weights: np.ndarray
    donor: np.ndarray | None
    covariates: np.ndarray | None
    of_cells: bool

    @classmethod
    def of(
        cls,
        replicates: Replicates,
        contrasts: list[Contrast],
        paired: bool,
        covariates: pd.DataFrame | None,
        of_cells: bool,
    ) -> "_Tests":
        keys = replicates.keys
        cell, named = pd.factorize(pd.MultiIndex.from_frame(keys[["within", "group"]].astype(str)))
        weights = np.array([[contrast.weights.get(name, 0) for name in named] for contrast in contrasts], float)
        # A donor inside a stratum, since "mouse 1" of two genotypes is two mice.
        donor = keys.groupby(["within", "replicate"], observed=True).ngroup().to_numpy() if paired else None
        adjusting = None if covariates is None else replicates.means(covariates).to_numpy()
        return cls(replicates, contrasts, cell, weights, donor, adjusting, of_cells)

    def run(self, means: pd.DataFrame, rows: np.ndarray, scores: pd.DataFrame) -> pd.DataFrame:
        """A row for each contrast and column of `means`, from the replicates in `rows`."""
        names, values, cell, weights = means.columns, means.to_numpy()[rows], self.cell[rows], self.weights
        donor, covariates = (None if own is None else own[rows] for own in (self.donor, self.covariates))
        is_share, mean = ~names.isin(scores.columns), values.mean(axis=0)
        # Replicates that agree exactly on a share still carry the chance of having drawn those cells.
        least = is_share * mean * (1 - mean) * (1 / self.replicates.keys.loc[rows, "rows"]).mean()
        effect, margin, p = fit_contrasts(values, cell, weights, donor, covariates, least)
        if not self.of_cells:  # Fisher's test knows no covariates.
            margin[:, is_share] = np.nan
            p[:, is_share] = _exact_shares(values[:, is_share], cell, weights) if covariates is None else np.nan
        counts = np.bincount(cell, minlength=weights.shape[1])
        if self.of_cells and counts.max() < 2:  # One replicate against one would give 0 or 1.
            areas, cell_of_row = np.full(effect.shape, np.nan), np.r_[self.cell, -1][self.replicates.of_row]
            areas[:, ~is_share] = _areas(scores[names[~is_share]].to_numpy(float), cell_of_row, weights)
        else:
            areas = _areas(values if covariates is None else residuals(values, covariates), cell, weights)
        about = pd.DataFrame(self.contrasts).assign(n=(weights > 0) @ counts, n_reference=(weights < 0) @ counts)
        found = {"effect": effect, "low": effect - margin, "high": effect + margin, "auc": areas, "p": p}
        table = about.iloc[np.arange(len(about)).repeat(len(names))].set_axis(np.tile(names, len(about)))
        return table.assign(**{name: own.ravel() for name, own in found.items()})


def _gaps(table: pd.DataFrame, replicates: Replicates) -> list[Check]:
    checks = []
    if replicates.keys.groupby(["within", "group"], observed=True).size().max() < 2:
        message = "There are no replicates, so effects come without intervals or p-values."
        if not replicates.are_real:
            message += " Cells are not replicates: name each cell's sample with --replicate or --pair."
        checks.append(Check("Replicates", "warn", message))
    if len(empty := table.index[table["effect"].isna()].unique()):
        message = f"Some effects on {listing(empty, 3)} are empty: a group lacks it, or coincides with a covariate."
        checks.append(Check("Groups", "warn", message))
    return checks


def _contrasts(keys: pd.DataFrame, design: Design) -> list[Contrast]:
    """Each group against the control and the reference, or all pairs; in each stratum, then between strata."""
    present = set(zip(keys["within"], keys["group"], strict=True))
    strata, levels = (list(keys[name].cat.remove_unused_categories().cat.categories) for name in ("within", "group"))
    if len(levels) > MOST_GROUPS:
        raise InputError(f"Column {design.group!r} has {len(levels):,} levels, and at most {MOST_GROUPS} are compared.")
    references = [name for name in dict.fromkeys((design.control, design.reference)) if name is not None]
    if references or len(levels) > _MOST_FOR_ALL_PAIRS:
        references = references or levels[:1]
        pairs = [
            (name, base) for at, base in enumerate(references) for name in levels if name not in references[: at + 1]
        ]
    else:
        pairs = [(name, base) for base, name in combinations(levels, 2)]
    contrasts = []
    for group, base in pairs:
        inside = [stratum for stratum in strata if {(stratum, group), (stratum, base)} <= present]
        contrasts += [Contrast(group, base, own, {(own, group): 1, (own, base): -1}) for own in inside]
        for other in inside[1:]:
            weights = {(other, group): 1, (other, base): -1, (inside[0], group): -1, (inside[0], base): 1}
            contrasts.append(Contrast(group, base, f"{other} - {inside[0]}", weights))
    return contrasts


def _areas(values: np.ndarray, cell: np.ndarray, weights: np.ndarray) -> np.ndarray:
    @cache
    def ordered(at: int) -> list[np.ndarray]:
        return [column[np.isfinite(column)] for column in np.sort(values[cell == at].T, axis=1)]

    areas = np.full((len(weights), values.shape[1]), np.nan)
    for row, own in zip(areas, weights, strict=True):
        if np.count_nonzero(own) == 2:
            row[:] = list(map(basic.auc, ordered(int(own.argmax())), ordered(int(own.argmin()))))
    return areas


def _exact_shares(shares: np.ndarray, cell: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A bulk sample has a call or has not, so its shares get Fisher's test."""
    p = np.full((len(weights), shares.shape[1]), np.nan)
    for row, own in zip(p, weights, strict=True):
        group, base = (shares[cell == at] > 0.5 for at in (own.argmax(), own.argmin()))
        if np.count_nonzero(own) == 2 and min(len(group), len(base)) > 0 and len(group) + len(base) > 2:
            hits = zip(group.sum(axis=0), base.sum(axis=0), strict=True)
            row[:] = [basic.fisher_test(ours, len(group), theirs, len(base)) for ours, theirs in hits]
    return p


def _batches(design: Design, replicates: Replicates, covariates: list[str]) -> list[Check]:
    checks, modelled = [], {*design.roles().values(), *(name.partition("=")[0] for name in covariates)}
    first_rows = np.unique(replicates.of_row, return_index=True)[1][int(replicates.of_row.min(initial=0) < 0) :]
    for name in design.columns:
        if BATCH.search(name) and name not in modelled:
            counts = pd.crosstab(replicates.keys["group"].to_numpy(), design.labels(name)[first_rows]).to_numpy()
            if min(counts.shape) > 1 and counts.shape[1] < len(first_rows):
                expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
                cramer = np.sqrt(((counts - expected) ** 2 / expected).sum() / counts.sum() / (min(counts.shape) - 1))
                if cramer > 0.4:
                    message = (
                        f"The groups are unevenly spread over {name!r} (Cramér's V {cramer:.2f}), so a difference "
                        "may be one of batch. If they overlap, add it to --covariates."
                    )
                    checks.append(Check("Batch", "warn", message))
    return checks


def correlate(scores: pd.DataFrame, numbers: pd.DataFrame, design: Design, *, cells: bool) -> pd.DataFrame:
    """Pearson and Spearman of each score with each numeric column, over replicates and inside each group.

    A donor's samples under several conditions are not independent, so groups are never pooled.
    """
    if cells and not (design.pair or design.replicate):
        raise InputError("Cells are not replicates: to correlate, name each cell's donor with --replicate.")
    replicates = Replicates.of(design, scores.notna().any(axis=1).to_numpy(), cells)
    values, numbers = replicates.means(scores), replicates.means(numbers)
    rows = []
    for (within, group), units in replicates.keys.groupby(["within", "group"], observed=True).indices.items():
        for name, column in zip(numbers, numbers.to_numpy()[units].T, strict=True):
            for score, own in zip(values, values.to_numpy()[units].T, strict=True):
                x, y = (each[np.isfinite(own + column)] for each in (own, column))
                rows.append(
                    (score, name, group, within, len(x), *basic.correlation(x, y), *basic.rank_correlation(x, y))
                )
    names = ["score", "column", "group", "within", "n", "pearson", "pearson_p", "spearman", "spearman_p"]
    table = pd.DataFrame(rows, columns=names).dropna(subset="pearson").set_index("score")
    return table.assign(**{f"{name}_adjusted": basic.adjust(table[name].to_numpy()) for name in names[6::2]})
