"""`nfkb genes`: which genes' induction follows NF-κB activity across polarisation states."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Design, Sheet
from macstate.core.errors import InputError, choose, listing
from macstate.core.result import Check, Report, Result, Section
from macstate.core.running import command
from macstate.nfkb.conditions import SINGH, column_like, common_hours, design_of, from_own_start, pooling
from macstate.nfkb.induction import regression
from macstate.nfkb.induction.responses import accessibilities, read_genes, responses
from macstate.nfkb.library import NAMES, feature_table
from macstate.nfkb.traces import Reading, Traces, flag_text, read_traces
from macstate.report import figures
from macstate.report.page import render
from macstate.stats.basic import adjust
from macstate.stats.groups import Replicates

MOST_PERMUTATIONS = 100_000
_GENES_DRAWN = 40


@command
def genes(
    data: Any,
    *,
    expression: Sheet,
    expression_samples: Sheet | None = None,
    accessibility: Sheet | None = None,
    group: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    feature: str = "total_activity",
    hours: float | None = None,
    permutations: int = 2000,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Result:
    """Regress each gene's induction on mean NF-κB activity, with one intercept and a slope for each ligand.

    Parameters
    ----------
    data, **reading
        The traces, and how to read them: see `macstate.nfkb.traces.Reading`.
    expression, expression_samples
        Genes x samples, named as ``M0_LPS_3h`` or described by a sheet; or a long table. Time courses are
        integrated above their 0 h level. Without times, the values are the responses.
    accessibility
        Genes x states, or x states and ligands: the ATAC signal at each promoter. It adds a slope for each ligand.
    group, within, replicate
        The traces' columns of states and of ligands (unless named: state and ligand), and of replicates.
    feature, hours
        The column of the feature library that stands for activity, and the hours to take it over, if not 8
        or as many as all recordings cover.
    permutations
        The null shuffles the states within each ligand. If there are no more orders than this, all are tried.
        That of accessibility puts as many other genes' in its place.

    Returns
    -------
    `result["genes"]` has a row for each gene, `["conditions"]` the activities and `["responses"]` what was regressed.
    """
    if not 19 <= permutations <= MOST_PERMUTATIONS:
        raise InputError(f"--permutations must lie between 19 and {MOST_PERMUTATIONS:,}.")
    feature = choose(feature, NAMES, "feature")
    traces = read_traces(data, **reading)
    if not (group := group or column_like(traces.columns, r"(?i)state|polari[sz]ation")):
        raise InputError(f"Name the traces' column of states with --group. They have {listing(traces.columns)}.")
    within = within or column_like(traces.columns.drop(columns=group, errors="ignore"), r"(?i)ligand|stimulus")
    design = design_of(traces, group=group, within=within, replicate=replicate)
    hours, checks = common_hours(traces) if hours is None else (hours, [])
    conditions, left_out = _activities(traces, design, feature, hours)
    table = read_genes(expression, expression_samples, group, within, _pairs(conditions))
    y, read = responses(table, _pairs(conditions))
    checks += [*pooling(design), *left_out, *read]
    if len(unmatched := conditions.index.delete(y.columns)):
        checks.append(Check("Conditions", "warn", f"Left out, for having no expression: {listing(unmatched)}."))
    conditions = conditions.iloc[y.columns]
    y.columns = conditions.index.rename(None)
    blocks = conditions.groupby("ligand", sort=False).indices
    orders = regression.shuffles(list(blocks.values()), permutations, seed)
    fits = _fit(y, conditions["activity"].to_numpy(), blocks, orders)
    inputs = [*traces.inputs, table.source]
    if accessibility is not None:
        peaks = read_genes(accessibility, None, group, within, _pairs(conditions))
        openness = accessibilities(peaks, _pairs(conditions))
        fits = _with_accessibility(fits, y, conditions, openness, blocks, permutations, seed)
        inputs.append(peaks.source)
    return Result(
        command="nfkb genes",
        answer=_answer(fits, len(conditions)),
        tables={"genes": fits, "conditions": conditions, "responses": y},
        inputs=inputs,
        decisions=traces.decisions
        | design.roles()
        | {"feature": feature, "hours": hours, "orders": len(orders), "seed": seed},
        checks=[*traces.checks, *design.checks, *checks, *_checks(fits, conditions, len(orders), permutations)],
        headline={"genes": int(fits["p"].count()), "linked": int((fits["p_adjusted"] <= 0.05).sum())},
        page=lambda result: render(result, _report(result)),
    )


def _pairs(conditions: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(conditions["state"], conditions["ligand"], strict=True))


def _activities(traces: Traces, design: Design, feature: str, hours: float | None) -> tuple[pd.DataFrame, list[Check]]:
    """Each condition's mean, in which every replicate counts the same."""
    values = feature_table(from_own_start(traces), hours=hours, names=[feature])
    replicates = Replicates.of(design, traces.usable & values[feature].notna().to_numpy(), cells=True)
    if replicates.keys.empty:
        raise InputError(f"No condition has cells with a {feature}. Choose another --feature, or fewer --hours.")
    units = replicates.keys.assign(activity=replicates.means(values)[feature])
    table = units.groupby(["within", "group"], observed=True).agg(
        activity=("activity", "mean"), replicates=("rows", "size"), cells=("rows", "sum")
    )
    table = table.rename_axis(["ligand", "state"]).reset_index().astype({"ligand": str, "state": str})
    names = pd.Index(map(Design.cell_name, table["ligand"], table["state"]), name="condition")
    return table.set_index(names), list(replicates.checks)


