"""Probabilities that hold for a new experiment, and the call for a whole one."""

import numpy as np
import pandas as pd

from macstate.nfkb.learn.balance import class_weights

# A forest gives exact zeros, and one wrong zero would decide the fit.
_FLOOR = 1e-3
_TEMPERATURES = (0.5, 100.0)


def softmax(margins: np.ndarray) -> np.ndarray:
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    return softmax(np.log(probabilities + _FLOOR) / temperature)


def fit_temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The softening under which held-out cells' true classes are likeliest, with the classes weighted equally."""
    logs, weights = np.log(probabilities + _FLOOR), class_weights(labels)
    true, (low, high) = weights @ logs[np.arange(len(labels)), labels], _TEMPERATURES
    while high > 1.001 * low:
        middle = np.sqrt(low * high)
        too_sure = weights @ (softmax(logs / middle) * logs).sum(axis=1) > true
        low, high = (middle, high) if too_sure else (low, middle)
    return float(high)


def pool(probabilities: np.ndarray, experiments: np.ndarray, classes: list[str]) -> pd.DataFrame:
    """For each experiment, numbered from 0: the `best` class by mean probability, its `lead` over the next, that
    lead's standard error over the cells, and the means."""
    means = pd.DataFrame(probabilities).groupby(experiments).mean().to_numpy()
    second, best = np.argsort(means, kind="stable")[:, -2:].T
    cells = np.arange(len(experiments))
    leads = pd.Series(probabilities[cells, best[experiments]] - probabilities[cells, second[experiments]])
    table = leads.groupby(experiments).agg(cells="size", lead="mean", lead_error="sem").reset_index(drop=True)
    table.insert(1, "best", np.array(classes, object)[best])
    return pd.concat([table, probability_table(means, classes)], axis=1)


def probability_table(probabilities: np.ndarray, classes: list[str]) -> pd.DataFrame:
    return pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
