"""What a run of `movie track` found, in words."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.movie.batches import first_of_each
from macstate.movie.tracking.follow import Followed
from macstate.movie.tracking.signal import Signal

_SHORT_TRACKS, _SIZE_RATIO = 0.5, 1.5


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(tables: dict[str, pd.DataFrame]) -> dict[str, int]:
    movies = tables["movies"]
    failed = int((movies["status"] == "failed").sum())
    sums = {name: int(movies[name].sum()) for name in ("tracks", "whole_tracks", "divisions", "blank_frames")}
    traces = {"traces": len(tables["traces"])} if "traces" in tables else {}
    return {"movies": len(movies) - failed, "failed": failed, **sums, **traces}


def answer(followed: list[Followed], tables: dict[str, pd.DataFrame]) -> str:
    counts, objects = headline(tables), " and ".join(dict.fromkeys(own.well.objects for own in followed))
    text = (
        f"{counted(counts['tracks'], 'track')} of {objects} in {counted(counts['movies'], 'movie')}: "
        f"{counts['whole_tracks']:,} from the first frame to the last, and {counted(counts['divisions'], 'division')}."
    )
    if "traces" in counts:
        text += f" Reporter traces: {counts['traces']:,}."
    return text + (f" {counted(counts['failed'], 'other input')} failed." if counts["failed"] else "")


def decisions(followed: list[Followed]) -> dict[str, Any]:
    def own(tracks: Followed) -> dict[str, Any]:
        well, movie = tracks.well, tracks.well.movie
        roles = {"channel": well.channel, "nuclear": well.nuclear, "reporter": well.reporter}
        return {
            **movie.decisions,
            **(well.segmenter.decisions if well.segmenter else {}),
            **{role: None if at is None else movie.channels[at] for role, at in roles.items()},
            **{
                name: value
                for unit in ("pixel_um", "frame_minutes")
                if getattr(movie, unit) != movie.decisions[unit]
                for name, value in ((unit, getattr(movie, unit)), (f"{unit}_from", "sheet"))
            },
            "objects": well.objects,
            "labels": well.given and str(well.given.path or "an array"),
            "diameter": well.diameter,
            "blank_frames": tracks.blank,
        }

    return {"movies": {tracks.well.movie.name: own(tracks) for tracks in followed}}


def checks(followed: list[Followed], signals: dict[str, Signal], failed: dict[str, str]) -> list[Check]:
    found = [
        check
        for own in followed
        for check in (*own.well.movie.checks, *own.well.checks, *_doubts(own, signals.get(own.well.movie.name)))
    ]
    return first_of_each(found, failed) + [Check(name, "warn", message) for name, message in _plate_doubts(followed)]


def _doubts(own: Followed, signal: Signal | None) -> Iterator[Check]:
    movie, points = own.well.movie, own.points
    lengths = points.groupby("cell")["frame"].transform("size")
    short = (lengths < min(points["frame"].nunique() / 4, 10)).mean()
    doubts = {
        "Blank frames": own.blank and f"shows nothing in the frames {listing(own.blank)}, which are gaps",
        "Short tracks": short > _SHORT_TRACKS
        and f"has {short:.0%} of its objects in short tracks. Look at the overlay, and see --diameter and --max-step",
        "Dark frames": signal and signal.unlit and f"has no reporter in the frames {listing(signal.unlit)}: gaps",
        "Bleaching": signal
        and not signal.from_cells
        and "has too few cells with a visible cytoplasm, so light and bleaching were judged by the background alone",
        "Saturation": signal
        and (clipped := points["cell"][signal.values["saturated"]].nunique())
        and f"has a saturated reporter in {counted(clipped, 'track')}, whose peaks read too low",
    }
    return (Check(name, "warn", f"{movie.name} {doubt}.") for name, doubt in doubts.items() if doubt)


def _plate_doubts(followed: list[Followed]) -> Iterator[tuple[str, str]]:
    movies = [own.well.movie for own in followed]
    if unknown := [movie.name for movie in movies if not movie.pixel_um]:
        yield "Units", f"No pixel size is known for {listing(unknown, 3)}, so lengths are in pixels. Give --pixel-um."
    if unknown := [movie.name for movie in movies if not movie.frame_minutes and movie.n_frames > 1]:
        yield "Units", f"No clock is known for {listing(unknown, 3)}, so times are in frames. Give --frame-minutes."
    sizes = [own.well.diameter for own in followed if own.well.diameter]
    if sizes and len({movie.pixel_um for movie in movies}) == 1 and max(sizes) > _SIZE_RATIO * min(sizes):
        yield (
            "Sizes",
            f"The movies' diameters run from {min(sizes):.0f} to {max(sizes):.0f} px. --diameter sets one for all.",
        )
