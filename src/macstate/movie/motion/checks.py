"""What a run of `movie motility` says of its input."""

import numpy as np
import pandas as pd

from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.movie.motion.measure import Clock

# Cells share a direction from this mean resultant on, if Rayleigh's statistic has a p under 0.001.
_ALIGNED, _RAYLEIGH = 0.4, 7


def of_input(movies: pd.DataFrame, clock: Clock, min_frames: int) -> list[Check]:
    checks = [_understood(movies, clock.step)]
    if short := int((~clock.usable).sum()):
        message = (
            f"{short:,} of {len(clock.usable):,} tracks have under {min_frames} points {clock.step:g} min apart. They "
            "are flagged in cells.csv, and take no further part."
        )
        many = clock.paths.lengths[~clock.usable].sum() > len(clock.paths.track) / 4
        advice = " Fast cells are lost soonest, so speeds may be too low: try a lower --min-frames."
        checks.append(Check("Short tracks", "warn" if many else "pass", message + advice * bool(many)))
    if len(empty := movies.index[movies["cells"] == 0]):
        checks.append(Check("Movies", "warn", f"No track is long enough in {listing(empty)}."))
    if movies["dimensions"].nunique() > 1:
        message = "Some movies have depth and others have none, which makes the cells of the first seem faster."
        checks.append(Check("Depth", "warn", message))
    return checks


def of_drift(movies: pd.DataFrame, cells: pd.DataFrame, mode: str) -> list[Check]:
    """What was taken out is a warning only where it is more than the cells' own way."""
    checks, drift = [], movies["drift_um"]
    if len(moved := movies.index[drift > 0]):
        message = f"The stage of {listing(moved, 3)} drifted by up to {drift.max():.3g} µm, which is taken out."
        own = cells.dropna(subset="speed").groupby("movie", observed=False)["displacement"].median()
        doubtful = mode == "auto" and bool((drift.to_numpy() > own.to_numpy()).any())
        advice = " If the cells moved as one sheet, give --drift none."
        checks.append(Check("Drift", "warn" if doubtful else "pass", message + advice * doubtful))
    direction = movies["common_direction"]
    if mode == "auto" and len(
        aligned := movies.index[(direction > _ALIGNED) & (movies["cells"] * direction**2 > _RAYLEIGH)]
    ):
        message = (
            f"Most cells of {listing(aligned)} move the same way, which is kept as migration. If there was no gradient "
            "or flow, the stage drifted, and speed and persistence are too high: give --drift all."
        )
        checks.append(Check("Drift", "warn", message))
    return checks


def _understood(movies: pd.DataFrame, step: float) -> Check:
    def told(name: str, unit: str) -> str:
        own = movies.dropna(subset=name)
        if own.empty:
            return "positions in µm"
        ends = dict.fromkeys(f"{value:.4g}" for value in (own[name].min(), own[name].max()))
        return f"{' to '.join(ends)} {unit} (from {' and '.join(own[f'{name}_from'].unique())})"

    message = (
        f"Read as {', '.join(movies['format'].unique())}{' in 3-D' * int(movies['dimensions'].max() > 2)}: "
        f"{told('pixel_um', 'µm a pixel')}, {told('frame_minutes', 'min a frame')}. Steps are {step:.4g} min long."
    )
    return Check("Input", "pass", message)


def of_recording(labels: pd.Categorical, movies: pd.DataFrame) -> list[Check]:
    """A setting that two groups do not share cannot be told from the treatment. `movies` has a row for each track."""
    names = {"pixel_um": "pixel size", "frame_minutes": "frame interval", "minutes": "length"}
    logs = np.log(movies[list(names)].where(lambda own: own > 0)).groupby(labels, observed=True)
    apart = [words for name, words in names.items() if logs[name].min().max() - logs[name].max().min() > 0.1]
    message = f"Some groups were recorded with another {' and '.join(apart)}, which may explain their differences."
    return [Check("Recording", "warn", message)] if apart else []
