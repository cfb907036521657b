"""The LSTM of Singh et al. and its dense comparator. PyTorch trains them, and NumPy runs them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from macstate.core.errors import optional
from macstate.nfkb.learn import Arrays
from macstate.nfkb.learn.balance import class_weights
from macstate.nfkb.learn.trees import validation_cells

UNITS, MOST_EPOCHS = 98, 100
_BATCH, _PATIENCE, _CELLS_AT_ONCE = 32, 10, 1000


def fit_lstm(x: np.ndarray, labels: np.ndarray, classes: int, seed: int, epochs: int) -> dict[str, np.ndarray]:
    torch, rng = optional("torch", "deep"), np.random.default_rng(seed)
    # What tells cells apart comes early and is read out at the end, so the gates start with memories of up to the
    # whole trace (Tallec and Ollivier 2018). Gates are in PyTorch's order: input, forget, cell, output.
    memory = np.log(rng.uniform(1, x.shape[1], UNITS))
    weights = {
        "weight_ih_l0": rng.normal(size=(4 * UNITS, 1)),
        "weight_hh_l0": np.linalg.qr(rng.normal(size=(4 * UNITS, UNITS)))[0],
        "bias_ih_l0": np.r_[-memory, memory, np.zeros(2 * UNITS)],
        "bias_hh_l0": np.zeros(4 * UNITS),
    }
    layer = torch.nn.LSTM(1, UNITS, batch_first=True)
    return _train(layer, weights, lambda batch: layer(batch[:, :, None])[1][0][0], x, labels, classes, rng, epochs)


def fit_dense(x: np.ndarray, labels: np.ndarray, classes: int, seed: int, epochs: int) -> dict[str, np.ndarray]:
    torch, rng = optional("torch", "deep"), np.random.default_rng(seed)
    layer = torch.nn.Linear(x.shape[1], UNITS)
    weights = {"weight": _glorot(rng, UNITS, x.shape[1]), "bias": np.zeros(UNITS)}
    return _train(layer, weights, lambda batch: layer(batch).relu(), x, labels, classes, rng, epochs)


def lstm_margins(model: Arrays, x: np.ndarray) -> np.ndarray:
    state = output = np.zeros((len(x), UNITS), np.float32)
    bias = model["bias_ih_l0"] + model["bias_hh_l0"]
    for frame in _standard(model, x).T:
        gates = frame[:, None] * model["weight_ih_l0"].T + output @ model["weight_hh_l0"].T + bias
        admit, keep, new, show = np.split(gates, 4, axis=1)
        state = _gate(keep) * state + _gate(admit) * np.tanh(new)
        output = _gate(show) * np.tanh(state)
    return _read_out(model, output)


def dense_margins(model: Arrays, x: np.ndarray) -> np.ndarray:
    return _read_out(model, np.maximum(_standard(model, x) @ model["weight"].T + model["bias"], 0))


def _gate(x: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return (1 + np.tanh(x / 2)) / 2


def _read_out(model: Arrays, hidden: np.ndarray) -> np.ndarray:
    return hidden @ model["head_weight"].T + model["head_bias"]


def _standard(model: Arrays, x: np.ndarray) -> np.ndarray:
    return ((x - model["mean"]) / model["sd"]).astype(np.float32)


def _glorot(rng: np.random.Generator, outputs: int, inputs: int) -> np.ndarray:
    return rng.uniform(-1, 1, (outputs, inputs)) * np.sqrt(6 / (outputs + inputs))


def _train(
    layer: Any,
    start: Arrays,
    hidden: Callable[[Any], Any],
    x: np.ndarray,
    labels: np.ndarray,
    classes: int,
    rng: np.random.Generator,
    epochs: int,
) -> dict[str, np.ndarray]:
    """Adam on the cross-entropy. The weights of the epoch with the least validation loss are kept."""
    import torch

    torch.set_num_threads(1)  # Folds run side by side, and sums split over threads would depend on their number.
    stopping = validation_cells(labels, int(rng.integers(2**31)))
    scale = {"mean": x[~stopping].mean(axis=0), "sd": x[~stopping].std(axis=0) + 1e-6}
    layer.load_state_dict({name: torch.tensor(values) for name, values in start.items()})
    head = [torch.tensor(part).float().requires_grad_() for part in (_glorot(rng, classes, UNITS), np.zeros(classes))]
    parameters = dict(layer.named_parameters()) | {"head_weight": head[0], "head_bias": head[1]}
    adam = torch.optim.Adam(parameters.values(), 1e-3, (0.9, 0.99), 1e-8, fused=True)
    inputs, targets, weights = map(torch.tensor, (_standard(scale, x), labels.astype(np.int64), class_weights(labels)))

    def loss(rows: np.ndarray) -> Any:
        margins = torch.nn.functional.linear(hidden(inputs[rows]), *head)
        return (torch.nn.functional.cross_entropy(margins, targets[rows], reduction="none") * weights[rows]).sum()

    def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
        return np.split(rows, range(size, len(rows), size))

    best: dict[str, np.ndarray] = {}
    losses: list[float] = []
    while len(losses) < epochs and (not losses or len(losses) - np.argmin(losses) <= _PATIENCE):
        for rows in batches(rng.permutation(np.flatnonzero(~stopping)), _BATCH):
            adam.zero_grad()
            (loss(rows) / _BATCH).backward()
            torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0)
            adam.step()
        with torch.no_grad():
            losses.append(sum(float(loss(rows)) for rows in batches(np.flatnonzero(stopping), _CELLS_AT_ONCE)))
        if np.argmin(losses) == len(losses) - 1:
            best = {name: values.detach().numpy().copy() for name, values in parameters.items()}
    return best | scale | {"validation_loss": np.array(losses) / stopping.sum()}
