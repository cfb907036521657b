"""What a column's heading says: a time, a place in a numbered run, or a role."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from macstate.core.handmade import CLOCK_FORMAT, clock_times

LEAST_FRAMES = 4
FRAME = "frame"
_UNITS = {
    "ms": "ms|msecs?",
    "s": "s|secs?|seconds?",
    "min": "m|mins?|minutes?",
    "h": "h|hrs?|hours?",
    FRAME: "frames?|slices?|time.?points?",
}
_UNIT = "|".join(_UNITS.values())
_NUMBER = r"[-−+]?\d+(?:[.,]\d+)?(?:e[-+]\d+)?"
_TIMED = re.compile(rf"(?i)(.*?)[\s_=:]*({_NUMBER})[\s_]*({_UNIT})?")
_SINCE = r"[\W_]+(?:after|post|since)(?:[\W_]+[^\W_]+(?![^\W_])){1,3}?"
_TIME = re.compile(
    r"(?i)(?:(?:(?:elapsed|rel(?:ative)?|position|metadata)[\W_]*)?(?:time(?:.?stamp)?|t|zeit|temps|tiempo)|elapsed)"
    rf"(?:[\W_]+elapsed|{_SINCE})?(?:[\W_]*(?:in[\W_])?({_UNIT}|{CLOCK_FORMAT}))?\W*"
    rf"|(?:metadata_)?({_UNIT})(?:[\W_]*(?:id|no|number|index)|{_SINCE})?\W*"
)
CELL = re.compile(
    r"(?i)(cell|track|trace|trajectory|roi|object|particle|nucleus|label|id)[\W_]*(id|no|number|name)?"
    r"|trackobjects_label_\d+"
)
_PER_CELL = re.compile(rf"{CELL.pattern}|mean|(raw)?intden")
PLACE = re.compile(
    r"(?i)(metadata_)?(well|movie|position|pos|field|fov|site|series|plate|file|sample|experiment|rep|replicate|donor"
    r"|mouse|condition|treatment|ligand|stimulus|state|genotype|group)[\W_]*(id|no|number|name)?"
)
"""The heading of a column in each of whose levels the cells' numbers may start again."""


@dataclass(frozen=True)
class Run:
    """Columns that make one time course."""

    stem: str
    columns: list[int]
    times: np.ndarray
    unit: str | None
    """None where the headings are bare numbers."""

    @property
    def is_of_cells(self) -> bool:
        return bool(_PER_CELL.fullmatch(self.stem))


def _unit(word: str | None) -> str | None:
    return next((unit for unit, pattern in _UNITS.items() if word and re.fullmatch(pattern, word, re.I)), None)


def bare_unit(cell: str) -> str | None:
    """The unit in a row of units, such as min or (sec)."""
    return _unit(cell.strip("()[] "))


def time_unit(name: str) -> str | None:
    """The unit of a column of times: "" if it states none, and None if it is not such a column."""
    found = _TIME.fullmatch(name.strip())
    if not found or name.strip().casefold() in ("s", "m", "h", "ms"):
        return None
    word = found[1] or found[2] or ""
    return _unit(word[0] if ":" in word else word) or ""  # In h:mm and m:ss, that of the first field.


def parse(name: str) -> tuple[str, float, str | None] | None:
    """The stem, number and unit of text such as x3, t=-5min or 1:05:00."""
    if ":" in name and name.count("-") < 2 and (clock := clock_times([name])):
        return "", float(clock[0][0]), clock[1] or None
    name = re.sub(r"^X\.(?=\d)", "X-", name)  # R's spelling of a negative heading.
    if not (found := _TIMED.fullmatch(name)):
        return None
    stem, number = found[1], float(found[2].replace(",", ".").replace("−", "-"))
    return stem.rstrip(". "), number, _unit(found[3]) or time_unit(stem) or None


def runs(names: Sequence[str]) -> list[Run]:
    """Every run of like-named columns, in the order of their numbers."""
    found: dict[tuple[str, str | None], list[tuple[float, int]]] = defaultdict(list)
    for at, name in enumerate(names):
        if parsed := parse(name):
            found[parsed[0].casefold(), parsed[2]].append((parsed[1], at))
    plain = {name.casefold(): at for at, name in enumerate(names)}
    result = []
    for (stem, unit), members in found.items():
        if len(members) < LEAST_FRAMES - 1:
            continue
        if all(number <= 0 for number, _ in members):  # The dash of x-1, x-2 is no minus.
            members = [(-number, at) for number, at in members]
        members.sort()
        if stem and plain.get(stem) == members[0][1] - 1:  # MATLAB and pandas leave the first unnumbered.
            members.insert(0, (members[0][0] - 1, plain[stem]))
        elif unit and "0" in plain and all(number for number, _ in members):
            members = sorted([(0.0, plain["0"]), *members])
        if len(members) >= LEAST_FRAMES:
            result.append(Run(stem, [at for _, at in members], np.array([number for number, _ in members]), unit))
    return result


def groups(cells: Iterable[str]) -> dict[str, list[str]]:
    """The column `group` for cells that are named as LPS_1, LPS_2, TNF_1 and TNF_2 are; for others, none."""
    stems = [re.sub(r"(?i)[\W_]*(cell|roi)?[\W_]*\d+$", "", name) for name in cells]
    counts = Counter(stems)
    return {"group": stems} if len(counts) > 1 and min(counts.values()) > 1 and min(map(len, counts)) > 1 else {}
