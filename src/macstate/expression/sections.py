"""What `profile`'s report shows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import one_level
from macstate.core.errors import reading
from macstate.core.result import Page, Report, Result, Section
from macstate.expression import agreement
from macstate.expression.analysis import Analysis, Study
from macstate.expression.conclusions import Conclusions
from macstate.expression.methods import Method
from macstate.expression.methods.gene_sets import GeneSets
from macstate.expression.methods.macidr import TrainedMacidr
from macstate.expression.methods.macspectrum import REGIONS
from macstate.expression.methods.trained import Trained
from macstate.expression.signatures import marker_table
from macstate.expression.state.calls import LEAST_PROBABILITY, NOT_MACROPHAGE, TISSUE, UNCERTAIN, flagged
from macstate.expression.state.model import StateModel
from macstate.report import comparison, figures, page, plotting

Groupings = dict[str, pd.Categorical]
COLOURS = {
    "M0": "#8D97A3", "LPS_early": "#F29E4C", "LPS_late": "#D9622B", "LPS_IFNg": "#A3192B", "IFNg": "#E377A2",
    "IFNb": "#8E5CC4", "IL4": "#1F6FB5", "IL10": "#5BC0D4", "dex": "#2E9B6A",
    "uncertain": "#E4DCC0", "not_macrophage": "#DFE3E8", "tissue": "#A98467",
}  # fmt: skip
_OTHER_MARKER = "marker of another state or origin"
_SUPPORT = {"supported": "#23578C", "weak": "#8FB4D6", "not measured": "#E0B04F", _OTHER_MARKER: "#B9C1CB"}
_MOST_ROWS, _MOST_GROUPINGS, _MOST_LEVELS, _MOST_SETS, _TOP_GENES = 100, 6, 40, 12, 15
_OURS = "macstate's call"
_EMBEDDING = ("umap", "tsne", "t-sne", "spatial", "pca")


def render(result: Result, analysis: Analysis, explored: Sequence[Section]) -> Page:
    scores, study, found = analysis.scores, analysis.study, analysis.conclusions
    unit, groupings, state = study.dataset.unit, _groupings(study), analysis.lineup.reported
    used = list(analysis.lineup.scored.values())
    with_calls = groupings | ({_OURS: scores["state"].array} if state else {})
    sections = [
        *_trained(scores, used, with_calls, unit),
        _states(scores, groupings, unit) if state else Section("Scores", "All are in scores.csv.", [scores]),
        *_conclusions(result, found),
        *_response(scores, groupings, study),
        *_pooled(result),
    ]
    if state and scores["polarity"].notna().any():
        sections.append(_activities(scores, with_calls, unit))
        sections.append(_genes(result["contributions"], state.model, scores["state"]))
    sections += [
        *_gene_sets(scores, used, with_calls, unit),
        *_embedding(scores, study),
        *_published(scores, used, groupings),
        *_agreement(scores, used),
        *_smart_by_group(result, found),
        *explored,
    ]
    citations = [f"macstate {__version__}.", *filter(None, (method.citation for method in used))]
    methods = " ".join([*_methods(result, analysis), *(method.describe() for method in used)])
    return page.render(result, Report("Macrophage states", sections, methods, citations))


def _groupings(study: Study) -> Groupings:
    """The groups asked for, then the data's own columns that have a few levels."""
    design = study.design
    if design.columns.columns.empty:
        design = replace(design, columns=study.dataset.columns()[study.keep])
    found = {f"{design.within} and {design.group}": design.cells()} if design.group and design.within else {}
    found |= {design.group: design.labels(design.group)} if design.group else {}
    for name, column in design.columns.items():
        # Those of `add_to` are an earlier run's calls.
        if len(found) >= _MOST_GROUPINGS or name in found or column.dtype.kind in "fiu" or name.startswith("macstate_"):
            continue
        first = column.iloc[:2000]
        if first.astype(str).nunique() < min(_MOST_LEVELS, len(first)) and pd.api.types.is_hashable(first.iloc[0]):
            labels = design.labels(name)
            found |= {name: labels} if 1 < len(labels.categories) <= _MOST_LEVELS else {}
    return {name: labels for name, labels in found.items() if len(labels.categories) <= _MOST_ROWS}


