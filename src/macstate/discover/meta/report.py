"""What the meta-analysis's report shows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.result import Report, Result, Section
from macstate.discover.meta.effects import LEAST_SHARED_GENES, Z_95, principal_components, ranks
from macstate.expression.methods.macidr import Macidr
from macstate.report import estimates, figures

_FORESTS, _LEAST_FORESTS, _LISTED, _MOST_STUDIES_DRAWN = 60, 4, 15, 30


def report(described: str, asked: Sequence[str], result: Result) -> Report:
    pooled = result["effects"]
    listed = ["gene", "studies", "log2_fold_change", "effect", "low", "high", "i2", "p_adjusted"]
    sections = [
        Section(
            "Pooled effects",
            "The effect is Hedges' g: the change in standard deviations, with its 95% interval. i2 is the share of "
            "its spread that is due to real differences between studies. All genes are in effects.csv.",
            [result["states"], pooled.groupby(level=0, observed=True).head(_LISTED)[listed]],
        ),
        *_forests(result, asked),
        *_correlations(result["correlations"]),
        *_components(result),
        *_signatures(result),
        Section("Studies", "What was used of each.", [result["studies"]]),
    ]
    return Report("Meta-analysis", sections, _methods(described, result), [Macidr.citation])


def _methods(described: str, result: Result) -> str:
    studies, decisions = result["studies"], result.decisions
    scaled = f"in {studies['normalised_here'].sum()} of the studies" if not studies["normalised_here"].all() else ""
    return (
        f"{described} were analysed with macstate {__version__}, following Chen et al. (2019). Sequencing data were "
        f"filtered to expressed genes, and samples were scaled by median ratios {scaled or 'inside each study'}. A "
        f"linear model of each study's log2 values{', with a term for donors,' * bool(studies['paired'].any())} gave "
        f"each state's change from {decisions['control']}, and residual variances were moderated by empirical Bayes. "
        "Hedges' g was pooled by the DerSimonian-Laird random-effects model, with Benjamini-Hochberg correction "
        "inside each state."
    )


def _forests(result: Result, asked: Sequence[str]) -> Iterator[Section]:
    each, views = max(_FORESTS // len(result["states"]), _LEAST_FORESTS) // 2, {}
    for state, own in result["effects"].groupby(level=0, observed=True):
        largest = result["signature"].loc[result["signature"].index == state, "gene"].iloc[:each]
        genes = pd.Index([*asked, *own["gene"].iloc[:each], *largest]).intersection(own["gene"], sort=False)
        for gene, rows in _forest_rows(result["study_effects"], state, own[own["gene"].isin(genes)], genes).items():
            views[gene not in asked, f"{gene} in {state}"] = rows
    text = (
        "Each study's effect with its 95% confidence interval, and the pooled one as a diamond: for the genes named "
        "by --genes, each state's most consistent genes, and those that rise most."
    )
    if absent := [gene for gene in asked if not (result["effects"]["gene"] == gene).any()]:
        text += f" Expressed in too few studies to pool: {', '.join(absent)}."
    if views:
        ordered = {name: table for (_, name), table in sorted(views.items(), key=lambda view: view[0][0])}
        yield Section("Forest plots", text, [estimates.forest("forest", ordered, "Hedges' g")])


def _forest_rows(by_study: pd.DataFrame, state: str, pooled: pd.DataFrame, genes: pd.Index) -> dict[str, pd.DataFrame]:
    """For each gene, a row for each study and then the pooled one."""
    table = by_study[(by_study.index == state) & by_study["gene"].isin(genes)].astype({"gene": str, "study": str})
    half, spread = Z_95 * np.sqrt(table["variance"]), table["gene"].map(pooled.set_index("gene")["tau2"].fillna(0))
    table = table.assign(
        low=table["effect"] - half, high=table["effect"] + half, weight=1 / (table["variance"] + spread)
    )
    rows = pd.concat([table, pooled.assign(study="Pooled")]).set_index("study")
    places, numbers = rows.groupby("gene").indices, rows[["effect", "low", "high", "weight"]].astype(float)
    return {gene: numbers.iloc[places[gene]] for gene in genes}


def _correlations(links: pd.DataFrame) -> Iterator[Section]:
    views = {}
    for state, own in links.dropna().groupby(level=0, observed=True):
        studies = own["study"].unique()[:_MOST_STUDIES_DRAWN].tolist()
        views[str(state)] = own.pivot(index="study", columns="other", values="spearman").loc[studies, studies]
    if views:
        text = "The rank correlation between two studies' effects, over the genes that all of the state's studies have."
        yield Section("How the studies agree", text, [figures.heatmap("correlations", views, "Spearman")])


def _components(result: Result) -> Iterator[Section]:
    items = []
    if "pca" in result.tables:
        table = result["pca"]
        points = _named(table[["pc1", "pc2"]].to_numpy(), table.index, table[["pc1_share", "pc2_share"]].iloc[0])
        items.append(figures.scatter("states_pca", points, {"": table.index.to_series()}))
    table, compared = result["study_effects"], result["comparisons"]
    rows = pd.MultiIndex.from_arrays([compared.index, compared["study"]])
    wide = np.full((len(rows), len(table["gene"].cat.categories)), np.nan, np.float32)
    row_of = np.zeros((len(table.index.categories), len(table["study"].cat.categories)), int)
    row_of[compared.index.codes, compared["study"].cat.codes] = np.arange(len(rows))
    wide[row_of[table.index.codes, table["study"].cat.codes], table["gene"].cat.codes] = table["effect"]
    if len(wide) >= 3 and (wide := wide[:, np.isfinite(wide).all(axis=0)]).shape[1] >= LEAST_SHARED_GENES:
        # By ranks, or the studies with the least noise would take both axes.
        found, shares = principal_components(ranks(wide) / wide.shape[1])
        views = {f"Coloured by {name}": pd.Series(rows.get_level_values(name)) for name in ("state", "study")}
        items.append(figures.scatter("studies_pca", _named(found, rows.map(": ".join), shares), views))
    text = "Each state by its pooled z, then each" if "pca" in result.tables else "Each"
    if items:
        yield Section(
            "Principal components", f"{text} study's response to each state, by the ranks of its effects.", items
        )


def _named(points: np.ndarray, names: pd.Index, shares: Sequence[float] | np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(points, names, [f"Component {at} ({share:.0%})" for at, share in enumerate(shares, 1)])


def _signatures(result: Result) -> Iterator[Section]:
    by_state = result["signature"].groupby(level=0, observed=True)
    views = {str(state): estimates.signed(own.set_index("gene")["weight"]) for state, own in by_state}
    text = (
        "The largest changes that go one way in the studies, even if their size varies too much for a small pooled p. "
        "To score them, give the file named model to macstate profile --model. The table has each study's AUC, by a "
        "signature that was found without it."
    )
    if views:
        bars = figures.bars("signature", views, "Mean log2 change, on ranks", estimates.SIGNS)
        yield Section("Signatures", text, [bars, result["comparisons"]])
