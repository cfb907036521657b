"""The false discovery rate: how many relations are left when each gene's calls are shuffled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from macstate.core.chunks import Progress
from macstate.discover.network.build import Network
from macstate.discover.network.implications import Sparsity, count_related, pack_shuffled


class FalseRates(NamedTuple):
    """None without relations, or without several studies."""

    overall: float | None = None
    within_studies: float | None = None


def false_rates(
    calls: np.ndarray,
    network: Network,
    rule: Sparsity,
    studies: np.ndarray,
    rounds: int,
    seed: int,
    passes: Iterator[Progress | None],
) -> FalseRates:
    if not (observed := int(network.counts.sum()) // 2):
        return FalseRates()
    rng = np.random.default_rng(seed)

    def rate(groups: np.ndarray) -> float:
        """One pair is added, since no count of shuffles shows a rate of 0."""
        shuffled = (pack_shuffled(calls, network.kept, groups, rng) for _ in range(rounds))
        return min((1 + sum(count_related(bits, rule, next(passes)) for bits in shuffled)) / (rounds * observed), 1.0)

    return FalseRates(rate(0 * studies), rate(studies) if studies.any() else None)
