"""The network: a small residual U-Net, written once for NumPy, which runs it, and for PyTorch, which trains it."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np
from scipy import ndimage

from macstate.core.chunks import map_chunks
from macstate.movie.segmentation import winograd
from macstate.movie.segmentation.filters import background

DIAMETER = 24.0
"""The typical cell's diameter in the pixels that the network sees."""
INPUTS, WIDTHS = 2, (32, 48, 64, 96)
STRIDE = 2 ** len(WIDTHS)
# The outputs: the log-odds of a cell, of a contact between cells and of a cell's centre, the direction
# to that centre, and log2 of the field's typical diameter over DIAMETER.
CELL, CONTACT, CENTRE, DOWN, RIGHT, SIZE = range(OUTPUTS := 6)
Weights = Mapping[str, np.ndarray]

_TILE, _MARGIN = 560, 48


def layers() -> dict[str, tuple[int, int, int]]:
    """Each convolution's kernel side, input channels and output channels."""
    shapes = {"stem": (3, 4 * INPUTS, WIDTHS[0]), "head": (1, WIDTHS[0], 4 * OUTPUTS)}
    for level, (fine, coarse) in enumerate(pairwise(WIDTHS)):
        shapes |= {f"down{level}": (1, 4 * fine, coarse), f"up{level}": (1, coarse, 4 * fine)}
        shapes |= {f"{part}{level}{step}": (3, fine, fine) for part in ("encode", "decode") for step in "ab"}
    return shapes | {f"middle{step}": (3, WIDTHS[-1], WIDTHS[-1]) for step in "ab"}


def forward(images: Any, convolve: Callable[..., Any]) -> Any:
    """From (image, row, column, INPUTS) to (image, row, column, OUTPUTS).

    `convolve(name, x, rectified=False, onto=None)` may add to `onto` in place.
    """

    def block(name: str, x: Any) -> Any:
        return convolve(f"{name}b", convolve(f"{name}a", x, rectified=True), rectified=True, onto=x)

    x, skips = convolve("stem", _folded(images)), []
    for level in range(len(WIDTHS) - 1):
        skips.append(block(f"encode{level}", x))
        x = convolve(f"down{level}", _folded(skips[-1]))
    x = block("middle", x)
    for level in reversed(range(len(skips))):
        x = block(f"decode{level}", skips.pop() + _unfolded(convolve(f"up{level}", x)))
    return _unfolded(convolve("head", x))


def _folded(x: Any) -> Any:
    """Each 2 × 2 square becomes one pixel with four times the channels."""
    n, rows, columns, depth = x.shape
    return x.reshape(n, rows // 2, 2, columns // 2, 2 * depth).swapaxes(2, 3).reshape(n, rows // 2, columns // 2, -1)


def _unfolded(x: Any) -> Any:
    n, rows, columns, depth = x.shape
    return x.reshape(n, rows, columns, 2, depth // 2).swapaxes(2, 3).reshape(n, 2 * rows, 2 * columns, -1)


def features(image: np.ndarray) -> np.ndarray:
    """The network's inputs: relief in units of the cells' own contrast, and fine texture in units of its surroundings.

    Neither depends on brightness, on offset or on how many cells the field holds.
    """
    relief = image - background(image, 4 * DIAMETER)
    if not (span := np.abs(relief).max()) > 1e-5 * np.abs(image).max():
        return np.zeros((*image.shape, INPUTS), np.float32)
    relief /= span
    detail = relief - ndimage.uniform_filter(relief, 5)
    energy = np.maximum(ndimage.uniform_filter(detail * detail, 9), 0)
    sample = np.sqrt(energy[::3, ::3])
    quiet, loud = np.percentile(sample, [15, 99.8])
    busy = sample[sample > max(2.5 * quiet, 0.1 * loud)]
    contrast = np.median(busy) if len(busy) else 2.5 * quiet
    texture = detail / np.sqrt(energy + 2 * quiet**2 + (0.04 * contrast) ** 2)
    return np.stack([np.arcsinh(relief / contrast) / 1.5, texture], axis=-1, dtype=np.float32)


def predict(inputs: np.ndarray, weights: Weights) -> np.ndarray:
    """The outputs as (OUTPUTS, row, column). Large images go through in overlapping tiles."""
    outputs = np.empty((OUTPUTS, *inputs.shape[:2]), np.float32)

    def fill(spans: tuple[tuple[slice, slice], ...]) -> None:
        (rows, own_rows), (columns, own_columns) = spans
        tile = inputs[rows, columns]
        tile = np.pad(tile, [(0, -tile.shape[0] % STRIDE), (0, -tile.shape[1] % STRIDE), (0, 0)])
        found = forward(tile[None], partial(_convolve, weights))[0]
        outputs[:, rows, columns][:, own_rows, own_columns] = found[own_rows, own_columns].transpose(2, 0, 1)

    list(map_chunks(fill, list(product(*map(_spans, inputs.shape[:2])))))
    return outputs


def _spans(side: int) -> list[tuple[slice, slice]]:
    """Each tile's reach, and the part of it that is kept."""
    step = STRIDE * -(-side // (STRIDE * max(round(side / _TILE), 1)))
    return [
        (
            slice(start - (lead := min(start, _MARGIN)), start + step + _MARGIN),
            slice(lead, lead + min(step, side - start)),
        )
        for start in range(0, side, step)
    ]


def _convolve(
    weights: Weights, name: str, x: np.ndarray, rectified: bool = False, onto: np.ndarray | None = None
) -> np.ndarray:
    kernel, bias, depth = weights[name], weights[f"{name}_bias"], x.shape[-1]
    if kernel.shape[1] > depth:
        floor, onto = 0 if rectified else -np.inf, None if onto is None else onto[0]
        return winograd.convolve(x[0], kernel.reshape(-1, 3, 3, depth), bias, floor, onto)[None]
    out = x.reshape(-1, depth) @ kernel.T
    out += bias
    return out.reshape(*x.shape[:-1], -1)
