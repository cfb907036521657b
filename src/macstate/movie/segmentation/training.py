"""Training the network on outlined images. Only `fit` needs PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from macstate.core.chunks import Progress
from macstate.core.errors import optional
from macstate.movie.segmentation import network
from macstate.movie.segmentation.filters import borders, scaled, typical_diameter
from macstate.movie.segmentation.network import CELL, CENTRE, CONTACT, DIAMETER, DOWN, RIGHT, SIZE, Weights

UNKNOWN = -1
"""The label of pixels that may or may not be cell."""
CROP, BATCH = 96, 8
# Further from DIAMETER than this many doublings, a field teaches only where cells are and how large.
_IN_RANGE = 0.85


@dataclass(frozen=True)
class Example:
    """An image as the network sees it, with its labels."""

    inputs: np.ndarray
    labels: np.ndarray
    depth: np.ndarray
    """Each pixel's distance from the edge of its cell."""
    size: float

    @classmethod
    def of(cls, image: np.ndarray, labels: np.ndarray, diameter: float | None = None) -> "Example":
        inputs = network.features(image)
        short = [(0, max(CROP - side, 0)) for side in labels.shape]
        inputs, labels = np.pad(inputs, [*short, (0, 0)]), np.pad(labels, short, constant_values=UNKNOWN)
        depth = ndimage.distance_transform_edt((labels > 0) & ~borders(labels)) + 0.5
        size = np.log2((diameter or typical_diameter(np.maximum(labels, 0)) or DIAMETER) / DIAMETER)
        return cls(inputs.astype(np.float16), labels.astype(np.int32), depth.astype(np.float16), float(size))

    @cached_property
    def places(self) -> np.ndarray:
        """A sample of the pixels in cells."""
        return np.argwhere(self.labels[::6, ::6] > 0) * 6


def varied(
    image: np.ndarray, labels: np.ndarray, diameter: float, rng: np.random.Generator, zoom: float = 1.0, side: int = 288
) -> tuple[np.ndarray, np.ndarray]:
    """A turned and stretched piece around a random cell, in which `diameter` becomes `zoom` times DIAMETER."""
    factor, angle = zoom * DIAMETER / diameter, rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    grid = np.indices((side, side)) - side / 2
    bend = [scaled(rng.normal(0, 2, (8, 8)), side / 8) for _ in grid]
    places = np.argwhere(labels[::3, ::3] > 0) * 3
    offsets = np.tensordot(turn * np.exp(rng.normal(0, 0.1) * np.array([1, -1])), grid + bend, 1)
    at = rng.choice(places)[:, None, None] + offsets / factor
    small = scaled(image, min(1.4 * factor, 1))
    ratio = np.divide(small.shape, image.shape)[:, None, None]
    piece = ndimage.map_coordinates(small, (at + 0.5) * ratio - 0.5, order=1, mode="reflect")
    own = ndimage.map_coordinates(labels, at, order=0, mode="constant", cval=UNKNOWN)
    return piece, own