def _refuse_saturated(points: int, terms: int, ligands: int) -> None:
    if points <= 1 + terms * ligands:
        raise InputError(
            f"The model{' with accessibility' * (terms > 1)} has {1 + terms * ligands} parameters, and the traces and "
            f"the expression share {points} conditions. It needs more states for each ligand."
        )


def _slopes(name: str, blocks: dict) -> list[str]:
    return [f"{name}_{ligand}" if ligand else name for ligand in blocks]


def _fit(y: pd.DataFrame, activity: np.ndarray, blocks: dict, orders: np.ndarray) -> pd.DataFrame:
    points, parts = y.shape[1], list(blocks.values())
    _refuse_saturated(points, 1, len(parts))
    flags = {
        "missing_values": ~np.isfinite(y).all(axis=1).to_numpy(),
        "constant": (y.max(axis=1) == y.min(axis=1)).to_numpy(),
    }
    if not (tested := ~(flags["missing_values"] | flags["constant"])).any():
        raise InputError("No gene can be tested: each is constant or lacks a value in some condition.")
    values = y.to_numpy()[tested]
    r2, coefficients = regression.fit(values, parts, activity)
    shuffled, as_good = regression.null(values, r2, parts, activity[orders])
    p = as_good / len(orders)
    by_ligand = sum(values[:, part].var(axis=1) * len(part) for part in parts)
    columns = {
        "r2": r2,
        "r2_shuffled": shuffled,
        "p": p,
        "p_adjusted": adjust(p),
        "aic": regression.aic((1 - r2) * values.var(axis=1) * points, points, 1 + len(parts)),
        "aic_ligand_only": regression.aic(np.asarray(by_ligand), points, len(parts)),
    }
    names = ["intercept", *_slopes("slope", blocks)]
    columns |= dict(zip(names, coefficients.T, strict=True))
    return _spread(columns, tested, y.index).assign(flags=flag_text(flags))


