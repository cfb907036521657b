"""What trackers and people call each column of a table of tracks, and the units that they add to the name."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from macstate.core.errors import choose
from macstate.core.handmade import CLOCK_FORMAT
from macstate.movie.tracks.export import MICRONS, MINUTES, PIXELS, plain

_AXIS = r"(position|pos|location|locationcenter|areashapecenter|cent(er|re|roid))?{0}(position|pos|coordinate)?"
_NUMBER = r"(id|ids|no|nr|n|num|number|index)"
# For each role, patterns over a heading's letters and digits, the surest first.
ROLES = {
    "movie": [r"(movie|video)(id|name)?"],
    # Beside a column of tracks, "cell" is a kind of cell, or its number in one frame.
    "cell": [
        rf"(track|trajectory|tracklet){_NUMBER}?|tid",
        r"trackobjectslabel\d*",
        r"cell",
        rf"(cell|particle){_NUMBER}?",
        r"label|id",
    ],
    "frame": [rf"frames?{_NUMBER}?", rf"timepoint{_NUMBER}?|timeindex", r"imagenumber"],
    "time": [r"minutes|seconds|hours", r"(position)?t|(elapsed|relative)?time|timestamp|elapsed|datetime"],
    "x": [_AXIS.format("x"), r"xm"],
    "y": [_AXIS.format("y"), r"ym"],
    "z": [_AXIS.format("z")],
    "area": [r"(areashape|cell)?area"],
    "eccentricity": [r"(areashape)?eccentricity|ecc"],
    "solidity": [r"(areashape)?solidity"],
    # CellProfiler's own Compactness is another quantity.
    "compactness": [r"compactness|circularity|circ|(areashape)?formfactor"],
    "major": [r"ellipsemajor|(axis)?major(axis)?(length)?"],
    "minor": [r"ellipseminor|(axis)?minor(axis)?(length)?"],
    "parent": [r"parent(track)?(id)?"],
    "drift_x": [r"driftx"],
    "drift_y": [r"drifty"],
    "border": [r"border"],
    "merged": [r"merged"],
    "unit": [r"units?"],
    "object": [r"objectnumber"],
    "parent_image": [r"trackobjectsparentimagenumber\d*"],
    "parent_object": [r"trackobjectsparentobjectnumber\d*"],
    "step_x": [r"trackobjectstrajectoryx\d*"],
    "step_y": [r"trackobjectstrajectoryy\d*"],
}
CHOOSABLE = ["movie", "cell", "frame", "time", "x", "y", "z", "area", "eccentricity", "solidity", "compactness"]
# Without a column of movies, these together name one.
_PLACE = r"(metadata)?(plate|well|site|position|field|fov|series|scene|file|filename)(id|name)?|originalimagename"
_EXPERIMENT = (
    rf"(metadata)?(condition|treatment|stimulus|group|genotype|state|donor|mouse|experiment|exp|date|replicate|rep|dish|"
    rf"sample|image|stack)(name|{_NUMBER})?"
)
# By their numbers, the columns of x and y: scikit-image's rows and columns, MATLAB's, and ilastik's.
_NUMBERED = [("centroid1", "centroid0"), ("centroid1", "centroid2"), ("objectcenter0", "objectcenter1")]
_UNITS = PIXELS | MICRONS.keys() | MINUTES.keys()


class Heading(NamedTuple):
    column: int
    unit: str


def split_unit(heading: str) -> tuple[str, str]:
    """The letters and digits of a heading, and its unit: "X (µm)" and "area_um2" have one."""
    heading = re.sub(r"n\S{0,2}[°\ufffd]", "n", plain(heading.replace("º", "°")))
    if clock := re.search(CLOCK_FORMAT, heading):  # In h:mm and m:ss, the unit is that of the first field.
        heading = heading[: clock.start()] + (" h" if clock[0][0] == "h" else " min")
    words = re.findall(r"[a-z0-9μ]+", re.sub(r"\^2", "2", heading))
    if not words or words[-1].removesuffix("2") not in _UNITS:
        return "".join(words), ""
    return "".join(words[: -2 if words[-2:-1] == ["in"] else -1] or words), words[-1].removesuffix("2")


def experiments(names: Sequence[str]) -> list[Heading]:
    """The columns that may tell movies apart."""
    return [
        Heading(at, "") for at, name in enumerate(names) if re.fullmatch(f"{_EXPERIMENT}|{_PLACE}", split_unit(name)[0])
    ]


def roles(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, list[Heading]]:
    """The columns that could play each role, the likeliest first. `chosen` names columns outright."""
    parts = [split_unit(name) for name in names]

    def matching(pattern: str) -> list[Heading]:
        return [Heading(at, unit) for at, (base, unit) in enumerate(parts) if re.fullmatch(pattern, base)]

    found = {role: [heading for own in patterns for heading in matching(own)] for role, patterns in ROLES.items()}
    found["movie"] = found["movie"][:1] or matching(_PLACE) or matching("groupnumber")
    # frame_minutes is the interval, where "Frame (min)" is a time, and x_min is the edge of a box.
    found["time"] += [own for own in found["frame"] if own.unit in MINUTES and "_" not in names[own.column]]
    for role in ("frame", "x", "y", "z", "area"):
        found[role] = [heading for heading in found[role] if heading.unit not in MINUTES]
    if not found["frame"] and not found["time"]:  # Beside either, a slice is a depth.
        found["frame"] = matching(rf"slice{_NUMBER}?")
    for x, y in _NUMBERED:
        if not found["x"] and matching(x) and matching(y) and len(matching(rf"{x[:-1]}\d")) == 2:
            found["x"], found["y"] = matching(x), matching(y)
    named = {}
    for role, wanted in chosen.items():
        several = wanted.split("+") if role == "movie" and wanted not in names else [wanted]
        columns = [list(names).index(choose(name, names, "column")) for name in several]
        named[role] = [Heading(at, parts[at][1]) for at in columns]
    taken = {heading.column for own in named.values() for heading in own}
    found = {role: [heading for heading in own if heading.column not in taken] for role, own in found.items()}
    return {role: own for role, own in (found | named).items() if own}
