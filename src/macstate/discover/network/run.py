"""`boolean-network`: expression in; implications, clusters and paths out."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any

from macstate._version import __version__
from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Sheet, names_in
from macstate.core.errors import InputError
from macstate.core.result import Result
from macstate.core.running import command
from macstate.discover.network import findings, tables
from macstate.discover.network.build import COMPARED_CUTS, Settings, build, call_levels
from macstate.discover.network.choice import Labels
from macstate.discover.network.graphml import write_graphml
from macstate.discover.network.hegemon_writer import writers
from macstate.discover.network.implications import Sparsity
from macstate.discover.network.inputs import open_levels
from macstate.discover.network.learning import Learned, learn
from macstate.discover.network.model import model_of
from macstate.discover.network.report import page
from macstate.discover.network.shuffling import false_rates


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
    levels, rule = open_levels(data, samples, subset, **reading), Sparsity(min_statistic, max_error)
    findings.refuse_few(levels, rule)
    names, studies = levels.names, levels.studies(study)
    batches = studies if study or levels.files is None else levels.files
    labels = Labels.of(levels, label, studies) if label else None
    folds = labels.folds(seed) if labels else {}
    settings = Settings(rule, jaccard, min_size, names.argsort().argsort(), levels.rows_of(names_in(genes)))
    refits = sum(int(fold.max()) + 1 for fold in folds.values())
    passes = _passes(progress, 1 + permutations * (2 if batches.any() else 1) + refits)

    thresholds, calls = (None, levels.values) if levels.called else call_levels(levels.values)
    network = build(calls, settings, next(passes), COMPARED_CUTS)
    findings.refuse_filtered(network, names, settings.query)
    found = {"clusters": tables.clusters(levels, network), "genes": tables.genes(levels, network, thresholds, calls)}
    found |= {"relations": tables.relations(names, network, rule)} if relations else {}
    found |= {"cluster_sizes": tables.cluster_sizes(network), "edges": tables.edges(network)}
    rates = false_rates(calls, network, rule, batches, permutations, seed, passes)
    learned = Learned(0 if len(network.paths) else None, {"paths": tables.paths(network)})
    if labels and thresholds is not None and len(network.paths):
        learned = learn(levels, thresholds, network, labels, folds, settings, passes, seed)

    decisions: dict[str, Any] = {"min_statistic": min_statistic, "max_error": max_error, "jaccard": jaccard}
    decisions |= {"min_size": min_size, "permutations": permutations, "seed": seed, "label": label, "study": study}
    decisions["genes"] = names[settings.query].tolist()
    model, checks = None, [*levels.checks, *findings.checks(levels, network, settings, rates), *learned.checks]
    if learned.path is not None:
        found["signature"] = tables.signature(levels, network, learned.path)
        provenance = {"built_by": f"macstate {__version__} boolean-network", "trained_on": levels.describe()}
        model, check = model_of(levels, found["signature"], provenance | decisions | learned.headline)
        checks.append(check)
    headline = findings.headline(network, levels, rates)
    files = {"network.graphml": partial(write_graphml, tables.nodes(names, network, learned.path), found["edges"])}
    return Result(
        command="boolean-network",
        answer=f"{findings.answer(headline, network, levels)} {learned.sentence}".strip(),
        tables=found | learned.tables,
        inputs=[one["input"] for one in levels.inputs],
        decisions={"inputs": levels.inputs, **decisions, "subset": str(subset) if subset else None},
        checks=checks,
        headline=headline | learned.headline,
        model=model,
        files=files | (writers(levels, thresholds, calls) if hegemon else {}),
        page=partial(page, levels, thresholds, network, settings, learned.path),
    )


def _passes(progress: Progress | None, total: int) -> Iterator[Progress | None]:
    """The progress of each pass over all pairs of genes, as a part of the whole."""

    def report(at: int, done: int, of: int) -> None:
        if progress:
            progress(100 * at + 100 * done // of, 100 * total)

    return (partial(report, at) for at in count())