def _spread(columns: dict[str, np.ndarray], tested: np.ndarray, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(columns, np.flatnonzero(tested)).reindex(range(len(index))).set_axis(index)


def _with_accessibility(
    fits: pd.DataFrame,
    y: pd.DataFrame,
    conditions: pd.DataFrame,
    peaks: pd.DataFrame,
    blocks: dict,
    most: int,
    seed: int,
) -> pd.DataFrame:
    points, parts, activity = y.shape[1], list(blocks.values()), conditions["activity"].to_numpy()
    _refuse_saturated(points, 2, len(parts))
    openness = peaks.groupby(peaks.index.str.casefold()).sum(min_count=1).reindex(y.index.str.casefold()).to_numpy()
    if not (tested := fits["p"].notna().to_numpy() & np.isfinite(openness).all(axis=1)).any():
        raise InputError(f"No tested gene has an accessibility. That table names {listing(peaks.index, 3)}.")
    values, openness = y.to_numpy()[tested], openness[tested]
    r2, coefficients = regression.fit(values, parts, activity, openness)
    # A state's accessibility is the same under every ligand, so shuffles within ligands would count it several times.
    lenders = np.random.default_rng(seed).permutation(len(values)) < most
    as_good = regression.null(values, r2, parts, activity, openness[lenders])[1]
    p = (as_good + ~lenders) / (lenders.sum() + ~lenders)
    aic = regression.aic((1 - r2) * values.var(axis=1) * points, points, 1 + 2 * len(parts))
    columns = {
        "r2_accessibility": r2,
        "aic_accessibility": aic,
        "aic_change": aic - fits["aic"].to_numpy()[tested],
        "p_accessibility": p,
        "p_accessibility_adjusted": adjust(p),
    }
    slopes = coefficients[:, 1 + len(parts) :]
    columns |= dict(zip(_slopes("accessibility_slope", blocks), slopes.T, strict=True))
    added = _spread(columns, tested, y.index)
    return fits.drop(columns="flags").assign(
        **{name: added[name].to_numpy() for name in added}, flags=fits["flags"].to_numpy()
    )


def _same_order(conditions: pd.DataFrame) -> bool:
    """Whether the states' activities rise and fall together under the ligands."""
    alike = conditions.pivot(index="state", columns="ligand", values="activity").corr(min_periods=3).to_numpy()
    pairs = alike[np.triu_indices(len(alike), 1)]
    return bool(np.isfinite(pairs).any() and np.nanmean(pairs) > 0.5)


def _checks(fits: pd.DataFrame, conditions: pd.DataFrame, orders: int, permutations: int) -> list[Check]:
    tested, skipped = int(fits["p"].count()), fits.index[fits["p"].isna()]
    needed = int(np.ceil(tested / orders / 0.05))
    cure = "Raise --permutations" if orders == permutations else "Add states or ligands"
    doubts = {
        "Genes": len(skipped) and f"Not tested, for being constant or lacking a value: {listing(skipped)}.",
        "States": _same_order(conditions)
        and "The states have much the same order of activity under every ligand, so a gene that they change by any "
        "other route also counts as linked. Read the list as genes that depend on the state.",
        "Power": orders < 20 and f"The states have only {orders} orders, so no p-value can reach 0.05. {cure}.",
        "Resolution": orders >= 20 and needed > 1 and not (fits["p_adjusted"] <= 0.05).any()
        and f"With {orders:,} orders of the states, no gene survives correction unless {needed:,} have the smallest "
        f"p-value. {cure}, or give only the induced genes.",
    }  # fmt: skip
    return [Check(title, "warn", message) for title, message in doubts.items() if message]


def _answer(fits: pd.DataFrame, conditions: int) -> str:
    answer = (
        f"Over {conditions} conditions, the induction of {(fits['p_adjusted'] <= 0.05).sum():,} of "
        f"{fits['p'].count():,} genes goes with NF-κB activity (adjusted p ≤ 0.05). The median R² is "
        f"{fits['r2'].median():.2f}, and {fits['r2_shuffled'].median():.2f} with the states shuffled."
    )
    if "aic_change" in fits:
        answer += (
            f" Accessibility lowers the AIC of {(fits['aic_change'] < 0).sum():,} of {fits['aic_change'].count():,} "
            f"genes, and beats that of other genes in {(fits['p_accessibility'] <= 0.05).sum():,} (p ≤ 0.05; by "
            f"chance {0.05 * fits['aic_change'].count():,.0f})."
        )
    return answer


def _report(result: Result) -> Report:
    fits, conditions, decisions = result["genes"], result["conditions"], result.decisions
    best = np.lexsort((-fits["r2"], fits["p"]))[: min(_GENES_DRAWN, fits["p"].count())]
    order = np.lexsort((conditions["activity"], pd.factorize(conditions["ligand"])[0]))
    top = result["responses"].iloc[best, order]
    scaled = top.sub(top.mean(axis=1), axis=0).div(top.std(axis=1), axis=0)
    kinds = {"NF-κB activity": "r2", "states shuffled": "r2_shuffled", "with accessibility": "r2_accessibility"}
    spread = {
        title: (fits[name].to_numpy(), fits[[name]].median().to_numpy())
        for title, name in kinds.items()
        if name in fits
    }
    shown = ["r2", "r2_shuffled", "p", "p_adjusted", *fits.filter(regex="^slope|aic_change|p_accessibility_adjusted")]
    sections = [
        Section(
            "Variance explained",
            "A slope for each ligand explains much of any gene that tells ligands apart, so R² means something only "
            "beside its shuffled value. Points are medians. More terms always raise R², and with so few conditions "
            "they lower the AIC for most genes by chance: go by the p-values.",
            [figures.distributions("explained", {"R² of each gene": spread})],
        ),
        Section(
            "Closest genes",
            "Within each ligand, the states run from the lowest NF-κB activity to the highest. This is an association: "
            "whatever else the states change along with NF-κB would give the same picture.",
            [figures.gene_map("genes", {"": scaled}, "SD"), fits.iloc[best][shown]],
        ),
        Section("Conditions", f"Activity is the mean {decisions['feature']}.", [conditions.iloc[:, 2:]]),
    ]
    methods = (
        f"Each gene's response was regressed on the mean {decisions['feature']} of the NF-κB traces over "
        f"{len(conditions)} conditions, with one intercept and a slope for each ligand, after Singh et al. (2024) "
        f"(macstate {__version__}). P-values come from {decisions['orders']:,} orders of the states within each "
        "ligand, with Benjamini-Hochberg correction across genes."
    )
    return Report("NF-κB and gene induction", sections, methods, [SINGH])
