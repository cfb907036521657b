"""One well's reporter, corrected for background, light and bleaching."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from macstate.core.errors import InputError
from macstate.movie.batches import Measured
from macstate.movie.images import Movie
from macstate.movie.reporter.gain import fit_gain
from macstate.movie.tracking.follow import Followed, stacked

_LEAST_LIT = 0.25
_FLAT_BLUR = 4


@dataclass(frozen=True)
class Signal:
    values: pd.DataFrame
    """For each of the well's points: `reporter` and `reporter_cytoplasm` in counts, `nuclear_area`, `saturated`."""
    error: np.ndarray
    """The SD that pixel noise gives each of the `reporter` values."""
    stain: np.ndarray
    noise: float
    """The SD of a background pixel."""
    light_range: float
    """By what share the light falls from the best-lit cell to the worst."""
    bleached: float
    """The share of fluorescence lost by the last frame."""
    from_cells: bool
    unlit: list[int]
    """Frames that have objects and no reporter."""


@dataclass(frozen=True)
class Corrections:
    dark: float | None
    light: np.ndarray | None
    """From a flat field."""
    bleaching: bool

    def decisions(self) -> dict[str, Any]:
        source = (
            "flat field" if self.light is not None else "movie" if self.dark is None else "background and dark level"
        )
        return {"light_from": source, "dark": self.dark, "bleaching": self.bleaching}


def flat_light(flat: Movie, reporter: Any, dark: float | None) -> np.ndarray:
    """The light at each pixel as a multiple of its mean, from images of an even fluorescent layer."""
    channel = flat.channel(reporter) if len(flat.channels) > 1 else 0
    mean = sum(plane.astype(np.float32) for (plane,) in flat.frames([channel])) / flat.n_frames
    light = ndimage.gaussian_filter(mean - (dark or 0), _FLAT_BLUR)
    if not np.median(light) > 0:
        raise InputError(f"The flat field {flat.name} has gaps, or is no brighter than the dark level.")
    return np.maximum(light / light.mean(), 0.05)


def correct(followed: Followed, frames: list[Measured], corrections: Corrections) -> Signal:
    dark, light = corrections.dark, corrections.light
    movie, points = followed.well.movie, followed.points
    if not (read := [at for at, frame in enumerate(frames) if "reporter" in frame]):
        raise InputError(f"The reporter channel of {movie.name} is blank, or has no background between its nuclei.")
    cells = points[["cell", "frame", "x", "y"]].join(stacked(frames, "reporter"))
    if cells["nucleus"].isna().all():
        raise InputError(f"No nucleus of {movie.name} lies in any of its {followed.well.objects}. Check --nuclear.")
    lit = _lit(cells, pd.Series({at: frames[at]["trend"][0] for at in read}))
    cells.loc[~cells["frame"].isin(lit), ["nucleus", "cytoplasm", "total"]] = np.nan
    cells["time"] = cells["frame"] / max(len(frames) - 1, 1)
    trends = np.full((len(frames), len(frames[read[0]]["trend"])), np.nan)
    trends[lit] = [frames[at]["trend"] for at in lit]
    noise = float(np.median([frames[at]["noise"] for at in lit[:5]]))
    if dark is not None and dark > np.nanmedian(trends[:, 0]) + noise:
        raise InputError(f"--dark {dark:g} is above the background of {movie.name}: {np.nanmedian(trends[:, 0]):.4g}.")
    if light is not None:
        light = ndimage.map_coordinates(light, cells[["y", "x"]].to_numpy().T, order=1, mode="nearest")
    gain = fit_gain(cells, trends, noise, movie.shape, dark=dark, light=light, bleaching=corrections.bleaching)
    share = gain.light * np.exp(gain.fading * cells["time"])
    values = {
        "reporter": (cells["nucleus"] / share).astype(np.float32),
        "reporter_cytoplasm": (cells["cytoplasm"] / share).astype(np.float32),
        "nuclear_area": cells["nuclear_area"].astype(np.float32),
        "saturated": cells["saturated"].eq(True),
    }
    return Signal(
        values=pd.DataFrame(values),
        error=(noise / np.sqrt(cells["pixels"]) / share).to_numpy(np.float32),
        stain=(cells["stain"] / gain.light).to_numpy(np.float32),
        noise=noise,
        light_range=1 - gain.light.min() / gain.light.max(),
        bleached=-np.expm1(gain.fading),
        from_cells=gain.from_cells,
        unlit=np.setdiff1d(cells["frame"], lit).tolist(),
    )


def _lit(cells: pd.DataFrame, levels: pd.Series) -> list[int]:
    """A closed shutter leaves noise, in which the cells all but vanish and the background drops too."""
    total = cells.groupby("frame")["total"].median().reindex(levels.index)
    usual, level = (own.rolling(9, center=True, min_periods=1).median() for own in (total, levels))
    dropped = level - levels > 5 * levels.diff().fillna(0).abs().median()
    return levels.index[~(dropped & (total < _LEAST_LIT * usual))].tolist()
