"""What a network's run says: its refusals, checks, headline numbers and answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.discover.network.build import MOST_NODES, Network, Settings
from macstate.discover.network.implications import FILTERS, RELATIONS, Sparsity
from macstate.discover.network.levels import Levels
from macstate.discover.network.shuffling import FalseRates

_TOLERATED_FDR = 0.05
_AMPLE_SAMPLES = 2  # Times the least: below that, only genes that halve the samples can be related.


def refuse_few(levels: Levels, rule: Sparsity) -> None:
    if (samples := levels.values.shape[1]) < rule.least_samples:
        lower = f", or try --min-statistic {int((samples // 4) ** 0.5)} and watch the false discovery rate"
        raise InputError(
            f"Too few samples: with --min-statistic {rule.min_statistic:g}, no implication can be found in fewer than "
            f"{rule.least_samples}, and there are {samples}. Add samples{lower if samples >= 16 else ''}."
        )


def _filtered(network: Network) -> dict[str, int]:
    return dict(zip(FILTERS[1:], np.bincount(network.filters, minlength=len(FILTERS))[1:].tolist(), strict=True))


def refuse_filtered(network: Network, names: np.ndarray, query: np.ndarray) -> None:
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


def checks(levels: Levels, network: Network, settings: Settings, rates: FalseRates) -> Iterator[Check]:
    reasons = "; ".join(f"{genes:,} {reason}" for reason, genes in _filtered(network).items())
    yield Check("Gene filter", "pass", f"{len(network.kept):,} of {len(network.filters):,} kept. Left out: {reasons}.")
    if (samples := levels.values.shape[1]) < _AMPLE_SAMPLES * settings.rule.least_samples:
        message = f"With {samples} samples, a group of {settings.rule.least_samples // 4} or fewer leaves no trace"
        yield Check("Samples", "warn", f"{message} in the network. The method was made for hundreds.")
    if levels.cells:
        message = "These are single cells, where a zero is often a missed gene: many relations reflect depth alone."
        yield Check("Single cells", "warn", f"{message} Add up the cells of each sample and cluster first.")
    if (rates.overall or 0) > _TOLERATED_FDR:
        message = (
            f"Shuffled calls give {rates.overall:.0%} as many relations, so many are chance. Raise --min-statistic."
        )
        yield Check("False discoveries", "warn", message)
    if rates.within_studies is not None:
        message = f"Calls shuffled inside each study give {rates.within_studies:.1%} as many relations."
        advice = " That share reflects the studies, not the samples: correct for batch, or run each study by itself."
        tolerated = rates.within_studies <= _TOLERATED_FDR
        yield Check("Batches", "pass" if tolerated else "warn", message if tolerated else message + advice)
    if (large := int((network.clusters.sizes >= settings.min_size).sum())) > MOST_NODES:
        message = f"The cluster graph holds the largest {MOST_NODES:,} of {large:,} clusters. clusters.csv has all."
        yield Check("Cluster graph", "pass", message)
    if not len(network.nodes):
        message = f"No cluster has {settings.min_size} genes, so there is no graph, path or model."
        yield Check("Cluster graph", "fail", f"{message} Add samples, or lower --jaccard or --min-size.")
    if len(lost := settings.query[network.filters[settings.query] > 0]):
        yield Check("Query genes", "warn", f"The filter left out {listing(levels.names[lost])}.")


def headline(network: Network, levels: Levels, rates: FalseRates) -> dict[str, Any]:
    sizes = network.clusters.sizes
    return {
        "samples": levels.values.shape[1],
        "genes": len(levels.values),
        "genes_kept": len(network.kept),
        "genes_left_out": _filtered(network),
        "relations": dict(zip(RELATIONS[1:], network.counts.sum(axis=0).tolist(), strict=True)),
        "fdr": rates.overall,
        "fdr_within_studies": rates.within_studies,
        "clusters": len(sizes),
        "singletons": int((sizes == 1).sum()),
        "largest_cluster": int(sizes[0]),
    }


def answer(found: dict[str, Any], network: Network, levels: Levels) -> str:
    start = f"{found['genes_kept']:,} of {found['genes']:,} genes vary enough in {levels.describe()}."
    if found["fdr"] is None:
        return f"{start} No two of them have a Boolean relation."
    trust = f"false discovery rate about {found['fdr']:.1g}"
    if (by_study := found["fdr_within_studies"] or 0) > _TOLERATED_FDR:
        trust = f"but differences between studies alone would give {by_study:.0%} as many"
    return (
        f"{start} {network.counts.sum() // 2:,} pairs have a Boolean relation ({trust}). "
        f"{found['clusters'] - found['singletons']:,} of {found['clusters']:,} clusters have more than one "
        f"gene, and the largest has {found['largest_cluster']:,}."
    )
