"""What `profile`'s report shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Design, one_level
from macstate.core.errors import reading
from macstate.core.result import Report, Result, Section
from macstate.expression import agreement
from macstate.expression.conclusions import Conclusions
from macstate.expression.dataset import Dataset
from macstate.expression.methods import Method
from macstate.expression.methods.macidr import TrainedMacidr
from macstate.expression.methods.macspectrum import REGIONS
from macstate.expression.methods.state import State
from macstate.expression.methods.trained import Trained
from macstate.expression.signatures import marker_table
from macstate.expression.state.calls import NO_CALLS
from macstate.report import comparison, figures, page, plotting

COLOURS = {
    "M0": "#8D97A3", "LPS_early": "#F29E4C", "LPS_late": "#D9622B", "LPS_IFNg": "#A3192B", "IFNg": "#E377A2",
    "IFNb": "#8E5CC4", "IL4": "#1F6FB5", "IL10": "#5BC0D4", "dex": "#2E9B6A",
    "uncertain": "#E4DCC0", "not_macrophage": "#DFE3E8", "tissue": "#A98467",
}  # fmt: skip
_SUPPORT = {
    "supported": "#23578C",
    "weak": "#8FB4D6",
    "not measured": "#E0B04F",
    "marker of another state or origin": "#B9C1CB",
}
_MOST_ROWS, _MOST_GROUPINGS, _TOP_GENES = 100, 6, 15
_OURS = "macstate's call"
_EMBEDDING = ("umap", "tsne", "t-sne", "spatial", "pca")


@dataclass
class Context:
    dataset: Dataset
    keep: np.ndarray
    design: Design
    state: State | None
    methods: Sequence[Method]
    conclusions: Conclusions
    covariates: Sequence[str]
    explored: Sequence[Section]

    @property
    def unit(self) -> str:
        return self.dataset.unit

    @cached_property
    def groupings(self) -> dict[str, pd.Categorical]:
        """The groups asked for, then the data's own columns that have a few levels."""
        design = self.design
        if design.columns.columns.empty:
            design = replace(design, columns=self.dataset.columns()[self.keep])
        found = {}
        if design.group and design.within:
            found[f"{design.within} and {design.group}"] = design.cells()
        for name in dict.fromkeys([*filter(None, [design.group]), *design.columns]):
            if len(found) < _MOST_GROUPINGS and (name == design.group or design.columns[name].dtype.kind not in "fi"):
                sample = design.columns[name].iloc[:2000]
                if name == design.group or sample.nunique() < min(40, len(sample)):
                    found[name] = design.labels(name)
                    if name != design.group and not 1 < len(found[name].categories) <= 40:
                        del found[name]
        return {name: labels for name, labels in found.items() if len(labels.categories) <= _MOST_ROWS}


def render(result: Result, context: Context) -> str:
    scores = result["scores"]
    sections = (
        [*_own(result, context)] if "state" in scores else [Section("Scores", "All are in scores.csv.", [scores])]
    )
    sections[1:1] = _conclusions(result, context.conclusions)
    sections[:0] = _trained(scores, context)
    sections += [*_published(scores, context), *_smart_by_group(result, context), *context.explored]
    used = [method for method in context.methods if not method.left_empty]
    citations = [f"macstate {__version__}.", *filter(None, (method.citation for method in used))]
    return page.render(result, Report("Macrophage states", sections, _methods(result, context, used), citations))


def _trained(scores: pd.DataFrame, context: Context) -> Iterator[Section]:
    """The user's own classifier or signatures. Their other models fill the published methods' sections."""
    groupings = context.groupings | ({_OURS: scores["state"].array} if "state" in scores else {})
    for method in context.methods:
        if not isinstance(method, Trained) or method.relative or method.left_empty:
            continue
        own, few = scores[method.columns], len(scores) <= _MOST_ROWS
        if method.categories:
            views = _shares(scores["macidr_state"], context, groupings)
            figure = figures.stacked_bars("trained", views, "Share", COLOURS)
        else:
            own = own.rename(columns=lambda name: name.removeprefix("signature_"))
            views = {f"Mean by {name}": own.groupby(labels, observed=True).mean() for name, labels in groupings.items()}
            views |= {f"Each {context.unit}": own} if few else {}
            figure = figures.heatmap("trained", views or {"": own.mean().to_frame("Mean").T}, "Score")
        yield Section(method.title, method.describe(), [figure, own] if few and method.categories else [figure])


