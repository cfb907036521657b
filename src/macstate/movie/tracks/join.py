"""Several exports as one set of tracks, sorted by movie, cell and frame."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.movie.images.folder import natural
from macstate.movie.motion.outlines import POINTS, resample
from macstate.movie.tracks.export import SHAPES, Export, refuse_past_limit

_POINT_COLUMNS = ["frame", "x", "y", "z", "minutes", "um", "area", "area_um2", *SHAPES, "drift_x", "drift_y"]


@dataclass(frozen=True)
class Sorted:
    """Still in the trackers' own units."""

    movies: pd.DataFrame
    cells: pd.DataFrame
    columns: pd.DataFrame
    """For each track, the user's columns that do not change along it."""
    points: pd.DataFrame
    track: np.ndarray
    outlines: np.ndarray
    outlined: np.ndarray

    @property
    def movie(self) -> np.ndarray:
        return self.movies.index.get_indexer(self.cells["movie"])

    @property
    def position(self) -> np.ndarray:
        """Points x 3."""
        return np.nan_to_num(self.points[["x", "y", "z"]].to_numpy(float))

    def take(self, keep: np.ndarray) -> "Sorted":
        if keep.all():
            return self
        number, rows, drawn = keep.cumsum() - 1, keep[self.track], keep[self.outlined]
        cells = self.cells[keep].reset_index(drop=True)
        cells["movie"] = cells["movie"].cat.remove_unused_categories()
        return Sorted(
            self.movies.loc[cells["movie"].cat.categories],
            cells,
            self.columns[keep],
            self.points[rows].reset_index(drop=True),
            number[self.track[rows]],
            self.outlines[drawn],
            number[self.outlined[drawn]],
        )


def join(exports: Mapping[str, Export]) -> Sorted:
    refuse_past_limit(sum(len(export.points) for export in exports.values()), "The input")
    names = _names(list(exports))
    parts = [_sorted(source, export, name) for (source, export), name in zip(exports.items(), names, strict=True)]
    if pd.concat(part.movies for part in parts).index.has_duplicates:
        parts = list(map(_prefixed, parts, names))
    movies = pd.concat(part.movies for part in parts)
    cells, columns, points = (
        pd.concat([getattr(part, name) for part in parts], ignore_index=True) for name in ("cells", "columns", "points")
    )
    offsets = np.cumsum([0, *(len(part.cells) for part in parts[:-1])])
    track, outlined = (
        np.concatenate([getattr(part, name) + offset for part, offset in zip(parts, offsets, strict=True)])
        for name in ("track", "outlined")
    )
    columns = columns.fillna("").assign(movie=cells["movie"]).set_axis(pd.Index(cells["movie"].to_numpy()))
    cells["movie"] = pd.Categorical(cells["movie"], movies.index)
    outlines = np.concatenate([part.outlines for part in parts])
    whole = Sorted(movies, cells, columns, points.reindex(columns=_POINT_COLUMNS), track, outlines, outlined)
    marks = points[["x", "y"]].groupby(whole.movie[track]).agg(["size", "mean", "std"]).round(6).dropna()
    if len(copies := marks.index[marks.duplicated(keep=False)]):  # They would count as replicates.
        raise InputError(f"These movies have the same tracks: {listing(movies.index[copies])}. Give each movie once.")
    return whole


def _names(sources: list[str]) -> list[str]:
    """The shortest ends of the paths, without suffixes, that tell them apart."""
    paths = [Path(source).absolute() for source in sources]
    words = [[*path.parts[1:-1], re.sub(r"(?i)(\.(csv|tsv|txt|xml|xls.?|ods|gz))+$", "", path.name)] for path in paths]
    if len({own[-1] for own in words}) == 1 < len(words):  # Files of one name are known by their folders.
        words = [own[:-1] for own in words]
    for depth in range(1, max(map(len, words)) + 1):
        if len(set(names := ["/".join(own[-depth:]) for own in words])) == len(names):
            return names
    return sources


