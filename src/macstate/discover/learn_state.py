"""Labelled expression to a state model. The shipped model and users' own are both built here."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from macstate.expression import genes
from macstate.expression.dataset import Dataset
from macstate.expression.pools import Pools
from macstate.expression.ranks import RankMap
from macstate.expression.state.depth import FLOOR
from macstate.expression.state.fit import Contrast, Group, contrasts_of, fit
from macstate.expression.state.model import VARIANCE_PRIOR_STUDIES, StateModel, prior_variance

LEAST_MARKERS = 5
_MOST_UP, _MOST_DOWN = 80, 30
_LEAST_CHANGE = 1.0
_NEW_RESTING_SD = 0.1
_INHERITED_STUDIES = 1.0
_RESEMBLING_COSINE = 0.5  # Most public studies of a shipped stimulus reach 0.5 to 0.85 with its state.


def summarise(dataset: Dataset, labels: pd.DataFrame) -> list[Group]:
    """Add up the samples that share a row of `labels` (study, origin, state, weight); a blank state is left out."""
    grouped = labels.groupby(["study", "origin", "state", "weight"], sort=False, observed=True)
    pool = grouped.ngroup().fillna(-1).to_numpy(int)
    keys = labels.groupby(pool).first().loc[0:]
    pools = Pools(dataset.species, len(keys))
    pools.add_chunks(dataset.chunks(pool >= 0), pool[pool >= 0])
    levels = np.full((len(keys), len(genes.symbols(dataset.species))), np.nan, np.float32)
    for block in pools.blocks():
        ranks = RankMap.on_usual(block.panel, pools.genes, always_bulk=True)
        levels[np.ix_(block.rows, pools.genes[ranks.present])] = ranks(block.values).features.dense()
    return [
        Group(key.study, key.origin, key.state, own, key.weight)
        for key, own in zip(keys.itertuples(), levels, strict=True)
    ]


def learn(start: StateModel, groups: Sequence[Group], published: Sequence[Contrast] = ()) -> StateModel:
    """Add the states that `start` lacks, then update it.

    A new state is left out unless one of its studies has controls, and it has markers or resembles a known state.
    """
    contrasts = contrasts_of(groups)
    for state in dict.fromkeys(contrast.state for contrast in contrasts if contrast.state not in start.states):
        start = _add_state(start, state, np.array([own.change for own in contrasts if own.state == state]))
    return fit(start, [group for group in groups if group.state in start.labels], published)


def is_own(model: StateModel, state: str) -> bool:
    """Whether a user added the state."""
    return _module(state) in model.modules


def _module(state: str) -> str:
    return f"state {state}"


def only_states(model: StateModel, states: Collection[str]) -> StateModel:
    """The other states' markers stay, so that their responses are flagged as unexplained."""
    kept = [at for at, state in enumerate(model.states) if state in states]
    by_state = ("loadings", "effects", "effect_weight", "observed", "observed_studies", "companions")
    return replace(
        model,
        states=[model.states[at] for at in kept],
        families=[model.families[at] for at in kept],
        **{name: getattr(model, name)[kept] for name in by_state},
    )


def _add_state(model: StateModel, state: str, changes: np.ndarray) -> StateModel:
    """`changes` are studies x genes.

    A state that resembles a known one starts as a copy of it, and adds to its activities. With an activity of its own,
    the two would share one response out between them at random.
    """
    measured = np.isfinite(changes).sum(axis=0)
    mean = np.nan_to_num(changes).sum(axis=0) / np.where(measured, measured, np.nan)
    markers, known = _markers(changes, mean, model.genes), _resembled(model, mean[model.genes])
    if known is None and len(markers) < LEAST_MARKERS:
        return model
    model = _add_markers(model, np.setdiff1d(markers, model.genes), mean)

    def inherited(by_state: np.ndarray) -> np.ndarray:
        return np.zeros(by_state.shape[1]) if known is None else by_state[known]

    effect = np.where(np.isin(model.genes, markers), mean[model.genes], inherited(model.effects))
    root = {} if known is None else {state: model.resembles.get(model.states[known], model.states[known])}
    return replace(
        model,
        states=[*model.states, state],
        families=[*model.families, state if known is None else model.families[known]],
        resembles=model.resembles | root,
        modules=[*model.modules, _module(state)],
        sizes=np.vstack([model.sizes, effect - inherited(model.effects)]),
        loadings=np.vstack([_widen(model.loadings, 1), np.r_[inherited(model.loadings), 1]]),
        resting_sd=_widen(model.resting_sd, 1, _NEW_RESTING_SD),
        effects=np.vstack([model.effects, effect]),
        effect_weight=np.vstack(
            [model.effect_weight, np.full(len(effect), 0.01 if known is None else _INHERITED_STUDIES)]
        ),
        observed=np.vstack([model.observed, np.full(len(effect), np.nan)]),
        observed_studies=np.vstack([model.observed_studies, np.zeros(len(effect))]),
        companions=np.vstack([model.companions, inherited(model.companions)]),
    )


def _markers(changes: np.ndarray, mean: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Of the genes that change twofold in two thirds of their studies: the strongest, and those that are `known`."""
    measured, direction = np.isfinite(changes).sum(axis=0), np.sign(np.nan_to_num(mean))
    rising = np.sort(changes * direction, axis=0)  # NaN comes last.
    reached = rising[measured // 3, np.arange(len(mean))]
    sure = np.where((2 * measured >= len(changes)) & (reached >= _LEAST_CHANGE), reached, 0) * direction
    order = np.argsort(sure, kind="stable")
    return np.intersect1d([*order[:_MOST_DOWN], *order[-_MOST_UP:], *known], np.flatnonzero(sure))


def _resembled(model: StateModel, change: np.ndarray) -> int | None:
    """The state whose effect points most nearly the way of this change in the model's markers, if any is near."""
    original = np.array([model.resembles.get(state) not in model.states for state in model.states], bool)
    effects, change = model.effects * np.outer(original, np.isfinite(change)), np.nan_to_num(change)
    cosines = effects @ change / np.maximum(np.linalg.norm(effects, axis=1) * np.linalg.norm(change), 1e-9)
    return int(cosines.argmax()) if cosines.max(initial=0) >= _RESEMBLING_COSINE else None


def _add_markers(model: StateModel, new: np.ndarray, change: np.ndarray) -> StateModel:
    fills: dict[str, Any] = dict.fromkeys(
        ("sizes", "effects", "observed_studies", "baseline_weight", "companion_effects", "residuals"), 0
    )
    fills |= {
        "effect_weight": 1,
        "observed": np.nan,
        "baselines": np.maximum(genes.abundance(model.species)[new], FLOOR),
        "variance": prior_variance(change[None, new]),
        "variance_weight": VARIANCE_PRIOR_STUDIES,
    }
    arrays: dict[str, Any] = {name: _widen(getattr(model, name), len(new), fill) for name, fill in fills.items()}
    return replace(model, markers=[*model.markers, *genes.symbols(model.species)[new]], **arrays)


def _widen(array: np.ndarray, count: int, fill: Any = 0) -> np.ndarray:
    return np.concatenate([array, np.broadcast_to(fill, (*array.shape[:-1], count))], axis=-1)
