"""The generative model at one depth, reduced to a few coordinates in which each state is a Student t.

A prototype is an origin, a state and a strength. Its markers are normal around baseline + strength x effect,
with noise of their own and shared factors. Generalised least squares turns features into one coordinate
for each state and each origin, so that what an origin explains is not read as a stimulus.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from macstate.core.compiled import kernel
from macstate.expression.state.depth import BULK, FLOOR, POOLED, moments
from macstate.expression.state.model import LEAST_SD, REST_PRIOR, StateModel

# Strengths of a response, and how common each is. Beside controls, weaker responses can be told from none.
_ALONE = {0.5: 0.2, 0.75: 0.35, 1.05: 0.45}
_CONTROLLED = {0.25: 0.15, 0.45: 0.2, 0.65: 0.25, 0.9: 0.25, 1.2: 0.15}
_CEILING = 14.5
_DEGREES_OF_FREEDOM = 4
_GENE_SPREAD, _MODULE_SPREAD, _STRENGTH_SPREAD = 0.3, 0.2, 0.15
_ORIGIN_RIDGE = 0.3
_SHARED_WITH_CONTROLS, _SHARED_WHEN_STIMULATED = 0.9, 0.5
_NORMALISATION_KNOTS, _NORMALISATION_SD = np.array([1, 4, 7, 10]), 1.5


@kernel
def _pair_products(coordinates: np.ndarray) -> np.ndarray:
    """For each sample a, the upper triangle of (1, a) x (1, a)."""
    samples, size = coordinates.shape
    products = np.empty((samples, (size + 1) * (size + 2) // 2))
    for row in range(samples):
        products[row, 0], at = 1, np.uint64(1)
        for first in range(-1, size):
            factor = coordinates[row, first] if first >= 0 else 1.0
            for second in range(np.uint64(max(first, 0)), np.uint64(size)):
                products[row, at] = factor * coordinates[row, second]
                at += np.uint64(1)
    return products


@kernel(fastmath=True, error_model="numpy")
def _marginals(distances: np.ndarray, twice_power: int, origins: int) -> tuple[np.ndarray, np.ndarray]:
    """The shares of distances ** -power (samples x prototypes) that fall to each response, and to each origin."""
    samples, size = distances.shape
    responses = size // origins
    by_response, by_origin = np.zeros((samples, responses)), np.empty((samples, origins))
    root, weight = np.empty(size), np.empty(size)
    for row in range(samples):
        # A distance is at least 1, so nothing overflows. Repeated squaring is several times faster than a power.
        for at in range(size):
            root[at] = 1 / distances[row, at]
            weight[at] = np.sqrt(root[at]) if twice_power % 2 else 1.0
        power = twice_power // 2
        while power:
            for at in range(size):
                weight[at] *= root[at] if power % 2 else 1.0
                root[at] *= root[at]
            power //= 2
        share = 1 / weight.sum()
        for origin in range(origins):
            own, total = weight[origin * responses : (origin + 1) * responses], 0.0
            for at in range(responses):
                by_response[row, at] += own[at] * share
                total += own[at]
            by_origin[row, origin] = total * share
    return by_response, by_origin


@dataclass(frozen=True)
class Prototypes:
    """Every response of the first origin, then of the second, and so on."""

    centres: np.ndarray
    covariances: np.ndarray
    priors: np.ndarray
    states: np.ndarray
    """For each response: 0 for M0, then the model's states from 1."""

    @cached_property
    def _quadratic(self) -> np.ndarray:
        """Squared distances as a linear map of (1, a) x (1, a), so that one product serves all prototypes."""
        precision = np.linalg.inv(self.covariances)
        size = self.centres.shape[1]
        shift = np.concatenate([-self.centres[:, :, None], np.broadcast_to(np.eye(size), precision.shape)], axis=2)
        form = shift.transpose(0, 2, 1) @ precision @ shift
        row, column = np.triu_indices(size + 1)
        weights = form[:, row, column] * np.where(row == column, 1, 2) / _DEGREES_OF_FREEDOM
        weights[:, 0] += 1
        # The prior and the determinant are folded in, which leaves one power to take for each pair.
        height = np.log(self.priors) - np.linalg.slogdet(self.covariances)[1] / 2
        return np.ascontiguousarray(weights.T * np.exp((height.max() - height) * 2 / self._twice_power))

    @property
    def _twice_power(self) -> int:
        return _DEGREES_OF_FREEDOM + self.centres.shape[1]

    def judge(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's probability of each state, and the prototype of its likeliest origin and response."""
        distances = _pair_products(np.ascontiguousarray(coordinates)) @ self._quadratic
        by_response, by_origin = _marginals(distances, self._twice_power, len(self.centres) // len(self.states))
        likeliest = by_origin.argmax(axis=1) * len(self.states) + by_response.argmax(axis=1)
        return by_response @ np.eye(self.states[-1] + 1)[self.states], likeliest


class Projection:
    """For the markers in `present`, at one depth. Leaving a marker out marginalises it."""

    def __init__(self, model: StateModel, present: np.ndarray, depth: int) -> None:
        self.model, self.depth = model, depth
        self._rest_prior, self._least_sd = (
            (model.rest_prior, model.least_sd) if depth >= POOLED else (REST_PRIOR, LEAST_SD)
        )
        self._effects = model.effects[:, present]
        self._baselines = model.baselines[:, present]
        self._variance = (model.variance + 0.5 / (model.baseline_weight[0] + 0.3))[present]
        self._modules = np.vstack([model.sizes, model.companion_effects])[:, present]
        self._spreads = np.hstack([_MODULE_SPREAD * model.loadings, model.companions])
        self._resting_sd = np.pad(model.resting_sd, ((0, 0), (0, len(model.companion_effects))))
        bend = np.maximum(0, 1 - np.abs(np.clip(self._baselines[0], 1, 10) - _NORMALISATION_KNOTS[:, None]) / 3)
        studies = model.residuals[:, present] * np.sqrt(0.7 / max(len(model.residuals), 1))
        self._nuisance = np.vstack([studies, _NORMALISATION_SD * bend])
        self._origin_priors = model.origin_priors[int(depth < POOLED)] / model.origin_priors[int(depth < POOLED)].sum()

        response, spread, priors, _ = self._responses(_ALONE)
        self._moments = self._observe(response)
        mean, slope, noise = self._moments
        share = np.outer(self._origin_priors, priors)
        self._slope, self._noise = np.sqrt(np.tensordot(share, slope**2)), np.tensordot(share, noise)
        module_sd = np.sqrt(self._origin_priors @ self._resting_sd**2 + priors @ spread**2)
        self._factors = np.vstack([self._nuisance, module_sd[:, None] * self._modules]) * self._slope

        rest = mean[:, 0]
        self.rest = rest[0]
        stimuli = np.tensordot(self._origin_priors, self._observe(self._effects)[0] - rest[:, None], 1)
        sites = (rest - self.rest)[1:][~model.is_tone[1:]]
        self._directions = np.vstack([stimuli, sites])
        # A rare origin is given less of the benefit of the doubt, which matters when few genes are measured.
        ridge = np.r_[np.full(len(stimuli), 1e-3), _ORIGIN_RIDGE / self._origin_priors[1:][~model.is_tone[1:]]]
        # A tone is nearly a weak stimulus. Fitted with the stimuli it would blur them, so it is fitted after.
        with_tones = np.vstack([self._directions, (rest - self.rest)[model.is_tone]])
        tones = self._least_squares(with_tones, np.full(len(with_tones), 0.1))[len(ridge) :]
        self.weights = np.vstack([self._least_squares(self._directions, ridge), tones])

    def _responses(self, strengths: dict[float, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Rest, then each state at each strength: its effect, its factors' SD, its prior and its state."""
        count, rest = len(self._effects), self._rest_prior
        state = np.r_[0, np.repeat(np.arange(count), len(strengths))]
        strength = np.r_[0, np.tile(list(strengths), count)][:, None]
        priors = np.r_[rest, np.tile(list(strengths.values()), count) * (1 - rest) / count]
        return (
            strength * self._effects[state],
            strength * self._spreads[state],
            priors,
            state + (strength[:, 0] > 0),
        )

    def _observe(self, response: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Origins x responses x markers."""
        level = np.clip(self._baselines[:, None] + response, FLOOR, _CEILING)
        mean, slope, noise = moments(level, self._variance + (_GENE_SPREAD * response) ** 2, self.depth)
        return mean, slope, np.broadcast_to(noise, mean.shape)

    def _whiten(self, directions: np.ndarray) -> np.ndarray:
        """directions @ inverse(pooled covariance), by Woodbury."""
        scaled = self._factors / self._noise
        inner = np.eye(len(scaled)) + scaled @ self._factors.T
        return directions / self._noise - np.linalg.solve(inner, scaled @ directions.T).T @ scaled

    def _least_squares(self, directions: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        whitened = self._whiten(directions)
        return np.linalg.solve(whitened @ directions.T + np.diag(ridge), whitened)

    def _covariances(
        self,
        weights: np.ndarray,
        slope: np.ndarray,
        noise: np.ndarray,
        response: np.ndarray,
        module_sd: np.ndarray,
    ) -> np.ndarray:
        """For each response: the covariance of `weights` @ features."""
        # Single precision is twice as fast, and these are variances known to two digits at best.
        weights, slope, noise, response = (part.astype(np.float32) for part in (weights, slope, noise, response))
        sloped = weights * slope[:, None]
        factors = np.vstack([self._nuisance, self._modules], dtype=np.float32).T
        shared = (sloped.reshape(len(slope) * len(weights), len(factors)) @ factors).reshape(*sloped.shape[:2], -1)
        shared[:, :, len(self._nuisance) :] *= module_sd[:, None]
        shared = np.concatenate([shared, _STRENGTH_SPREAD * sloped @ response[:, :, None]], axis=2)
        return (shared @ shared.transpose(0, 2, 1) + (weights * noise[:, None]) @ weights.T).astype(float)

    @cached_property
    def prototypes(self) -> Prototypes:
        response, spread, priors, states = self._responses(_ALONE)
        mean, slope, noise = self._moments
        covariances = [
            self._covariances(self.weights, slope[at], noise[at], response, np.hypot(self._resting_sd[at], spread))
            for at in range(len(mean))
        ]
        return Prototypes(
            np.concatenate(mean - self.rest) @ self.weights.T,
            np.concatenate(covariances) + self._least_sd**2 * np.eye(len(self.weights)),
            np.outer(self._origin_priors, priors).ravel(),
            states,
        )

    def controlled(self, origin: int) -> Prototypes:
        """Prototypes for the states' coordinates after subtracting those of controls of this origin."""
        weights = self.weights[: len(self._effects)]
        response, spread, priors, states = self._responses(_CONTROLLED)
        mean, slope, noise = (part[origin] for part in self._observe(response))
        resting = np.broadcast_to(self._resting_sd[origin], spread.shape)
        covariances = self._covariances(weights, slope, noise, response, np.hypot(resting, spread))
        if self.depth >= POOLED:  # Bulk samples share most of their baseline's oddities; cells do not.
            shared = self._covariances(weights, slope, slope**2 * self._variance, 0 * response, resting)
            shared[states > 0] *= _SHARED_WHEN_STIMULATED
            covariances -= (_SHARED_WITH_CONTROLS if self.depth == BULK else 0.6) * shared
        covariances += LEAST_SD**2 * np.eye(len(weights))
        return Prototypes((mean - mean[0]) @ weights.T, covariances, priors, states)

    @cached_property
    def leftover(self) -> np.ndarray:
        """Weights for how much of each response module the fitted coordinates leave, in its SDs."""
        modules = self._modules[np.flatnonzero(self.model.responds)] * self._slope
        whitened = self._whiten(modules)
        fitted = self.weights[: len(self._directions)]
        whitened -= whitened @ self._directions.T @ fitted
        return whitened / np.sqrt(np.maximum((whitened * modules).sum(axis=1, keepdims=True), 1e-3))
