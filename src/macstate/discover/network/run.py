"""`boolean-network`: expression in; implications, clusters and paths out."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Sheet, names_in
from macstate.core.errors import InputError, listing, nearest
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.discover.network import hegemon as hegemon_files
from macstate.discover.network import implications, tables
from macstate.discover.network.build import COMPARED_CUTS, MOST_NODES, Network, Settings, build, call_levels
from macstate.discover.network.choice import Labels
from macstate.discover.network.graphml import write_graphml
from macstate.discover.network.implications import FILTERS, RELATIONS, Sparsity
from macstate.discover.network.inputs import open_levels
from macstate.discover.network.learning import Learned, learn
from macstate.discover.network.levels import Levels
from macstate.expression import genes as gene_tables
from macstate.expression.identifiers import match_genes, refuse_other_species
from macstate.expression.methods.smart import path_model

_TOLERATED_FDR = 0.05
_AMPLE_SAMPLES = 2  # Times the least: below that, only genes that halve the samples can be related.


@command
def boolean_network(
    data: Any,
    *,
    min_statistic: float = 3.0,
    max_error: float = 0.1,
    jaccard: float = 0.5,
    min_size: int = 2,
    genes: str | Iterable[str] = (),
    samples: Sheet | None = None,
    label: str | None = None,
    study: str | None = None,
    subset: Conditions | None = None,
    permutations: int = 1,
    relations: bool = False,
    hegemon: bool = False,
    seed: int = 0,
    platform: Any = None,
    species: str | None = None,
    scale: str | None = None,
    layer: str | None = None,
    assay: str | None = None,
    progress: Progress | None = None,
) -> Result:
    """Find rules such as "if A is high, B is low" between all genes, cluster the genes, and link the clusters.

    Parameters
    ----------
    data, samples, subset
        As for `profile`, and so are `platform`, `species`, `scale`, `layer` and `assay`. A Hegemon set or its
        `-bv.txt` alone will also do. It takes 36 samples or more, of several kinds.
    min_statistic, max_error
        A quadrant of two genes' scatter counts as empty if its shortfall is above `min_statistic` and its share of
        the samples is `max_error` or less.
    jaccard
        Equivalent genes join one cluster if they share more than this part of their equivalents.
    min_size, genes
        The cluster graph holds the clusters of `min_size` genes or more, and those of `genes`, where paths start.
    label
        A column of classes. The path that orders them best is chosen, and that choice is cross-validated.
    study
        A column of studies, batches or donors. Labels are compared inside each, and each is held out whole.
    permutations, seed
        How often the calls are shuffled for the false discovery rate.
    relations, hegemon
        Also list every related pair of genes; also write the data as a Hegemon set.

    Returns
    -------
    `result["clusters"]` has each gene's cluster, and `result["signature"]` the genes of the chosen path, which
    `profile(model=result.model)` scores in other data. `result.write(folder)` saves all, with the explorer.
    """
    if not (
        1 <= min_statistic <= 1000 and 0 <= max_error < 0.5 and 0 <= jaccard < 1 and min(min_size, permutations) >= 1
    ):
        raise InputError(
            "--min-statistic, --min-size and --permutations must be 1 or more, --max-error from 0 to below 0.5, and "
            "--jaccard from 0 to below 1."
        )
    reading = {"platform": platform, "species": species, "scale": scale, "layer": layer, "assay": assay}
    levels = open_levels(data, samples, subset, **reading)
    rule, names = Sparsity(min_statistic, max_error), levels.names()
    _refuse_few(levels, rule)
    studies = _studies(levels, study)
    labels = Labels.of(levels, label, studies) if label else None
    folds = labels.folds(seed) if labels else {}
    settings = Settings(rule, jaccard, min_size, names.argsort().argsort(), _query(levels, names, genes))
    groupings = [np.zeros_like(studies), studies][: 1 + bool(studies.any())]
    passes = _passes(progress, 1 + permutations * len(groupings) + sum(fold.max() + 1 for fold in folds.values()))

    thresholds, calls = (None, levels.values) if levels.called else call_levels(levels.values)
    network = build(calls, settings, next(passes), COMPARED_CUTS)
    _refuse_filtered(network, names, settings.query)
    found = {"clusters": tables.clusters(levels, network), "genes": tables.genes(levels, network, thresholds, calls)}
    found |= {"relations": tables.relations(names, network, rule)} if relations else {}
    rng = np.random.default_rng(seed)
    rates = [_false_rate(calls, network, rule, groups, permutations, rng, passes) for groups in groupings]

    learned = Learned(0 if len(network.paths) else None, tables.paths(network))
    if labels and thresholds is not None and len(network.paths):
        learned = learn(levels, thresholds, network, labels, folds, settings, passes, seed)
    found |= {
        "cluster_sizes": tables.cluster_sizes(network),
        "edges": tables.edges(network),
        "paths": learned.paths,
    } | learned.tables
    checks = [*levels.checks, *_checks(levels, network, settings, rates), *learned.checks]
    options = {"min_statistic": min_statistic, "max_error": max_error, "jaccard": jaccard, "min_size": min_size}
    options |= {"permutations": permutations, "seed": seed}
    decisions = options | {"genes": names[settings.query].tolist(), "label": label, "study": study}
    model = None
    if learned.path is not None:
        found["signature"] = tables.signature(levels, network, learned.path)
        provenance = {"built_by": f"macstate {__version__} boolean-network", "trained_on": _size(levels)}
        model = _model(levels, found["signature"], provenance | decisions | learned.headline, checks)

    files = {"network.graphml": partial(write_graphml, tables.nodes(names, network, learned.path), found["edges"])}
    headline = _headline(network, calls, rates)

    def page(result: Result) -> str:
        from macstate.discover.network.report import page  # Only a report needs its imports.

        return page(result, levels, thresholds, network, settings, learned)

    return Result(
        command="boolean-network",
        answer=f"{_answer(headline, network, levels)} {learned.sentence}".strip(),
        tables=found,
        inputs=[one["input"] for one in levels.inputs],
        decisions={"inputs": levels.inputs, **decisions, "subset": str(subset) if subset else None},
        checks=checks,
        headline=headline | learned.headline,
        model=model,
        files=files | (hegemon_files.writers(levels, thresholds, calls) if hegemon else {}),
        page=page,
    )


def _passes(progress: Progress | None, total: int) -> Iterator[Progress | None]:
    """The progress of each pass over all pairs of genes, as a part of the whole."""

    def report(at: int, done: int, of: int) -> None:
        if progress:
            progress(100 * at + 100 * done // of, 100 * int(total))

    return (partial(report, at) for at in count())


def _refuse_few(levels: Levels, rule: Sparsity) -> None:
    if (samples := levels.values.shape[1]) < rule.least_samples:
        lower = f", or try --min-statistic {int((samples // 4) ** 0.5)} and watch the false discovery rate"
        raise InputError(
            f"Too few samples: with --min-statistic {rule.min_statistic:g}, no implication can be found in fewer than "
            f"{rule.least_samples}, and there are {samples}. Add samples{lower if samples >= 16 else ''}."
        )


def _studies(levels: Levels, column: str | None) -> np.ndarray:
    if column is None:
        return np.zeros(levels.values.shape[1], int)
    codes = levels.design.labels(column).codes
    if (codes < 0).any():
        blank = levels.design.columns.index[codes < 0]
        raise InputError(f"Column {column!r} is blank for {listing(blank)}. Fill it in, or use --subset.")
    return codes.astype(int)


def _query(levels: Levels, names: np.ndarray, wanted: str | Iterable[str]) -> np.ndarray:
    """The rows of these genes, by the input's own names or by any id of the gene."""
    if not (wanted := names_in(wanted)):
        return np.zeros(0, int)
    spellings = np.strings.upper(np.array([names, levels.symbols, levels.ids]))
    species = levels.species or "human"
    rows = []
    for name, gene in zip(wanted, gene_tables.by_any_id(wanted, species), strict=True):
        current = gene_tables.symbols(species)[gene] if gene >= 0 else name
        found = (np.flatnonzero((spellings == text.upper()).any(axis=0)) for text in (name, current))
        if (own := next((own for own in found if len(own)), None)) is None:
            raise InputError(f"The input has no gene {name!r}. Close to it: {listing(nearest(name, levels.symbols))}.")
        rows.append(own)
    return np.unique(np.concatenate(rows))


