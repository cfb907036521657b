"""MacSpectrum's views: genes along its indices, its regions' markers, similarity and pseudotime."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.result import Section
from macstate.expression.explore import Views, trajectory
from macstate.expression.explore.sample import Sample
from macstate.report import figures
from macstate.stats import basic
from macstate.stats.groups import LEAST_CELLS, correlate
from macstate.stats.linear import fit_contrasts

LEAST_FOR_TRAJECTORY = 50
_BIN_WIDTH, _SHOWN_GENES, _MOST_CORRELATED, _MOST_PAIRS = 5, 80, 200, 60
_LEAST_SHARE_OF_MEAN = 0.05


def views(
    sample: Sample, signature: np.ndarray, fold: float, own_genes: np.ndarray | None, numbers: Sequence[str]
) -> Views:
    logs = sample.logs(signature)
    found = Views()
    maps = {f"Along {name.upper()}": _along(logs, sample.scores[name]) for name in ("mpi", "amdi")}
    text = (
        f"The {_SHOWN_GENES} signature genes that vary most over bins of {_BIN_WIDTH} units, each scaled from 0 to 100."
    )
    found.sections.append(
        Section("Genes along MacSpectrum", text, [figures.gene_map("macspectrum_genes", maps, "Scaled")])
    )
    found.add(_markers(sample, fold, own_genes, numbers))
    found.tables["similarity"] = table = similarity(sample)
    text = (
        "Correlation over all genes, after centring each gene: between samples, or on average between groups' members."
    )
    found.sections.append(Section("Similarity", text, [figures.gene_map("similarity", {"": table}, "r")]))
    if len(logs) >= LEAST_FOR_TRAJECTORY and sample.scores["mpi"].notna().all():
        found.add(_pseudotime(sample, logs))
    return found


def _scaled(table: pd.DataFrame) -> pd.DataFrame:
    """The most variable genes (rows), from 0 to 100, in the order of complete-linkage clustering."""
    from scipy.cluster import hierarchy

    span = table.max(axis=1) - table.min(axis=1)
    span = span[span > 0].nlargest(_SHOWN_GENES)
    table = 100 * table.loc[span.index].sub(table.loc[span.index].min(axis=1), axis=0).div(span, axis=0)
    return table.iloc[hierarchy.leaves_list(hierarchy.linkage(table, "complete"))] if len(table) > 1 else table


def _along(logs: pd.DataFrame, index: pd.Series) -> pd.DataFrame:
    bins = (index / _BIN_WIDTH).round().to_numpy() * _BIN_WIDTH + 0
    return _scaled(np.log2((2**logs).groupby(bins).mean()).rename(index="{:g}".format).T)


def similarity(sample: Sample) -> pd.DataFrame:
    """Centring and scaling are done on the products, so that cells stay sparse."""
    values = sample.values
    mean = values.mean(axis=0)
    row_means = values.mean(axis=1) - mean.mean()
    squares = (values * values).sum(axis=1) - 2 * (values @ mean) + mean @ mean - values.shape[1] * row_means**2
    scale = 1 / np.sqrt(np.maximum(squares, 1e-300))
    few = len(scale) <= _MOST_PAIRS
    labels = (
        pd.Categorical.from_codes(range(len(scale)), sample.scores.index)
        if few and sample.scores.index.is_unique
        else sample.groups
    )
    sums = (
        pd.DataFrame({"scale": scale, "offset": scale * row_means}).groupby(labels, observed=True).agg(["mean", "size"])
    )
    centres = sample.means(labels, sparse.csr_array(values.multiply(scale[:, None])))
    centres = centres - np.outer(mean, sums["scale", "mean"]) - sums["offset", "mean"].to_numpy()
    table, sizes = (centres.T @ centres).to_numpy(copy=True), sums["scale", "size"].to_numpy()
    # A member's correlation with itself is left out of its group's mean.
    np.fill_diagonal(table, np.where(sizes > 1, (sizes * table.diagonal() - 1) / np.maximum(sizes - 1, 1), 1))
    return pd.DataFrame(table, centres.columns.rename("name"), centres.columns).round(4)


def _replicate_of(sample: Sample) -> np.ndarray:
    """Cells without a column of samples are all one replicate, and get no p-value."""
    if column := sample.design.pair or sample.design.replicate:
        return sample.design.labels(column).codes.astype(int)
    return np.zeros(len(sample.scores), int) if sample.cells else np.arange(len(sample.scores))


def _higher_in(sample: Sample, inside: np.ndarray, replicate: np.ndarray, fold: float) -> pd.DataFrame | None:
    """The genes that are higher inside than outside, on each replicate's means. Replicate -1 is left out."""
    key = pd.Series(np.where(replicate >= 0, 2 * replicate + inside, np.nan))
    key = key.where(key.groupby(key).transform("size") >= (LEAST_CELLS if sample.cells else 1))
    levels = np.log2(_LEAST_SHARE_OF_MEAN * sample.values.mean() + sample.means(pd.Categorical(key))).T
    units, sides = np.divmod(levels.index.to_numpy(int), 2)
    if len(set(sides)) < 2:
        return None
    paired = len(set(units)) < len(units)
    effect, _, p = fit_contrasts(levels.to_numpy(), sides, np.array([[-1.0, 1.0]]), units if paired else None)
    columns = {"gene": sample.symbols, "log2_fold_change": effect[0], "p": p[0], "p_adjusted": basic.adjust(p[0])}
    table = pd.DataFrame(columns, sample.genes)
    kept = (table["log2_fold_change"] > np.log2(fold)) & ~(table["p_adjusted"] >= 0.05)
    return table[kept].sort_values("log2_fold_change", ascending=False)