def _shares(calls: pd.Series, groupings: Groupings, unit: str) -> dict[str, pd.DataFrame]:
    views = {}
    for name, labels in (groupings or {"": one_level(len(calls), f"all {unit}s")}).items():
        counts = agreement.cross_counts(labels, calls.array)
        totals = counts.sum(axis=1)
        names = [f"{level} ({total:,})" for level, total in totals.items()]
        views[f"By {name}"] = counts.div(totals, axis=0).set_axis(names)
    return views


def _named(table: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """The columns with a prefix, without it."""
    columns = {name.removeprefix(prefix): own.array for name, own in table.items() if name.startswith(prefix)}
    return pd.DataFrame(columns, table.index, copy=False)


def _means(values: pd.DataFrame, groupings: Groupings, unit: str) -> dict[str, pd.DataFrame]:
    views = {f"Each {unit}": values} if len(values) <= _MOST_ROWS else {}
    for name, labels in groupings.items():
        views[f"Mean by {name}"] = values.groupby(labels, observed=True).mean().dropna(how="all")
    return views or {"": values.mean().to_frame("Mean").T}


def _trained(scores: pd.DataFrame, methods: Sequence[Method], groupings: Groupings, unit: str) -> Iterator[Section]:
    """The user's own classifier or signatures. Their other models fill the published methods' sections."""
    for method in (method for method in methods if isinstance(method, Trained) and not method.relative):
        if isinstance(method, TrainedMacidr):
            figure = figures.stacked_bars("trained", _shares(scores["macidr_state"], groupings, unit), "Share", COLOURS)
            items = [figure, scores[method.columns]] if len(scores) <= _MOST_ROWS else [figure]
        else:
            items = [figures.heatmap("trained", _means(_named(scores, "signature_"), groupings, unit), "Score")]
        yield Section(method.title, method.describe(), items)


def _conclusions(result: Result, found: Conclusions) -> Iterator[Section]:
    if (compared := found.comparison) and len(compared.table):
        units = compared.replicates
        yield comparison.section(compared.table, units.keys, compared.values, units.of_row, result["scores"])
    if "correlations" in found.tables:
        table = found.tables["correlations"].sort_values("spearman_p", kind="stable")
        yield Section("Correlations", "Over replicates, inside each group. All are in correlations.csv.", [table])


def _smart_by_group(result: Result, found: Conclusions) -> Iterator[Section]:
    if not (compared := found.comparison) or "smart_calls" not in result.tables:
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


def _states(scores: pd.DataFrame, groupings: Groupings, unit: str) -> Section:
    if len(scores) > _MOST_ROWS:
        text = f"The share of {unit}s with each call. Each is called by itself, whatever else is in the file."
        figure = figures.stacked_bars("states", _shares(scores["state"], groupings, unit), "Share", COLOURS)
    else:
        text = (
            f"The probability of each state, for each {unit} by itself. "
            f"A call needs {LEAST_PROBABILITY:.0%} for its coarse class."
        )
        views = {f"Each {unit}": _probabilities(scores)}
        views |= _shares(scores["state"], groupings, unit) if groupings else {}
        figure = figures.stacked_bars("states", views, "Probability or share", COLOURS)
    if len(scores) > _MOST_ROWS and unit == "cell":
        return Section("States", text, [figure])
    table = scores.filter(["state", "response", "polarity", "macrophage_content", "baseline", "flags"])
    return Section("States", text, [figure, table])


def _probabilities(scores: pd.DataFrame) -> pd.DataFrame:
    """A sample that was denied a call, whatever its probabilities, is drawn as what it was called."""
    probabilities, state = _named(scores, "p_"), scores["state"].to_numpy(str)
    overruled = ~(probabilities.max(axis=1) < LEAST_PROBABILITY).to_numpy() | flagged(scores, "low_depth")
    denied = {UNCERTAIN: overruled & (state == UNCERTAIN), **{call: state == call for call in (NOT_MACROPHAGE, TISSUE)}}
    probabilities = probabilities.mul(~np.any(list(denied.values()), axis=0), axis=0).fillna(0)
    return probabilities.assign(**{call: rows.astype(float) for call, rows in denied.items()})


def _response(scores: pd.DataFrame, groupings: Groupings, study: Study) -> Iterator[Section]:
    if "response" in scores:
        unit = study.dataset.unit
        text = f"Each {unit}'s state relative to the {study.design.control} controls. Here M0 means unchanged."
        shares = _shares(scores["response"], groupings, unit)
        yield Section("Response", text, [figures.stacked_bars("response", shares, "Share", COLOURS)])


def _pooled(result: Result) -> Iterator[Section]:
    if "pooled" in result.tables:
        table = result["pooled"].filter(regex="^(cells|state|share|polarity|activity_|flags)")
        text = "The macrophages of each pool, added up and called as one deep sample."
        yield Section("Pooled calls", text, [table.rename(columns=lambda name: name.removeprefix("activity_"))])


def _activities(scores: pd.DataFrame, groupings: Groupings, unit: str) -> Section:
    text = (
        "How strongly each stimulus's programme is on: 0 at rest, and about 1 at a full response in culture"
        f"{' (in single cells, about 0.5)' if unit == 'cell' else ''}. In tissue, several can be on at once, "
        "and these say more than the call."
    )
    views = _means(_named(scores, "activity_"), groupings, unit)
    return Section("Activities", text, [figures.heatmap("activities", views, "Activity")])


def _gene_sets(scores: pd.DataFrame, methods: Sequence[Method], groupings: Groupings, unit: str) -> Iterator[Section]:
    for method in (method for method in methods if isinstance(method, GeneSets)):
        values = _named(scores, "set_")
        spread = values.iloc[:: len(values) // 5000 + 1].std(ddof=0).dropna()
        varying = spread.nlargest(_MOST_SETS).index
        if shown := [name for name in values if name in varying]:
            most = f" These {len(shown)} vary most; all are in scores.csv." if len(spread) > len(shown) else ""
            figure = figures.heatmap("gene_sets", _means(values[shown], groupings, unit), "log2")
            yield Section("Your gene sets", method.describe() + most, [figure])


def _genes(contributions: pd.DataFrame, model: StateModel, calls: pd.Series) -> Section:
    markers, views, counts = marker_table(model), {}, calls.value_counts()
    behind = {name: np.array(model.states)[states > 0].tolist() for name, states in model.stimuli.items()}
    for call in sorted(contributions.index.unique(), key=lambda call: (call not in model.states, -counts[call])):
        own = _named(contributions.loc[[call]].set_index("gene"), "activity_")
        brought = {name: [call] for name, states in behind.items() if call in states}
        for name, states in (brought or {(strongest := own.sum().idxmax()): behind[strongest]}).items():
            top = own[name][own[name].abs().nlargest(_TOP_GENES).index].sort_values(ascending=False)
            support = markers[markers.index.isin(states)].drop_duplicates("gene").set_index("gene")["support"]
            kind = support[support.isin(_SUPPORT)].reindex(top.index, fill_value=_OTHER_MARKER)
            views[f"{call}: {name} activity {own[name].sum():.2f}"] = pd.DataFrame({"value": top, "kind": kind})
    text = (
        f"The {_TOP_GENES} genes that add most to the activity behind each call; all of them, in contributions.csv, "
        "add up to its mean. The markers are model-labelled. The colour says whether the training studies bear "
        "each one out."
    )
    figure = figures.bars("genes", views, "Contribution to the activity", _SUPPORT)
    return Section("Genes behind the calls", text, [figure])


def _embedding(scores: pd.DataFrame, study: Study) -> Iterator[Section]:
    # Embeddings of separate inputs share no axes.
    if len(study.dataset.parts) > 1 or "state" not in scores:
        return
    source = study.dataset.parts[0].source
    name = next((name for kind in _EMBEDDING for name in source.embeddings if kind in name.lower()), None)
    if name is None:
        return
    with reading(source.path, KeyError, ValueError):
        points = source.embeddings[name]()
    if points.ndim != 2 or points.shape[1] < 2 or len(points) != len(study.keep):
        return
    title = re.sub("^X_", "", name)
    frame = pd.DataFrame(points[study.keep, :2], scores.index, [f"{title} 1", f"{title} 2"])
    views = {name: own for name, own in scores.items() if re.fullmatch("state|response|polarity|activity_.*", name)}
    yield Section(
        "On your embedding",
        f"Calls and scores on {name!r}.{_sampled(len(frame))}",
        [figures.scatter("embedding", frame, views, COLOURS)],
    )


def _sampled(count: int) -> str:
    return f" A random {figures.MOST_POINTS:,} of {count:,} are drawn." if count > figures.MOST_POINTS else ""


def _published(scores: pd.DataFrame, methods: Sequence[Method], groupings: Groupings) -> Iterator[Section]:
    views = {_OURS: scores["state"]} if "state" in scores else {}
    views |= {name: pd.Series(labels) for name, labels in list(groupings.items())[:2]}
    views = {f"Coloured by {name}": values for name, values in views.items()} or {"": pd.Series("all", scores.index)}
    relative = "Both axes are relative to this cohort: even identical samples spread over the plane."
    if "mpi" in scores and (count := int(scores["mpi"].count())):
        points = scores[["mpi", "amdi"]].set_axis(
            ["MPI (relative; high is M1-like)", "AMDI (relative; high is activated)"], axis=1
        )
        corners = {(at % 2, at // 2): region for at, region in enumerate(REGIONS)}
        text = next(method.describe() for method in methods if "mpi" in method.columns)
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


def _agreement(scores: pd.DataFrame, methods: Sequence[Method]) -> Iterator[Section]:
    # The user's own labels have no known place in our coarse classes.
    theirs = [name for method in methods if isinstance(method, TrainedMacidr) for name in method.columns]
    if "state" in scores and (tables := agreement.compare(scores, scores.columns.difference(theirs))):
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


def _methods(result: Result, analysis: Analysis) -> Iterator[str]:
    """The sentences of the methods paragraph, up to those of the other methods."""
    study, dataset, design = analysis.study, analysis.study.dataset, analysis.study.design
    unit, scales = dataset.unit, " and ".join(dict.fromkeys(str(part.scale) for part in dataset.parts))
    yield (
        f"Expression of {max(part.match.found for part in dataset.parts):,} {dataset.species} genes ({scales} scale) "
        f"in {len(analysis.scores):,} {unit}s was analysed with macstate {__version__}. Rows that share a gene were "
        "summed on a linear scale."
    )
    if found := result.decisions["coverage"].get("state"):
        yield (
            f"Each {unit}'s state and stimulus activities were inferred from the within-{unit} ranks of "
            f"{found['genes']} of {found['of']} marker genes, by a generative model whose model-labelled prior was "
            "updated with labelled studies. Calls were left uncertain when no coarse class reached a probability "
            f"of {LEAST_PROBABILITY}."
        )
    if "response" in analysis.scores:
        inside = f" within each {design.within}" if design.within else ""
        paired = f", those of the same {design.pair} where there were any" if design.pair else ""
        yield f"Responses were called relative to the mean of the {design.control} controls{inside}{paired}."
    if (compared := analysis.conclusions.comparison) and compared.table["p"].notna().any():
        terms = [*filter(None, [design.pair]), *study.column_covariates, *study.gene_covariates]
        with_terms = f", with terms for {', '.join(terms)}" if terms else ""
        yield (
            f"{'Macrophages were averaged by replicate, and groups' if study.cells else 'Groups'} were compared by "
            f"contrasts of one linear model for each score{with_terms}. Standard errors came from the compared groups "
            "alone or, with under four replicates each, from the whole model if that gave more. P-values were "
            "adjusted by Benjamini-Hochberg over all scores and comparisons."
        )
