"""Training: a closed-form update of a model by the mean features of each study's states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from macstate.expression.state.depth import FLOOR
from macstate.expression.state.model import REST, StateModel

# An origin's prior baseline counts for this much beside a study, which counts for about 1.
ORIGIN_PRIOR_WEIGHT = 1.0
CULTURE_PRIOR_WEIGHT = 0.1
NEW_ORIGIN_PRIOR_WEIGHT = 0.2
NEW_ORIGIN_PRIOR = 0.15
_LOADING_PRIOR_STUDIES, _LOADING_RIDGE, _LEAST_LOADING = 2.0, 30.0, 0.05


@dataclass(frozen=True)
class Group:
    """One study's samples of one state."""

    study: str
    origin: str
    state: str
    levels: np.ndarray
    """Their pooled features, indexed by gene; NaN where not measured."""
    weight: float = 1.0
    """Below 1 for a stimulus that only stands in for the state. It then informs the effect alone."""


@dataclass(frozen=True)
class Contrast:
    """A state's log2 change from rest, indexed by gene."""

    state: str
    change: np.ndarray
    weight: float


def contrasts_of(groups: Sequence[Group]) -> list[Contrast]:
    rest = {(group.study, group.origin): group.levels for group in groups if group.state == REST}
    return [
        Contrast(group.state, group.levels - rest[group.study, group.origin], group.weight)
        for group in groups
        if group.state != REST and (group.study, group.origin) in rest
    ]


def fit(start: StateModel, groups: Sequence[Group], published: Sequence[Contrast] = ()) -> StateModel:
    """Update `start` by labelled groups, and by fold changes that come without their samples."""
    contrasts = [*contrasts_of(groups), *published]
    model = _fit_effects(_fit_loadings(start, contrasts), contrasts)
    groups = [group for group in groups if group.weight == 1]
    model = _fit_baselines(model, [group for group in groups if group.origin in model.origins])
    for origin in dict.fromkeys(group.origin for group in groups if group.origin not in model.origins):
        model = _add_origin(model, origin, [group for group in groups if group.origin == origin])
    return model


def _add_origin(model: StateModel, name: str, groups: Sequence[Group]) -> StateModel:
    """A new baseline, which takes what its samples lack from the origin that is nearest to them."""
    level, weight = _study_baseline(model, groups)
    distance = ((level - model.baselines) ** 2 * weight / model.variance).sum(axis=1)
    nearest = np.where(model.is_tone, np.inf, distance).argmin()
    baseline = (weight * level + NEW_ORIGIN_PRIOR_WEIGHT * model.baselines[nearest]) / (
        weight + NEW_ORIGIN_PRIOR_WEIGHT
    )
    return replace(
        model,
        origins=[*model.origins, name],
        is_tone=np.append(model.is_tone, False),
        baselines=np.vstack([model.baselines, np.maximum(baseline, FLOOR)]),
        baseline_weight=np.vstack([model.baseline_weight, weight]),
        origin_priors=np.column_stack([model.origin_priors, np.full(2, NEW_ORIGIN_PRIOR)]),
        resting_sd=np.vstack([model.resting_sd, model.resting_sd[nearest]]),
    )


def _shape(model: StateModel, contrast: Contrast) -> tuple[int, np.ndarray, np.ndarray]:
    """Doses and platforms differ in strength, so a study teaches its response's shape, and a weak one less.

    Returns the state, the change over the markers at the model's own strength, and each marker's weight.
    """
    state, change = model.states.index(contrast.state), contrast.change[model.genes]
    measured, change = np.isfinite(change), np.nan_to_num(change)
    expected = model.effects[state] * measured
    gain = np.clip(change @ expected / (expected @ expected), 0.3, 1.5) if expected.any() else 1.0
    return state, change / gain, contrast.weight * min(gain, 1) ** 2 * measured