def batch(groups: Sequence[tuple[float, Sequence[Example]]], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Inputs, targets and the targets' weights for random crops. Each group comes with its share."""
    shares = np.array([share for share, _ in groups])
    picks = (rng.random() + np.arange(BATCH)) / BATCH
    chosen = [groups[at][1] for at in np.searchsorted(np.cumsum(shares / shares.sum()), picks)]
    crops = [_crop(group[rng.integers(len(group))], rng) for group in chosen]
    return tuple(np.stack(part, dtype=np.float32) for part in zip(*crops, strict=True))


def _crop(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    room = np.subtract(example.labels.shape, CROP)
    corner = rng.integers(room + 1)
    if len(example.places) and rng.random() < 0.7:
        corner = np.clip(example.places[rng.integers(len(example.places))] - rng.integers(CROP, size=2), 0, room)
    window = tuple(slice(start, start + CROP) for start in corner)
    turns, mirror = int(rng.integers(4)), rng.choice([1, -1])
    inputs, labels, depth = (
        np.rot90(a[window], turns)[::mirror] for a in (example.inputs, example.labels, example.depth)
    )
    gains = np.exp(rng.normal(0, [0.25, 0.1])) * (-1 if rng.random() < 0.12 else 1)
    return inputs * gains.astype(np.float32), *targets(labels, depth.astype(np.float32), example.size)


def targets(labels: np.ndarray, depth: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """What the outputs should be, and how much each pixel of each counts.

    A cell's centre is that of its thickest part, so that a long process does not pull it out of the cell's body.
    """
    known, cells, labels = labels != UNKNOWN, labels > 0, np.maximum(labels, 0)
    grid, mass = np.indices(labels.shape), depth.ravel() ** 3
    total = np.bincount(labels.ravel(), mass) + 1e-9
    offsets = np.stack([(np.bincount(labels.ravel(), mass * axis.ravel()) / total)[labels] - axis for axis in grid])
    distance = np.hypot(*offsets)
    radius = np.sqrt(np.bincount(labels.ravel()) / np.pi)[labels]
    lowest = ndimage.minimum_filter(np.where(cells, labels, labels.max() + 1), 3)
    wanted, weight = np.zeros((2, network.OUTPUTS, *labels.shape), np.float32)
    wanted[CELL], wanted[SIZE] = cells, size
    wanted[CONTACT] = ndimage.maximum_filter(labels, 3) > lowest
    wanted[CENTRE] = cells * np.exp(-0.5 * (distance / (1 + 0.25 * radius)) ** 2)
    wanted[[DOWN, RIGHT]] = cells * offsets / np.maximum(distance, 3)
    weight[CELL], weight[SIZE] = known * (1.0 + 0.3 * cells), 0.4 * cells
    if abs(size) <= _IN_RANGE:
        weight[CONTACT], weight[CENTRE] = known * (1 + 2 * wanted[CONTACT]), 3.0 * known
        weight[[DOWN, RIGHT]] = 1.5 * cells * np.clip(DIAMETER / 2 / radius, 0.5, 1.5)
    return wanted, weight


def initial_weights(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each residual block starts close to doing nothing."""
    weights = {}
    for name, (side, inputs, outputs) in network.layers().items():
        gain = 0.2 if name.endswith("b") or name == "head" else 1.4 if name.endswith("a") else 0.8
        weights[name] = rng.normal(0, gain / np.sqrt(side**2 * inputs), (outputs, side**2 * inputs))
        weights[f"{name}_bias"] = np.zeros(outputs)
    weights["head_bias"].reshape(4, -1)[:, [CONTACT, CENTRE]] = -3
    return weights


def fit(
    start: Weights,
    draw: Callable[[], tuple[np.ndarray, ...]],
    steps: int,
    rate: float,
    *,
    half_precision: bool = False,
    progress: Progress | None = None,
) -> dict[str, np.ndarray]:
    """The weights after `steps` batches from `draw`. Muon, for the inner kernels, needs far fewer steps than Adam."""
    torch = optional("torch", "deep")
    weights = {name: torch.tensor(own, dtype=torch.float32, requires_grad=True) for name, own in start.items()}
    inner = [name for name in network.layers() if name not in ("stem", "head")]
    optimizers = [
        torch.optim.Muon([weights[name] for name in inner], rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([own for name, own in weights.items() if name not in inner], rate, betas=(0.9, 0.99)),
    ]
    for step in range(steps):
        inputs, wanted, weight = map(torch.from_numpy, draw())
        with torch.autocast("cpu", torch.bfloat16, enabled=half_precision):
            outputs = network.forward(inputs, convolution(torch, weights))
        _loss(torch.nn.functional, outputs.permute(0, 3, 1, 2).contiguous().float(), wanted, weight).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 2.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min((step + 1) / min(30, steps / 10), 1, 1.4 * (1 - step / steps))
            optimizer.step()
            optimizer.zero_grad()
        if progress:
            progress(step + 1, steps)
    return {name: own.detach().numpy() for name, own in weights.items()}


def convolution(torch: Any, weights: dict[str, Any]) -> Callable[..., Any]:
    def convolve(name: str, x: Any, rectified: bool = False, onto: Any = None) -> Any:
        x = x.relu() if rectified else x
        side, inputs, outputs = network.layers()[name]
        kernel = weights[name].view(outputs, side, side, inputs).permute(0, 3, 1, 2)
        out = torch.conv2d(x.permute(0, 3, 1, 2), kernel, weights[f"{name}_bias"], padding=side // 2)
        return out.permute(0, 2, 3, 1) if onto is None else onto + out.permute(0, 2, 3, 1)

    return convolve


def _loss(functional: Any, outputs: Any, wanted: Any, weight: Any) -> Any:
    odds, values = np.s_[:, :DOWN], np.s_[:, DOWN:]
    entropy = functional.binary_cross_entropy_with_logits(outputs[odds], wanted[odds], weight[odds], reduction="sum")
    error = functional.smooth_l1_loss(outputs[values], wanted[values], reduction="none", beta=0.5)
    return (entropy + (error * weight[values]).sum()) / weight[:, CELL].numel()
