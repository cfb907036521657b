"""From scores to conclusions: `profile`'s comparisons between groups, and its correlations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.result import Check
from macstate.expression.state.calls import NOT_MACROPHAGE, TISSUE
from macstate.report.comparison import titles
from macstate.stats.groups import Comparison, compare, correlate

_NOT_COMPARED = re.compile(r"p_|margin_|gene_|macidr_probability$")
_SHARES = {"state": "", "macidr_state": "macidr_", "macspectrum_region": "region_", "smart_quadrant": "smart_"}
_MOST_NUMERIC_LEVELS = 8
_SIGNIFICANT = 0.05
_BULK_DEPTH_RATIO, _CELL_DEPTH_RATIO = 1.2, 1.5


@dataclass
class Conclusions:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    sentence: str = ""
    comparison: Comparison | None = None


def as_correlation(design: Design, numbers: list[str]) -> tuple[Design, list[str]]:
    """A group column that holds something like BMI joins the `numbers`, and is not compared level by level."""
    if design.group is None or design.control is not None or design.reference is not None:
        return design, numbers
    labels, unit = design.labels(design.group), design.pair or design.replicate
    units = len(design.labels(unit).categories) if unit else len(labels)
    levels = len(labels.categories)
    if levels <= min(_MOST_NUMERIC_LEVELS, max(units / 2, 3)) or not design.is_numeric(design.group):
        return design, numbers
    if _are_clusters(design.columns[design.group], labels):
        return design, numbers
    message = (
        f"Column {design.group!r} holds {levels:,} different numbers, so it was correlated with the scores. "
        "To compare its values as groups, name one with --reference."
    )
    checks = [*design.checks, Check("Groups", "pass", message)]
    return replace(design, group=None, checks=checks), list(dict.fromkeys([*numbers, design.group]))


def _are_clusters(column: pd.Series, labels: pd.Categorical) -> bool:
    """Numbers that only name groups: a factor, or a count from 0 or 1, with several rows each."""
    numbers = pd.to_numeric(labels.categories, errors="coerce")
    counted = bool((numbers % 1 == 0).all() and numbers.min() in (0, 1) and numbers.max() < 1.5 * len(numbers))
    return (counted or isinstance(column.dtype, pd.CategoricalDtype)) and len(labels) >= 2 * len(numbers)


def conclude(
    scores: pd.DataFrame,
    design: Design,
    usable: np.ndarray,
    cells: bool,
    covariates: Sequence[str],
    numbers: Sequence[str],
) -> Conclusions:
    """`usable` marks the macrophages; `covariates` and `numbers` are columns of the design."""
    found = Conclusions()
    compared = {name: own for name, own in scores.items() if own.dtype.kind == "f" and not _NOT_COMPARED.match(name)}
    values = pd.DataFrame({name: own.to_numpy() for name, own in compared.items()}, scores.index, copy=False)
    if design.group:
        genes = scores.filter(regex="^gene_").reset_index(drop=True)
        adjusting = pd.concat([design.covariates(covariates), genes], axis=1)
        calls = {prefix: scores[name].array for name, prefix in _SHARES.items() if name in scores}
        calls = {prefix: own for prefix, own in calls.items() if (own.codes >= 0).any()}
        found.comparison = compare(values, design, cells=cells, calls=calls, covariates=adjusting, usable=usable)
        table = found.tables["groups"] = found.comparison.table
        found.checks = found.comparison.checks + _caveats(scores, design, usable, cells)
        found.sentence = _finding(table)
        if "smart_c13" in table.index:
            found.tables["smart_calls"] = _smart_calls(table)
    if numbers:
        columns = pd.DataFrame({design.column(name): design.numbers(name) for name in numbers})
        values = values.where(np.broadcast_to(usable[:, None], values.shape))
        table = found.tables["correlations"] = correlate(values, columns, design, cells=cells)
        if not design.group:
            found.sentence = _closest_link(table)
    return found


def _closest_link(table: pd.DataFrame) -> str:
    if table.empty:
        return ""
    best = table.reset_index().assign(size=lambda rows: -rows["spearman"].abs()).sort_values(["spearman_p", "size"])
    score, column, rho, p = best.iloc[0][["score", "column", "spearman", "spearman_p_adjusted"]]
    if p >= _SIGNIFICANT:
        return f"No score is clearly linked with {' or '.join(table['column'].unique())}."
    support = f"adjusted p = {p:.2g}" if p < _SIGNIFICANT else "without replicates, so untested"
    return f"The closest link is of {score} with {column} (Spearman {rho:.2f}, {support})." if np.isfinite(rho) else ""


def _finding(table: pd.DataFrame) -> str:
    """The largest activity effect among those that hold up, or among all if nothing can be tested."""
    own = table[table.index.str.startswith("activity_") & table["effect"].notna()] if len(table) else table
    if own.empty:
        return ""
    tested = own["p"].notna().any()
    if (own := own[own["p_adjusted"] < _SIGNIFICANT] if tested else own).empty:
        return "No activity differs clearly between the groups."
    best = own.iloc[[own["effect"].abs().to_numpy().argmax()]]
    row = best.iloc[0]
    support = "without replicates, so untested"
    if tested:
        support = f"95% CI {row['low']:.2f} to {row['high']:.2f}, adjusted p = {row['p_adjusted']:.2g}"
    name = best.index[0].removeprefix("activity_")
    return f"The largest difference is in {name} activity, {titles(best).iloc[0]}: {row['effect']:+.2f} ({support})."


def _smart_calls(table: pd.DataFrame) -> pd.DataFrame:
    """Cluster 13's genes have a weight of -1, so a lower score means more of them."""
    calls = {}
    for score, name, words in (
        ("smart_c13", "reactivity", ("hypo-reactive", "hyper-reactive")),
        ("smart_c14_3", "tolerance", ("hyper-tolerant", "hypo-tolerant")),
    ):
        own = table.loc[[score]].set_index(["group", "reference", "within"])
        own = own[own["auc"].notna()]
        call = pd.Series(np.where(own["effect"] > 0, *words), own.index)
        calls[name] = call.where(own["p"].notna(), call + " (untested)").mask(
            own["p_adjusted"] >= _SIGNIFICANT, "no clear change"
        )
        calls |= {f"{name}_auc": own["auc"], f"{name}_p_adjusted": own["p_adjusted"]}
    return pd.DataFrame(calls).reset_index(level=[1, 2])


