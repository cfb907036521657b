"""Cox regression with Efron's ties and strata, and the test of proportional hazards, as in R's `survival`."""

from typing import NamedTuple

import numpy as np
from scipy import special

from macstate.stats.time_to_event import kaplan_meier

_MOST_STEPS = 60
_ENDLESS = 10  # A log hazard ratio of a standardised term that is this large is on its way to infinity.


class Cox(NamedTuple):
    """Of the first term. NaN where it has no finite estimate."""

    log_hazard_ratio: float = np.nan
    error: float = np.nan
    p_proportional_hazards: float = np.nan


class _Stratum:
    """Its patients in order of time. Efron's method takes each of d tied events out of the risk set by 1/d in turn."""

    def __init__(self, time: np.ndarray, event: np.ndarray, terms: np.ndarray) -> None:
        order = np.argsort(time, kind="stable")
        time, self.terms, self.events = time[order], terms[order] - terms.mean(axis=0), np.flatnonzero(event[order])
        self.times = time[self.events]
        _, self.ties, self.tie, sizes = np.unique(self.times, True, True, True)
        self.gone = (np.arange(len(self.times)) - self.ties[self.tie]) / sizes[self.tie]
        self.first_at_risk = np.searchsorted(time, self.times)
        self.events_lived = np.searchsorted(self.times, time, "right")

    def _tied(self, of_events: np.ndarray) -> np.ndarray:
        return np.add.reduceat(of_events, self.ties)[self.tie]

    def likelihood(self, slopes: np.ndarray, weights: np.ndarray | float = 1) -> tuple[float, np.ndarray, np.ndarray]:
        """Its log, and its gradient and information with each event weighted."""
        risk = np.exp(self.terms @ slopes)
        parts = np.column_stack([risk, risk[:, None] * self.terms])
        sums = parts[::-1].cumsum(axis=0)[::-1][self.first_at_risk]
        sums -= self.gone[:, None] * self._tied(parts[self.events])
        means, hazards = sums[:, 1:] / sums[:, :1], weights / sums[:, 0]
        exposure = np.r_[0, hazards.cumsum()][self.events_lived]
        exposure[self.events] -= self._tied(hazards * self.gone)
        information = (self.terms.T * risk * exposure) @ self.terms - (means.T * weights) @ means
        gradient = ((self.terms[self.events] - means).T * weights).sum(axis=1)
        return np.log(risk[self.events] / sums[:, 0]).sum(), gradient, information


def cox(time: np.ndarray, event: np.ndarray, terms: np.ndarray, strata: np.ndarray) -> Cox:
    """`terms` is patients x standardised terms. Those after the first may repeat one another, or have no event."""
    members = (strata == code for code in np.unique(strata[event]))
    parts = [_Stratum(time[own], event[own], terms[own]) for own in members]
    slopes, step, best = np.zeros(terms.shape[1]), np.zeros(terms.shape[1]), -np.inf
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            by_stratum = zip(*(own.likelihood(slopes + step) for own in parts), strict=True)
            value, gradient, information = (np.sum(each, axis=0) for each in by_stratum)
            if not (value > best - 1e-9 and np.isfinite(information).all()):
                step /= 2
                continue
            covariance = np.linalg.pinv(information, 1e-13, hermitian=True)
            slopes, best, step = slopes + step, value, covariance @ gradient
            if gradient @ step < 1e-9:
                break
        else:
            return Cox()
    slopes += step
    if abs(slopes[0]) > _ENDLESS or abs(step[0]) > 1e-2 or abs(covariance[0] @ information[0] - 1) > 1e-6:
        return Cox()
    steady = _proportional_hazards(parts, *kaplan_meier(time, event), slopes, covariance)
    return Cox(float(slopes[0]), float(np.sqrt(covariance[0, 0])), steady)


def _proportional_hazards(
    parts: list[_Stratum], times: np.ndarray, surviving: np.ndarray, slopes: np.ndarray, covariance: np.ndarray
) -> float:
    """Grambsch and Therneau's score test for a first slope that changes with the share of patients still alive."""
    clocks = [np.r_[1, surviving][np.searchsorted(times, own.times)] for own in parts]
    middle, gradient, shared, variance = np.concatenate(clocks).mean(), 0.0, np.zeros(len(slopes)), 0.0
    for own, clock in zip(parts, clocks, strict=True):
        _, first, second = own.likelihood(slopes, clock - middle)
        gradient, shared = gradient + first[0], shared + second[0]
        variance += own.likelihood(slopes, (clock - middle) ** 2)[2][0, 0]
    variance -= shared @ covariance @ shared
    return float(special.chdtrc(1, gradient**2 / variance)) if variance > 1e-12 else np.nan
