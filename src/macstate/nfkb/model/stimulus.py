"""Ligands, doses and pulses, from what users type to the events that the solvers take."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from macstate.core.errors import InputError, choose
from macstate.nfkb import ligands
from macstate.nfkb.model.network import rows

DEFAULT_LIGAND = "Pam3CSK"
_NUMBER = r"\d*[.,]?\d+(?:e[-+]?\d+)?"
_DOSE = re.compile(rf"({_NUMBER})\s*(?:([pnum])(m)|([pnum])g(?:\s*/\s*ml)?)?")
_WINDOW = re.compile(rf"({_NUMBER})\s*(?:[-–]\s*({_NUMBER})?)?\s*(?:min)?")
_NANO = {"p": 1e-3, "n": 1.0, "u": 1e3, "m": 1e6}
MOST_MICROMOLAR = 1000.0


class Event(NamedTuple):
    """At `time`, the medium's level of `species` becomes `level`."""

    time: float
    species: str
    level: float


@dataclass(frozen=True)
class Stimulus:
    ligand: str
    micromolar: float
    start: float = 0.0
    end: float | None = None
    """When it is washed out."""

    def __str__(self) -> str:
        """As `parse` reads it."""
        row = _ligands()[self.ligand]
        dose = f"{self.ligand}={self.micromolar * float(row['units_per_uM']):.10g}{row['unit']}"
        if self.end is not None:
            return f"{dose}@{self.start:g}-{self.end:g}"
        return f"{dose}@{self.start:g}" if self.start else dose


@dataclass(frozen=True)
class Condition:
    """All that one cell is given."""

    stimuli: tuple[Stimulus, ...]

    def __str__(self) -> str:
        return "+".join(map(str, self.stimuli))

    @property
    def ligands(self) -> tuple[str, ...]:
        return tuple(sorted({one.ligand for one in self.stimuli}))

    @property
    def events(self) -> tuple[Event, ...]:
        levels = {(one.end, one.ligand): 0.0 for one in self.stimuli if one.end is not None}
        levels |= {(one.start, one.ligand): one.micromolar for one in self.stimuli}
        return tuple(sorted(Event(time, ligand, level) for (time, ligand), level in levels.items()))


@cache
def _ligands() -> dict[str, dict[str, str]]:
    return {row["ligand"]: row for row in rows("ligands")}


def _ligand_and_dose(text: str) -> tuple[str, str | None]:
    """The model's name for a ligand however it is spelt, and the dose that comes with it: TNF-α=1, or 10 ng/mL LPS."""
    name, dosed, dose = text.partition("=")
    name, own = ligands.split(name) or (name, "")
    return choose(name, _ligands(), "ligand"), dose if dosed else own or None


def in_model(text: str) -> bool:
    return all(name in _ligands() for name in ligands.names(text))


def has_dose(text: str) -> bool:
    return any(_ligand_and_dose(part.partition("@")[0])[1] is not None for part in ligands.together(text))


def micromolar(ligand: str, dose: str | float | None) -> float:
    """A dose on the model's scale. A bare number is in the ligand's usual unit, and a mass is per mL."""
    row = _ligands()[ligand]
    text = unicodedata.normalize("NFKC", str(row["usual_dose"] if dose is None else dose)).casefold().replace("μ", "u")
    found = _DOSE.fullmatch(text.strip())
    if not found or (found[4] and row["unit"] == "nM"):
        raise InputError(f"{dose!r} is no dose of {ligand}. Write it like this: {row['usual_dose']}{row['unit']}.")
    amount = number(found[1], "The dose") * _NANO[found[2] or found[4] or "n"]
    level = amount / (1000 if found[3] else float(row["units_per_uM"]))
    if level > MOST_MICROMOLAR:
        raise InputError(f"{dose} of {ligand} is over {MOST_MICROMOLAR:g} µM, the most that is simulated.")
    return level


def number(value: str | float, what: str) -> float:
    """A number from 0 up, with a decimal point or comma. 1,000 could be either of two numbers, and is refused."""
    text = str(value).strip().casefold()
    if not re.fullmatch(_NUMBER, text) or re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{what} must be a number from 0 up, such as 0.5, 1000 or 2e-6; not {value!r}.")
    return float(text.replace(",", "."))


def parse(text: str, dose: str | float | None = None) -> Condition:
    """`LIGAND[=DOSE][@START[-END]]`, or several joined by +. `dose` is for a single ligand that has none."""
    stimuli = []
    for part in ligands.together(text):
        what, timed, when = part.partition("@")
        (ligand, own), start, end = _ligand_and_dose(what), 0.0, None
        if timed:
            if not (window := _WINDOW.fullmatch(when.strip())):
                raise InputError(f"In {part!r}, write minutes after the @: @60 to add it then, or @0-15 for a pulse.")
            start, end = number(window[1], "A time"), number(window[2], "A time") if window[2] else None
            if end is not None and end <= start:
                raise InputError(f"The pulse {part!r} must end after it starts.")
        stimuli.append(Stimulus(ligand, micromolar(ligand, dose if own is None else own), start, end))
    if dose is not None and (has_dose(text) or len({one.ligand for one in stimuli}) > 1):
        raise InputError(f"--dose goes with one ligand that has no dose yet; not {text!r}. Write TNF=1ng+LPS=10ng.")
    for first, second in pairwise(sorted(stimuli, key=lambda one: (one.ligand, one.start))):
        if first.ligand == second.ligand and (second.start == first.start or second.start < (first.end or 0)):
            raise InputError(f"{first} overlaps {second}. A ligand has one level at a time.")
    return Condition(tuple(stimuli))
