"""The chosen path and its held-out accuracy, as tables, numbers and words."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.discover.judging import by_chance, how_held_out
from macstate.discover.network import tables
from macstate.discover.network.build import Network, Settings
from macstate.discover.network.choice import Choice, Labels, Trial, choose_path, cross_validate, path_scores
from macstate.discover.network.levels import Levels
from macstate.stats.validation import macro_f1

_ENDINGS = {"random": "", "grouped": "_grouped"}
_CALL_COLUMNS = {"random": "call_random_split", "grouped": "call"}
_WITHIN_CHANCE = Check(
    "Chance",
    "warn",
    "The held-out calls are within chance. With an AUC near 0.5 the path means nothing for these labels; with a high "
    "one it orders the samples of a study, and its scores shift between studies.",
)


@dataclass(frozen=True)
class Learned:
    """Without labels, the path is the first one, and nothing else is known."""

    path: int | None
    tables: dict[str, pd.DataFrame]
    headline: dict[str, Any] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    sentence: str = ""


def learn(
    levels: Levels,
    thresholds: np.ndarray,
    network: Network,
    labels: Labels,
    folds: dict[str, np.ndarray],
    settings: Settings,
    passes: Iterator[Progress | None],
    seed: int,
) -> Learned:
    everyone, known = np.ones(len(labels.classes), bool), labels.classes >= 0
    choice = choose_path(path_scores(levels.values, thresholds, network, everyone), labels, everyone)
    assert choice is not None  # There is a path, and the labels were checked.
    groups = {"random": folds["random"], "grouped": labels.studies}
    trials = {
        split: cross_validate(levels.values, labels, own, groups[split], settings, passes)
        for split, own in folds.items()
    }
    paths = tables.paths(network).assign(auc_training=choice.areas)
    paths = paths.iloc[np.lexsort((np.arange(len(paths)) != choice.path, -choice.areas.round(9)))]
    headline: dict[str, Any] = {"path": paths["steps"].iloc[0]}
    for split, ending in _ENDINGS.items():
        trial = trials[split] if split in trials and trials[split].was_made else None
        headline[f"auc{ending}"] = trial.auc if trial else None
        headline[f"macro_f1{ending}"] = macro_f1(labels.classes[known], trial.calls[known]) if trial else None

    rising = labels.names[np.lexsort((choice.centres, choice.above.sum(axis=1)))]
    sentence = f"Path {headline['path']} orders the labels best, rising as {' < '.join(rising)}."
    # A random split must not stand in for a study-wise one that could not be made.
    split, decisive = list(trials.items())[-1]
    checks = list(_unjudged(levels, known, decisive, settings))
    if decisive.auc is None:
        sentence += " How well it holds in other samples could not be measured."
    else:
        headline |= by_chance(labels.classes[known], decisive.calls[known], groups[split][known], seed)
        score = headline[f"macro_f1{_ENDINGS[split]}"]
        sentence += (
            f" {how_held_out(len(np.unique(labels.studies[known])))}, a path chosen this way has an AUC of "
            f"{decisive.auc:.2f} (macro-F1 {score:.2f}, and {headline['macro_f1_null']:.2f} with shuffled labels)."
        )
        checks += [_WITHIN_CHANCE] * (score <= headline["macro_f1_null_95"])
    held_out = pd.concat({split: trial.pairs for split, trial in trials.items()}, names=["split"]).droplevel(1)
    found = {"paths": paths, "calls": _calls(levels, labels, choice, trials), "held_out": held_out}
    return Learned(choice.path, found, headline, checks, sentence)


def _calls(levels: Levels, labels: Labels, choice: Choice, trials: dict[str, Trial]) -> pd.DataFrame:
    def named(classes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(np.where(labels.classes >= 0, classes, -1), labels.names)

    columns = {"label": named(labels.classes), "score_training": choice.scores.round(5)}
    columns |= {_CALL_COLUMNS[split]: named(trial.calls) for split, trial in trials.items() if trial.was_made}
    return pd.DataFrame(columns, levels.design.columns.index)


def _unjudged(levels: Levels, known: np.ndarray, trial: Trial, settings: Settings) -> Iterator[Check]:
    if len(lost := levels.design.columns.index[known & np.isnan(trial.scores)]):
        message = (
            f"No path could be chosen without the folds of {len(lost):,} of {known.sum():,} labelled samples "
            f"({listing(lost, 3)}): that takes {settings.rule.least_samples} other samples, a cluster, and two labels "
            "in one study."
        )
        every = len(lost) == known.sum()
        yield Check("Cross-validation", "fail" if every else "warn", message + " They count as errors." * (not every))
