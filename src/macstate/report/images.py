"""Microscope images with outlines drawn on them."""

import base64
import io
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageColor

from macstate.core.result import Figure
from macstate.report.plotting import (
    Spec,
    plot,
)

MOST_SIDE = 1200
# Bright enough to show on any grey.
_LINES = ["#FFD92F", "#33E0FF", "#FF6EC7", "#7CFC5A", "#FF9A3C", "#B99CFF"]


def outlines(name: str, views: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Each view is an image and its labels. A label keeps its colour from view to view."""
    return Figure(name, {view: outlined(image, labels) for view, (image, labels) in views.items()})


def outlined(image: np.ndarray, labels: np.ndarray, traces: list[Spec] | None = None) -> Spec:
    """One view. Any `traces` are drawn on top, in the image's own pixels."""
    rows, columns = image.shape
    picture = {
        "source": _jpeg(_drawn(image, labels)), "xref": "x", "yref": "y", "x": -0.5, "y": -0.5,
        "sizex": columns, "sizey": rows, "sizing": "stretch", "layer": "below",
    }  # fmt: skip
    axis = {"visible": False, "constrain": "domain"}
    return plot(
        traces or [{"type": "scatter", "x": [], "y": []}],
        int(np.clip(930 * rows / columns, 200, 800)),
        images=[picture],
        xaxis=axis | {"range": [-0.5, columns - 0.5]},
        yaxis=axis | {"range": [rows - 0.5, -0.5], "scaleanchor": "x"},
        margin={"l": 0, "r": 0, "t": 8, "b": 0},
        showlegend=False,
    )


def _drawn(image: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Small images are enlarged first, so that the lines are thin and hide little."""
    zoom = min(MOST_SIDE / max(image.shape), 4)
    size = (max(round(image.shape[1] * zoom), 1), max(round(image.shape[0] * zoom), 1))
    grey = np.asarray(Image.fromarray(np.nan_to_num(image.astype(np.float32))).resize(size, Image.Resampling.BILINEAR))
    labels = np.asarray(Image.fromarray(labels.astype(np.int32)).resize(size, Image.Resampling.NEAREST))
    low, high = np.percentile(grey[::3, ::3], [0.3, 99.8])
    level = np.clip((grey - low) / ((high - low) or 1), 0, 1)
    # A bright field is dimmed to mid grey, so that the lines show on it.
    gamma = np.log(0.45) / np.log(np.clip(np.median(level[::3, ::3]), 0.37, 0.85))
    shades = (235 * level**gamma).astype(np.uint8)
    around = np.pad(labels, 1, "edge")
    sides = (around[2:, 1:-1], around[:-2, 1:-1], around[1:-1, 2:], around[1:-1, :-2])
    edge = (labels > 0) & np.any([side != labels for side in sides], axis=0)
    picture = np.repeat(shades[..., None], 3, axis=2)
    picture[edge] = np.array(list(map(ImageColor.getrgb, _LINES)))[labels[edge] % len(_LINES)]
    return picture


def _jpeg(picture: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "jpeg", quality=85, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