def _filtered(network: Network) -> dict[str, int]:
    return dict(zip(FILTERS[1:], np.bincount(network.filters, minlength=len(FILTERS))[1:].tolist(), strict=True))


def _refuse_filtered(network: Network, names: np.ndarray, query: np.ndarray) -> None:
    if len(network.kept) < 2:
        reasons = ", ".join(f"{genes:,} are {reason}" for reason, genes in _filtered(network).items() if genes)
        raise InputError(
            f"A network needs genes that are clearly low in some samples and high in others, twofold apart, and "
            f"{len(network.kept)} of {len(names):,} are ({reasons or 'none left out'}). Give samples of several kinds, "
            "and check --scale."
        )
    if len(query) and network.filters[query].all():
        raise InputError(
            f"No path can start from {listing(names[query])}: the filter leaves out {names[query[0]]} as "
            f"{FILTERS[network.filters[query[0]]]}. Choose other --genes."
        )


def _false_rate(
    calls: np.ndarray,
    network: Network,
    rule: Sparsity,
    groups: np.ndarray,
    rounds: int,
    rng: np.random.Generator,
    passes: Iterator[Progress | None],
) -> float | None:
    """Related pairs after shuffling, over those found. One is added, since no count of shuffles shows a rate of 0."""
    if not (observed := int(network.counts.sum()) // 2):
        return None
    false = 0
    for _ in range(rounds):
        bits = implications.pack_shuffled(calls, network.kept, groups, rng)
        false += implications.count_related(bits, rule, next(passes))
    return min((false + 1) / (rounds * observed), 1.0)


def _checks(levels: Levels, network: Network, settings: Settings, rates: list[float | None]) -> Iterator[Check]:
    reasons = "; ".join(f"{genes:,} {reason}" for reason, genes in _filtered(network).items())
    yield Check("Gene filter", "pass", f"{len(network.kept):,} of {len(network.filters):,} kept. Left out: {reasons}.")
    if (samples := levels.values.shape[1]) < _AMPLE_SAMPLES * settings.rule.least_samples:
        message = f"With {samples} samples, a group of {settings.rule.least_samples // 4} or fewer leaves no trace"
        yield Check("Samples", "warn", f"{message} in the network. The method was made for hundreds.")
    if levels.cells:
        message = "These are single cells, where a zero is often a missed gene: many relations reflect depth alone."
        yield Check("Single cells", "warn", f"{message} Add up the cells of each sample and cluster first.")
    if (rates[0] or 0) > _TOLERATED_FDR:
        message = f"Shuffled calls give {rates[0]:.0%} as many relations, so many are chance. Raise --min-statistic."
        yield Check("False discoveries", "warn", message)
    if len(rates) > 1 and rates[1] is not None:
        message = f"Calls shuffled inside each study give {rates[1]:.1%} as many relations."
        advice = " That share reflects the studies, not the samples: correct for batch, or run each study by itself."
        tolerated = rates[1] <= _TOLERATED_FDR
        yield Check("Batches", "pass" if tolerated else "warn", message if tolerated else message + advice)
    if (large := int((network.clusters.sizes >= settings.min_size).sum())) > MOST_NODES:
        message = f"The cluster graph holds the largest {MOST_NODES:,} of {large:,} clusters. clusters.csv has all."
        yield Check("Cluster graph", "warn", message)
    if not len(network.nodes):
        message = f"No cluster has {settings.min_size} genes, so there is no graph, path or model."
        yield Check("Cluster graph", "fail", f"{message} Add samples, or lower --jaccard or --min-size.")
    if len(lost := settings.query[network.filters[settings.query] > 0]):
        yield Check("Query genes", "warn", f"The filter left out {listing(levels.names()[lost])}.")


def _model(
    levels: Levels, signature: pd.DataFrame, provenance: dict[str, Any], checks: list[Check]
) -> ModelFile | None:
    """`profile` knows human and mouse genes only, which a Hegemon set's rows need not be."""
    ids = {"gene": levels.symbols, "id": levels.ids}
    match = match_genes(ids, levels.species)
    try:
        if levels.species is None:
            refuse_other_species(ids, match, levels.inputs[0]["input"])
    except InputError as refusal:
        checks.append(Check("Model", "warn", f"No model was written. {refusal}"))
        return None
    gene = pd.Series(match.genes, levels.symbols).groupby(level=0).max()[signature.index]
    known = signature.assign(symbol=gene_tables.symbols(match.species)[gene])[gene.to_numpy() >= 0]
    steps = {int(weight): list(step["symbol"].unique()) for weight, step in known.groupby("weight")}
    if len(steps) < signature["weight"].nunique():
        message = "No model was written: a step of the path has no human or mouse gene. It is in signature.csv."
        checks.append(Check("Model", "warn", message))
        return None
    message = f"The model has {len(known):,} of the path's {len(signature):,} rows, as {match.species} genes."
    checks.append(Check("Model", "pass" if len(known) >= 0.7 * len(signature) else "warn", message))
    return path_model(steps, match.species, provenance)


def _headline(network: Network, calls: np.ndarray, rates: list[float | None]) -> dict[str, Any]:
    sizes = network.clusters.sizes
    return {
        "samples": calls.shape[1],
        "genes": len(calls),
        "genes_kept": len(network.kept),
        "genes_left_out": _filtered(network),
        "relations": dict(zip(RELATIONS[1:], network.counts.sum(axis=0).tolist(), strict=True)),
        **dict(zip(("fdr", "fdr_within_studies"), [*rates, None], strict=False)),
        "clusters": len(sizes),
        "singletons": int((sizes == 1).sum()),
        "largest_cluster": int(sizes[0]),
    }


def _size(levels: Levels) -> str:
    return f"{levels.values.shape[1]:,} {'cells' if levels.cells else 'samples'}"


def _answer(headline: dict[str, Any], network: Network, levels: Levels) -> str:
    start = f"{headline['genes_kept']:,} of {headline['genes']:,} genes vary enough in {_size(levels)}."
    if headline["fdr"] is None:
        return f"{start} No two of them have a Boolean relation."
    trust = f"false discovery rate about {headline['fdr']:.1g}"
    if (by_study := headline["fdr_within_studies"] or 0) > _TOLERATED_FDR:
        trust = f"but differences between studies alone would give {by_study:.0%} as many"
    return (
        f"{start} {network.counts.sum() // 2:,} pairs have a Boolean relation ({trust}). "
        f"{headline['clusters'] - headline['singletons']:,} of {headline['clusters']:,} clusters have more than one "
        f"gene, and the largest has {headline['largest_cluster']:,}."
    )
