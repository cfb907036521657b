"""TrackMate's XML: the saved session, and the plain list of "Export tracks to XML"."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from defusedxml import DefusedXmlException, ElementTree

from macstate.core.errors import InputError, WrongKind, reading
from macstate.movie.motion.outlines import resample
from macstate.movie.tracks import export
from macstate.movie.tracks.export import Export

_SPOT = {
    "id": "ID",
    "frame": "FRAME",
    "time": "POSITION_T",
    "x": "POSITION_X",
    "y": "POSITION_Y",
    "z": "POSITION_Z",
    "area": "AREA",
    "solidity": "SOLIDITY",
    "compactness": "CIRCULARITY",
    "major": "ELLIPSE_MAJOR",
    "minor": "ELLIPSE_MINOR",
}
_MOST_OUTLINES = 20_000


class _Contents:
    """What is kept of the elements as they stream past."""

    def __init__(self, path: Path) -> None:
        self.spots: list[list[float]] = []
        self.contours: dict[int, str] = {}
        self.edges: list[tuple[int, int]] = []
        self.ends: dict[str, list[tuple[str, int]]] = defaultdict(list)
        """For tracks and particles: the id of each, and how many edges or spots had passed when it ended."""
        self.declared: list[int] = []
        """How many spots each particle says that it has, or -1."""
        self.shown: set[str] = set()
        self.attributes: dict[str, dict[str, str]] = {}
        stride = 1
        for _, element in ElementTree.iterparse(path):
            tag, get = element.tag, element.attrib.get
            if tag == "Spot":
                if len(self.spots) % stride == 0 and get("ROI_N_POINTS") and element.text:
                    self.contours[len(self.spots)] = element.text
                    if len(self.contours) > _MOST_OUTLINES:
                        stride *= 2
                        self.contours = {at: text for at, text in self.contours.items() if at % stride == 0}
                self.spots.append([float(get(name, "nan")) for name in _SPOT.values()])
            elif tag == "Edge":
                self.edges.append((int(get("SPOT_SOURCE_ID")), int(get("SPOT_TARGET_ID"))))
            elif tag == "detection":
                self.spots.append([float(get(name)) for name in "txyz"])
            elif tag in ("Track", "particle"):
                self.ends[tag].append((get("TRACK_ID"), len(self.edges if tag == "Track" else self.spots)))
                self.declared.append(int(get("nSpots", -1)))
            elif tag == "TrackID":
                self.shown.add(get("TRACK_ID"))
            else:
                self.attributes[tag] = dict(element.attrib)
            element.clear()
            export.refuse_past_limit(len(self.spots), path)


def read_trackmate(path: Path) -> Export:
    with reading(path, ElementTree.ParseError, ValueError, TypeError, LookupError):
        try:
            contents = _Contents(path)
        except DefusedXmlException as error:
            raise InputError(f"{path} declares XML entities, which TrackMate never does. It is not read.") from error
        if not contents.attributes.keys() & {"TrackMate", "Tracks"}:
            raise WrongKind(f"{path} is XML, but not TrackMate's.")
        if (np.abs(contents.spots) > export.LARGEST).any():
            raise ValueError("a spot has an infinite value")
        if not contents.ends:
            raise InputError(f"{path} holds no tracks. Run TrackMate's tracker, and save again.")
        return _session(contents, path) if "TrackMate" in contents.attributes else _particles(contents, path)


def _particles(contents: _Contents, path: Path) -> Export:
    units = contents.attributes["Tracks"]
    points = pd.DataFrame(contents.spots, columns=["frame", "x", "y", "z"])
    lengths = np.diff([0, *(end for _, end in contents.ends["particle"])])
    interval, um = float(units.get("frameInterval", "nan")), export.microns(units.get("spaceUnits", ""), path)
    points["minutes"] = (
        points["frame"] * interval * export.minutes(units.get("timeUnits", ""), counts_frames=interval == 1)
    )
    points = points.assign(cell=np.repeat(np.arange(len(lengths)) + 1, lengths), um=um)
    result = Export("TrackMate XML", points, in_pixels=bool(np.isnan(um)))
    # Of a track that splits, TrackMate counts every spot and writes one for each frame, from either branch.
    frames = points.groupby("cell")["frame"].transform("nunique")
    reason = "their tracks branch, which this export cannot hold. The session that TrackMate saves can"
    result.keep((np.repeat(contents.declared, lengths) <= frames).to_numpy(), path, reason)
    return result


def _session(contents: _Contents, path: Path) -> Export:
    spots = pd.DataFrame(contents.spots, columns=list(_SPOT))
    model, image = contents.attributes["Model"], contents.attributes.get("ImageData", {})
    names, ends = zip(*contents.ends["Track"], strict=True)
    shown = np.isin(names, list(contents.shown)) | ("FilteredTracks" not in contents.attributes)
    edges = np.reshape(contents.edges, (-1, 2))[np.repeat(shown, np.diff([0, *ends]))]
    source, target = (pd.Index(spots["id"]).get_indexer(own) for own in edges.T)
    if (source < 0).any() or (target < 0).any():
        raise ValueError("a track names a spot that the file lacks")
    cell, mother = export.unbranched(source, target, spots["frame"].to_numpy())

    # Back in pixels, a wrong or meaningless calibration can be replaced.
    unit, pixel = export.plain(model.get("spatialunits", "")), float(image.get("pixelwidth", 0))
    um = np.nan if pixel and unit not in export.MICRONS else export.microns(unit, path)
    scale = pixel or 1
    points = spots[["frame", "solidity", "compactness"]].assign(
        cell=cell,
        parent=pd.Series(mother, dtype="Int64").replace(0, pd.NA),
        **{axis: spots[axis] / scale for axis in "xyz"},
        area=spots["area"] / scale**2,
        um=um * scale,
        minutes=spots["time"]
        * export.minutes(model.get("timeunits", ""), counts_frames=spots["time"].equals(spots["frame"])),
        eccentricity=export.eccentricity(spots["major"], spots["minor"]),
    )
    result = Export("TrackMate XML", points, in_pixels=bool(pixel or np.isnan(um)))
    tracked = np.isin(np.arange(len(spots)), [source, target])
    if rows := [row for row in contents.contours if tracked[row]]:
        contours = (np.array(contents.contours[row].split(), float).reshape(-1, 2) for row in rows)
        result.outlines = np.array([resample(contour) for contour in contours]) / scale
        result.outlined = points.loc[rows, ["cell"]]
    result.keep(tracked, path, "they are in no track that passed TrackMate's filters", usual=True)
    return result