def _ranked(labels: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes and their names, with 2 before 10, whatever the order of the rows."""
    codes, found = pd.factorize(labels)
    names = list(map(str, found))
    order = sorted(range(len(names)), key=lambda at: (natural(names[at]), names[at]))
    return np.argsort(order)[codes], pd.Index(names)[order]


def _sorted(source: str, export: Export, name: str) -> Sorted:
    if (points := export.points).empty:
        raise InputError(f"{source} has no point with a track, a frame and a position.")
    movie, names = _ranked(points["movie"]) if "movie" in points else (np.zeros(len(points), int), pd.Index([name]))
    cell, ids = _ranked(points["cell"])
    key, frame = movie * len(ids) + cell, points["frame"].to_numpy(float)
    in_order = (np.diff(key) > 0) | ((np.diff(key) == 0) & (np.diff(frame) > 0))
    order = np.arange(len(key)) if in_order.all() else np.lexsort((frame, key))
    same = np.diff(key[order]) == 0
    if (twice := same & (np.diff(frame[order]) == 0)).any():
        row = order[twice.argmax()]
        raise InputError(
            f"{source}: cell {ids[cell[row]]!r} of {names[movie[row]]!r} is in frame {frame[row]:g} twice. If the "
            "table holds several movies, name the columns that tell them apart: --columns movie=WELL+SITE."
        )
    first = order[np.r_[True, ~same]]
    parent = points["parent"].iloc[first].astype("string").fillna("").to_numpy() if "parent" in points else ""
    cells = pd.DataFrame({"movie": names[movie[first]], "cell": ids[cell[first]], "parent": parent})
    track = np.r_[0, np.cumsum(~same)]
    theirs = _steady(points[[]] if export.columns is None else export.columns.iloc[points.index[order]], track)
    if "file" not in theirs:  # First, so that a sheet is matched by it before any column of small numbers.
        theirs.insert(0, "file", Path(source).name)
    return Sorted(
        pd.DataFrame({"source": source, "format": export.kind, "in_pixels": export.in_pixels}, names),
        cells.assign(first_frame=frame[first]),
        theirs,
        points[points.columns.intersection(_POINT_COLUMNS)].iloc[order],
        track,
        *_outlines(export, cells),
    )


def _steady(columns: pd.DataFrame, track: np.ndarray) -> pd.DataFrame:
    """A row for each track, of the columns that do not change along one but for blanks and letter case."""
    starts, steady = np.flatnonzero(np.diff(track, prepend=-1)), {}
    for name, own in columns.items():
        spellings, codes = own.cat.categories, own.cat.codes.to_numpy()
        meaning, last = np.r_[pd.factorize(spellings.str.casefold())[0], -1], np.maximum.reduceat(codes, starts)
        if ((meaning[codes] == meaning[last][track]) | (codes < 0)).all():
            steady[name] = np.append(spellings, "")[last]
    return pd.DataFrame(steady, range(len(starts)))


def _outlines(export: Export, cells: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    if export.outlines is None or export.outlined is None:
        return np.zeros((0, POINTS, 2)), np.zeros(0, int)
    keys = pd.MultiIndex.from_frame(cells[list(export.outlined)])
    track = keys.get_indexer(pd.MultiIndex.from_frame(export.outlined.astype(str)))
    outlines = export.outlines[known := (track >= 0) & np.isfinite(export.outlines).all(axis=(1, 2))]
    if outlines.shape[1] != POINTS:
        outlines = np.reshape(list(map(resample, outlines)), (-1, POINTS, 2))
    return outlines, track[known]


def _prefixed(part: Sorted, name: str) -> Sorted:
    """Two plates both have a well A01."""
    named = {movie: movie if movie == name else f"{name}/{movie}" for movie in part.movies.index}
    return replace(
        part, movies=part.movies.rename(named), cells=part.cells.assign(movie=part.cells["movie"].map(named))
    )