def _caveats(scores: pd.DataFrame, design: Design, usable: np.ndarray, cells: bool) -> list[Check]:
    if "state" not in scores:
        return []
    checks, groups = [], design.labels(str(design.group))
    depth = scores["genes_detected"][usable].groupby(groups[usable], observed=True).median()
    if depth.max() > (_CELL_DEPTH_RATIO if cells else _BULK_DEPTH_RATIO) * depth.min():
        message = (
            f"The groups differ in depth: a median of {depth.max():,.0f} genes detected in {depth.idxmax()!r} and "
            f"{depth.min():,.0f} in {depth.idxmin()!r}. That moves the shares of calls and the published scores."
        )
        checks.append(Check("Depth by group", "warn", message))
    if others := int((scores["state"] == NOT_MACROPHAGE).sum()):
        message = f"The comparisons use the {usable.sum():,} macrophages, and not the {others:,} of other cell types."
        checks.append(Check("Macrophages", "pass", message))
    if (scores["state"] == TISSUE).any():
        content = scores["macrophage_content"].groupby(groups, observed=True).mean().head(8)
        listed = ", ".join(f"{name} {value:.2f}" for name, value in content.items())
        message = (
            f"In tissue, a score mixes the macrophages' abundance with their state. Mean macrophage content: {listed}. "
            "groups.csv tests it beside the scores."
        )
        checks.append(Check("Tissue", "warn", message))
    return checks
