"""Survival kernels: Kaplan-Meier, the log-rank test, and a corrected search for the best cut."""

from dataclasses import dataclass

import numpy as np
from scipy import special

LEAST_SIDE = 0.1


def _risk_table(time: np.ndarray, event: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Patients at risk, and events, at each of the sorted times `at`."""
    died = np.sort(time[event])
    return at_risk(time, at), np.searchsorted(died, at, "right") - np.searchsorted(died, at)


def at_risk(time: np.ndarray, at: np.ndarray) -> np.ndarray:
    return len(time) - np.searchsorted(np.sort(time), at)


def kaplan_meier(time: np.ndarray, event: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every observed time, and the share surviving from then on."""
    times = np.unique(time)
    risk, deaths = _risk_table(time, event, times)
    return times, np.cumprod(1 - deaths / risk)


def log_rank(time: np.ndarray, event: np.ndarray, high: np.ndarray) -> tuple[float, float]:
    """Chi-square and p for `high` against the rest."""
    times = np.unique(time[event])
    (risk, deaths), (high_risk, high_deaths) = (
        _risk_table(time, event, times),
        _risk_table(time[high], event[high], times),
    )
    share = high_risk / risk
    variance = (deaths * share * (1 - share) * (risk - deaths) / np.maximum(risk - 1, 1)).sum()
    chi_square = (high_deaths - deaths * share).sum() ** 2 / variance if variance > 0 else np.nan
    return float(chi_square), float(special.chdtrc(1, chi_square))


@dataclass(frozen=True)
class CutSearch:
    cuts: np.ndarray
    statistics: np.ndarray
    p: np.ndarray
    """For each cut by itself."""
    p_corrected: np.ndarray
    """How often the best cut of shuffled scores does as well."""


def search_cuts(score: np.ndarray, time: np.ndarray, event: np.ndarray, rounds: int, seed: int = 0) -> CutSearch:
    """Try every cut that leaves a tenth of the patients on each side.

    The log-rank numerator is a sum of per-patient scores, so all cuts of one order take one running sum.
    The best cut has the largest numerator (Contal and O'Quigley): standardising it would let the noisy outer
    cuts win, and cost a tenth of the power.
    """
    times, place = np.unique(time, return_inverse=True)
    risk, deaths = _risk_table(time, event, times)
    order = np.lexsort((event, time, score))
    terms, ordered, count = (event - np.cumsum(deaths / risk)[place])[order], score[order], len(score)
    below = np.flatnonzero(np.diff(ordered) > 0) + 1
    below = below[np.minimum(below, count - below) >= LEAST_SIDE * count]
    spread = np.sqrt(below * (count - below) / count * terms.var(ddof=1)) + 1e-300

    def statistics(values: np.ndarray) -> np.ndarray:
        return np.abs(values.cumsum()[below - 1])

    rng, observed = np.random.default_rng(seed), statistics(terms)
    best = np.sort([statistics(rng.permutation(terms)).max(initial=0) for _ in range(rounds)])
    as_good = rounds - np.searchsorted(best, observed * (1 - 1e-12))
    return CutSearch(ordered[below], observed, 2 * special.ndtr(-observed / spread), (1 + as_good) / (1 + rounds))