def _conclusions(result: Result, found: Conclusions) -> Iterator[Section]:
    if (compared := found.comparison) and len(compared.table):
        units = compared.replicates
        yield comparison.section(compared.table, units.keys, compared.values, units.of_row, result["scores"])
    if "correlations" in found.tables:
        table = found.tables["correlations"].sort_values("spearman_p", kind="stable")
        yield Section("Correlations", "Over replicates, inside each group. All are in correlations.csv.", [table])


def _smart_by_group(result: Result, context: Context) -> Iterator[Section]:
    if not (compared := context.conclusions.comparison) or "smart_calls" not in result.tables:
        return
    keys, views = compared.replicates.keys, {}
    for score in ("smart_overall", "smart_c13", "smart_c14_3"):
        table = compared.table.loc[[score]].dropna(subset="auc").head(_MOST_GROUPINGS)
        for title, row in zip(comparison.titles(table), table.itertuples(), strict=True):
            inside = (keys["within"] == row.within) & keys["group"].isin([row.group, row.reference])
            values = compared.values.loc[inside, score]
            bars = pd.DataFrame({"value": values - values.mean(), "kind": keys["group"][inside].astype(str)})
            bars = bars.set_axis(keys["replicate"][inside].astype(str)).sort_values("value")
            views[f"{score}, {title}: AUC {row.auc:.2f}"] = bars.iloc[:: len(bars) // _MOST_ROWS + 1]
    colours = dict(zip(keys["group"].astype(str).unique(), cycle(plotting.PALETTE)))
    text = (
        "Replicates in the order of their score. A group is hyper-reactive if cluster 13's genes are up against its "
        "reference, and hyper-tolerant if those of clusters 14 and 3 are."
    )
    if views:
        yield Section(
            "SMaRT by group",
            text,
            [figures.bars("smart_order", views, "Score, around the mean", colours), result["smart_calls"]],
        )


def _shares(calls: pd.Series, context: Context, groupings: dict | None = None) -> dict[str, pd.DataFrame]:
    everyone = one_level(len(calls), f"all {context.unit}s")
    views = {}
    for name, labels in (groupings or context.groupings or {"": everyone}).items():
        counts = agreement.cross_counts(labels, calls.array)
        totals = counts.sum(axis=1)
        views[f"By {name}"] = counts.div(totals, axis=0).set_axis(
            [f"{level} ({total:,})" for level, total in totals.items()]
        )
    return views


def _own(result: Result, context: Context) -> Iterator[Section]:
    scores, unit = result["scores"], context.unit
    few = len(scores) <= _MOST_ROWS
    if few:
        probabilities = scores.filter(regex="^p_").rename(columns=lambda name: name[2:])
        views = {f"Each {unit}": probabilities.mask(scores["state"].isin(NO_CALLS[1:]))}
        views[f"Each {unit}"][list(NO_CALLS[1:])] = np.equal.outer(scores["state"].to_numpy(str), NO_CALLS[1:]).astype(
            float
        )
        views |= _shares(scores["state"], context) if context.groupings else {}
        text = f"The probability of each state, for each {unit} by itself. A call needs 60% for its coarse class."
    else:
        views, text = (
            _shares(scores["state"], context),
            f"The share of {unit}s with each call. Each is called by itself, whatever else is in the file.",
        )
    items: list = [figures.stacked_bars("states", views, "Probability or share" if few else "Share", COLOURS)]
    if few or unit == "sample":
        items.append(scores.filter(["state", "response", "polarity", "macrophage_content", "baseline", "flags"]))
    yield Section("States", text, items)

    if "response" in scores:
        text = f"Each {unit}'s state relative to the {context.design.control} controls. Here M0 means unchanged."
        yield Section(
            "Response",
            text,
            [figures.stacked_bars("response", _shares(scores["response"], context), "Share", COLOURS)],
        )
    if "pooled" in result.tables:
        text = "The macrophages of each pool, added up and called as one deep sample."
        yield Section(
            "Pooled calls",
            text,
            [
                result["pooled"]
                .filter(regex="^(cells|state|polarity|activity_|flags)")
                .rename(columns=lambda name: name.removeprefix("activity_"))
            ],
        )

    if scores["polarity"].notna().any():
        activities = scores.filter(regex="^activity_").rename(columns=lambda name: name.removeprefix("activity_"))
        views = {f"Each {unit}": activities} if few else {}
        for name, labels in (context.groupings | {_OURS: scores["state"].array}).items():
            views[f"Mean by {name}"] = activities.groupby(labels, observed=True).mean().dropna()
        text = (
            "How strongly each stimulus's programme is on: 0 at rest, and about 1 at a full response in culture"
            f"{' (in single cells, about 0.5)' if unit == 'cell' else ''}. In tissue, several can be on at once, "
            "and these say more than the call."
        )
        yield Section("Activities", text, [figures.heatmap("activities", views, "Activity")])
        yield from _genes(result["contributions"], context)
    yield from _embedding(scores, context)


def _genes(contributions: pd.DataFrame, context: Context) -> Iterator[Section]:
    assert context.state is not None
    model, views = context.state.model, {}
    markers = marker_table(model)
    for state in contributions.index.unique():
        own = contributions.loc[[state]].set_index("gene").rename(columns=lambda name: name.removeprefix("activity_"))
        brought = [
            name
            for name, states in model.stimuli.items()
            if state in model.states and states[model.states.index(state)]
        ]
        for name in brought or [own.sum().idxmax()]:
            top = own[name][own[name].abs().nlargest(_TOP_GENES).index].sort_values(ascending=False)
            states = [state] if brought else np.array(model.states)[model.stimuli[name] > 0]
            support = markers[markers.index.isin(states)].drop_duplicates("gene").set_index("gene")["support"]
            kind = support.reindex(top.index).where(lambda kinds: kinds.isin(_SUPPORT), list(_SUPPORT)[-1])
            views[not brought, f"{state}: {name} activity {own[name].sum():.2f}"] = pd.DataFrame(
                {"value": top, "kind": kind}
            )
    text = (
        f"The {_TOP_GENES} genes that add most to the activity behind each call; all of them, in "
        "contributions.csv, add up "
        "to its mean. The markers are model-labelled. The colour says whether the training studies bear each one out."
    )
    views_in_order = {name: table for (_, name), table in sorted(views.items(), key=lambda view: view[0][0])}
    yield Section(
        "Genes behind the calls",
        text,
        [figures.bars("genes", views_in_order, "Contribution to the activity", _SUPPORT)],
    )


def _embedding(scores: pd.DataFrame, context: Context) -> Iterator[Section]:
    # Embeddings of separate inputs share no axes.
    if len(context.dataset.parts) > 1:
        return
    source = context.dataset.parts[0].source
    name = next((name for kind in _EMBEDDING for name in source.embeddings if kind in name.lower()), None)
    if name is None:
        return
    with reading(source.path, KeyError, ValueError):
        points = source.embeddings[name]()
    if points.ndim != 2 or points.shape[1] < 2 or len(points) != len(context.keep):
        return
    title = re.sub("^X_", "", name)
    frame = pd.DataFrame(points[context.keep, :2], scores.index, [f"{title} 1", f"{title} 2"])
    views = dict(scores.filter(regex="^(state|response|polarity|activity_.*)$").items())
    yield Section(
        "On your embedding",
        f"Calls and scores on {name!r}.{_sampled(len(frame))}",
        [figures.scatter("embedding", frame, views, COLOURS)],
    )


def _sampled(count: int) -> str:
    return f" A random {figures.MOST_POINTS:,} of {count:,} are drawn." if count > figures.MOST_POINTS else ""


def _published(scores: pd.DataFrame, context: Context) -> Iterator[Section]:
    views = {_OURS: scores["state"]} if "state" in scores else {}
    views |= {name: pd.Series(labels) for name, labels in list(context.groupings.items())[:2]}
    views = {f"Coloured by {name}": values for name, values in views.items()} or {"": pd.Series("all", scores.index)}
    relative = "Both axes are relative to this cohort: even identical samples spread over the plane."
    if "mpi" in scores and (count := int(scores["mpi"].count())):
        points = scores[["mpi", "amdi"]].set_axis(
            ["MPI (relative; high is M1-like)", "AMDI (relative; high is activated)"], axis=1
        )
        corners = {(at % 2, at // 2): region for at, region in enumerate(REGIONS)}
        text = next(method.describe() for method in context.methods if "mpi" in method.columns)
        yield Section(
            "MacSpectrum",
            f"{text} Even identical samples spread over the regions.{_sampled(count)}",
            [figures.scatter("macspectrum", points, views, COLOURS, corners)],
        )
    if "smart_c13" in scores and (count := int(scores["smart_c13"].count())):
        points = scores[["smart_c13", "smart_c14_3"]].set_axis(
            ["Cluster 13 (relative; low is reactive)", "Clusters 14 and 3 (relative; high is tolerant)"],
            axis=1,
        )
        yield Section(
            "SMaRT",
            "Reactive macrophages lie to the lower left, and tolerant ones to the upper right. "
            f"{relative}{_sampled(count)}",
            [figures.scatter("smart", points, views, COLOURS)],
        )
    # The user's own labels have no known place in our coarse classes.
    theirs = [name for method in context.methods if isinstance(method, TrainedMacidr) for name in method.columns]
    if context.state and "state" in scores and (tables := agreement.compare(scores.drop(columns=theirs))):
        shares = {name: table.div(table.sum(axis=1), axis=0) for name, table in tables.items()}
        text = (
            "Each row is one of our calls, divided by what another method says. macIDR has no IFNb state. SMaRT and "
            "MacSpectrum only rank within this cohort, so they must put resting cells somewhere."
        )
        yield Section(
            "Where the methods agree",
            text,
            [agreement.summary(tables), figures.heatmap("agreement", shares, "Share", diverging=False)],
        )


def _methods(result: Result, context: Context, used: Sequence[Method]) -> str:
    parts = context.dataset.parts
    scales = " and ".join(dict.fromkeys(str(part.scale) for part in parts))
    sentences = [
        f"Expression of {max(part.match.found for part in parts):,} {context.dataset.species} genes ({scales} "
        "scale) in "
        f"{len(result['scores']):,} {context.unit}s was analysed with macstate {__version__}. Rows that share a "
        "gene were summed on a linear scale."
    ]
    if "state" in result["scores"]:
        found = result.decisions["coverage"]["state"]
        sentences.append(
            f"Each {context.unit}'s state and stimulus activities were inferred from the within-{context.unit} "
            "ranks of "
            f"{found['genes']} of {found['of']} marker genes, by a generative model whose model-labelled prior was "
            "updated with labelled studies. Calls were left uncertain when no coarse class reached a probability "
            "of 0.6."
        )
    if context.design.control:
        inside = f" within each {context.design.within}" if context.design.within else ""
        sentences.append(
            f"Responses were called relative to the mean of the {context.design.control} controls{inside}."
        )
    if (compared := context.conclusions.comparison) and compared.table["p"].notna().any():
        terms = [*filter(None, [context.design.pair]), *context.covariates]
        sentences.append(
            f"{'Macrophages were averaged by replicate, and groups' if context.unit == 'cell' else 'Groups'} were "
            "compared by contrasts of one linear model for each score"
            + (
                f", with terms for {', '.join(terms)}"
                if terms
                else " (Welch's form with four or more replicates a group)"
            )
            + ", and Benjamini-Hochberg correction over all scores and comparisons."
        )
    return " ".join([*sentences, *(method.describe() for method in used)])