def _markers(sample: Sample, fold: float, own_genes: np.ndarray | None, numbers: Sequence[str]) -> Views:
    regions, design, frames = sample.scores["macspectrum_region"].array.remove_unused_categories(), sample.design, []
    replicate = np.where(regions.codes >= 0, _replicate_of(sample), -1)
    for region in regions.categories:
        if (table := _higher_in(sample, regions == region, replicate, fold)) is not None:
            known = {} if own_genes is None else {"in_your_table": table.index.isin(own_genes)}
            frames.append(table.assign(**known, region=region))
    if not frames:
        return Views()
    table = pd.concat(frames).set_index("region")
    chosen = table if own_genes is None else table[table["in_your_table"]]
    found = Views(
        {"region_markers": table},
        gene_lists={f"markers of {name}": list(own) for name, own in chosen.groupby(level=0)["gene"]},
    )
    if numbers and len(chosen):
        strongest = chosen.nlargest(_MOST_CORRELATED, "log2_fold_change")["gene"]
        levels = sample.logs(sample.genes[sample.symbols.isin(strongest)])
        columns = pd.DataFrame({name: design.numbers(name) for name in numbers})
        found.tables["marker_correlations"] = correlate(levels, columns, design, cells=sample.cells).rename_axis("gene")
    text = (
        f"Genes at least {fold:g}-fold higher in a region than outside it, tested between replicates where there "
        "are any. The regions come from these same values, so the p-values of signature genes are too small. "
        "All are in region_markers.csv."
    )
    found.sections.append(Section("Region markers", text, [chosen.groupby(level=0).head(10)]))
    return found


def _pseudotime(sample: Sample, logs: pd.DataFrame) -> Views:
    points = trajectory.embed(logs.to_numpy())
    time, branch = trajectory.branches(points, sample.scores["amdi"].to_numpy(), sample.scores["mpi"].to_numpy())
    table = pd.DataFrame(
        {"pseudotime": time, "branch": branch, "x": points[:, 0], "y": points[:, 1]}, logs.index
    ).round(4)
    curves = {}
    for name, direction in ((trajectory.M2, -1), (trajectory.M1, 1)):
        if (branch == name).any():
            on_way = np.isin(branch, [trajectory.TRUNK, name])
            at = np.linspace(0, time[on_way].max(), 12)[::direction]
            smoothed = trajectory.smooth(time[on_way], logs[on_way].to_numpy(), at)
            curves[name] = pd.DataFrame(smoothed.T, logs.columns, [f"{name} {value:.2f}" for value in at])
    colours = {
        "branch": table["branch"],
        "pseudotime": table["pseudotime"].astype(float),
        "group": pd.Series(sample.groups),
    }
    frame = table[["x", "y"]].set_axis(["Component 1", "Component 2"], axis=1)
    items: list = [figures.scatter("pseudotime", frame, {f"Coloured by {name}": own for name, own in colours.items()})]
    lists = {}
    if curves:
        items.append(
            figures.gene_map(
                "branch_genes", {"": _scaled(pd.concat(curves.values(), axis=1))}, "Scaled", "Branch and pseudotime"
            )
        )
        for name, curve in curves.items():
            rise = (curve.iloc[:, -1] - curve.iloc[:, 0]) * (1 if name == trajectory.M1 else -1)
            lists[f"rising along {name}"] = list(rise.index[rise > 1])
    text = (
        "An embedding of the signature genes, and the distance along it from the lowest AMDI. The two branches are "
        "assumed, not discovered, and pseudotime is an order of similarity: it does not show that cells move along it."
    )
    return Views({"pseudotime": table}, [Section("Pseudotime", text, items)], dict(lists))