def _fit_loadings(model: StateModel, contrasts: Sequence[Contrast]) -> StateModel:
    """Whole modules move first: that takes few numbers, and reaches markers that no study measured."""
    steps, evidence = (
        np.zeros_like(model.loadings),
        model.observed_studies.max(axis=1) + _LOADING_PRIOR_STUDIES,
    )
    for state, change, weight in (_shape(model, contrast) for contrast in contrasts):
        sizes = model.sizes * model.responds[:, None] * (weight > 0)
        inner = sizes @ sizes.T + _LOADING_RIDGE * np.eye(len(sizes))
        steps[state] += weight.max() * np.linalg.solve(inner, sizes @ (change - model.effects[state]))
        evidence[state] += weight.max()
    steps /= evidence[:, None]
    steps[np.abs(steps + model.loadings) < _LEAST_LOADING] = 0
    return replace(model, loadings=model.loadings + steps, effects=model.effects + steps @ model.sizes)


def _fit_effects(model: StateModel, contrasts: Sequence[Contrast]) -> StateModel:
    weight, total = np.zeros_like(model.effects), np.zeros_like(model.effects)
    for state, change, own in (_shape(model, contrast) for contrast in contrasts):
        weight[state] += own
        total[state] += own * change
    studies = model.observed_studies + weight
    observed = (np.nan_to_num(model.observed) * model.observed_studies + total) / np.where(studies > 0, studies, np.nan)
    # Effects that the prior does not expect are mostly one study's quirk, and do not transfer.
    effects = (model.effect_weight * model.effects + total) / np.maximum(model.effect_weight + weight, 1e-9)
    effects = np.where(model.effects != 0, effects, 0)
    return replace(
        model,
        effects=np.where(contradicted(effects, observed, studies), 0, effects),
        effect_weight=model.effect_weight + weight,
        observed=observed,
        observed_studies=studies,
    )


def contradicted(effects: np.ndarray, observed: np.ndarray, studies: np.ndarray) -> np.ndarray:
    """Markers that at least three studies' worth of data, on average, move the other way or not at all."""
    return (studies >= 3) & (np.nan_to_num(observed) * effects <= 0)


def _fit_baselines(model: StateModel, groups: Sequence[Group]) -> StateModel:
    if not groups:
        return model
    keys = list(dict.fromkeys((group.study, group.origin) for group in groups))
    origin = np.array([model.origins.index(name) for _, name in keys])
    estimates = [_study_baseline(model, [g for g in groups if (g.study, g.origin) == key]) for key in keys]
    level, weight = (np.array(part) for part in zip(*estimates, strict=True))

    baselines, baseline_weight = model.baselines.copy(), model.baseline_weight.copy()
    for at in np.unique(origin):
        prior = baseline_weight[at] + (ORIGIN_PRIOR_WEIGHT if at else CULTURE_PRIOR_WEIGHT)
        added = weight[origin == at].sum(axis=0)
        step = (weight * (level - baselines[at]))[origin == at].sum(axis=0) / (prior + added)
        baselines[at] += step
        baseline_weight[at] += added
        if at == 0:  # The other origins are offsets from culture, as far as they lack data of their own.
            baselines[1:] += step * ORIGIN_PRIOR_WEIGHT / (ORIGIN_PRIOR_WEIGHT + baseline_weight[1:])
    baselines = np.maximum(baselines, FLOOR)
    residuals = np.where(weight > 0, level - baselines[origin], 0)
    variance_weight = model.variance_weight + (weight > 0).sum(axis=0)
    return replace(
        model,
        baselines=baselines,
        baseline_weight=baseline_weight,
        variance=(model.variance_weight * model.variance + (residuals**2).sum(axis=0)) / variance_weight,
        variance_weight=variance_weight,
        residuals=np.vstack([model.residuals, residuals]),
    )


def _study_baseline(model: StateModel, groups: Sequence[Group]) -> tuple[np.ndarray, np.ndarray]:
    """One study's resting levels, with their weights. A stimulated group tells less where its effect is large."""
    effects = np.array(
        [model.effects[model.states.index(g.state)] if g.state != REST else 0 * model.variance for g in groups]
    )
    levels = np.array([group.levels[model.genes] for group in groups])
    weights = np.isfinite(levels) / (0.5 + (0.7 * effects) ** 2)
    total = weights.sum(axis=0)
    return (weights * np.nan_to_num(levels - effects)).sum(axis=0) / np.maximum(total, 1e-9), total / (1 + 0.5 * total)
