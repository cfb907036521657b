"""What a fit must know of the experiment: each cell's stimulus, and its trace in µM."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from macstate.core.design import Design, one_level
from macstate.core.errors import InputError, listing
from macstate.core.result import Check
from macstate.nfkb import ligands
from macstate.nfkb.model.stimulus import DEFAULT_LIGAND, Condition, has_dose, in_model, parse
from macstate.nfkb.traces import FRAME_MINUTES, MICROMOLAR_PER_UNIT, Traces
from macstate.nfkb.traces.levels import STRONG_PEAK, strong_peak

LEAST_FRAMES, MOST_CONDITIONS = 24, 50
LEAST_RESPONSE = 0.02
"""In µM. It is about the size of the residuals in the published fits."""
_USUAL_PEAKS = (0.06, 0.45)
_DOSE_WORD = re.compile(r"(?i)(\b|_)(dose|conc)")
_DOSE_HEADING = re.compile(r"(?i)\s*((ligand|stimulus)[\W_]*)?(dose|conc|concentration)[\W_]*")
_UNIT = re.compile(r"(?i)[\W_]([pnuµμm][gm])(?:[\W_]*(?:per)?[\W_]*([muµμ]?l))?(?:\b|_)")
_CONVERT = "If the values are µM, give --um-per-unit 1; otherwise give that factor, or --gain auto."


@dataclass(frozen=True)
class Stimuli:
    conditions: list[Condition]
    of_cell: np.ndarray
    checks: list[Check]


def stimuli(design: Design, inputs: list[str], ligand: str | None, dose: str | float | None) -> Stimuli:
    """From the options, else from the file's own columns, else the paper's stimulus."""
    given, checks = _ligands(design, inputs, ligand)
    doses, dose_checks = _doses(design, dose, any(map(has_dose, given.categories)))
    of_cell, pairs = pd.factorize(pd.MultiIndex.from_arrays([given, doses]))
    if len(pairs) > MOST_CONDITIONS:
        raise InputError(f"The cells have {len(pairs):,} stimuli, and a run fits at most {MOST_CONDITIONS}.")
    merged, conditions = pd.factorize(pd.Series([parse(name, amount or None) for name, amount in pairs], dtype=object))
    if len({own.ligands for own in conditions}) > 1:
        raise InputError(
            f"The cells had different ligands, {listing(given.categories)}, and each has its own parameters. "
            f"Fit one at a time: --subset '{ligands.ligand_column(design)}={given.categories[0]}'."
        )
    return Stimuli(list(conditions), merged[of_cell], [*checks, *dose_checks])


def _ligands(design: Design, inputs: list[str], ligand: str | None) -> tuple[pd.Categorical, list[Check]]:
    cells = len(design.columns)
    if ligand is not None:
        return one_level(cells, ligand), ligands.contradiction_checks(design, inputs, parse(ligand).ligands)
    if (column := ligands.ligand_column(design)) is None:
        if found := ligands.contradiction(design, inputs, [DEFAULT_LIGAND]):
            raise InputError(
                f"Say what the cells were given, with --ligand. It is {DEFAULT_LIGAND} by default, but {found}."
            )
        return one_level(cells, DEFAULT_LIGAND), []
    labels = design.labels(column)
    unknown = [label for label in labels.categories if not in_model(label)]
    if unknown := unknown + (["(blank)"] if labels.isna().any() else []):
        raise InputError(
            f"Column {column!r} holds {listing(unknown)}, and the model knows TNF, LPS, Pam3CSK, polyIC and CpG. "
            "Choose cells with --subset, or say what all were given with --ligand."
        )
    return labels, []


def _doses(design: Design, dose: str | float | None, stated: bool) -> tuple[pd.Categorical, list[Check]]:
    """An empty dose stands for the one that comes with the ligand, whether `stated` or usual."""
    if dose is not None:
        column = next((name for name in design.columns if name.casefold() == str(dose).strip().casefold()), None)
    else:
        column = None if stated else _dose_column(design)
    if column is None:
        return one_level(len(design.columns), "" if dose is None else str(dose)), []
    labels = design.labels(column)
    if labels.isna().any():
        raise InputError(
            f"Column {column!r} gives no dose for {labels.isna().sum():,} cells. Fill it in, or use --dose."
        )
    if not design.is_numeric(column):
        return labels, []
    if unit := _UNIT.search(column):
        # Only a mass per mL can be parsed, so one per litre is refused and not taken for a thousand times as much.
        return labels.rename_categories(lambda amount: amount + "/".join(filter(None, unit.groups()))), []
    message = f"The doses in column {column!r} have no unit, and were taken as ng/mL (nM for CpG)."
    return labels, [Check("Stimulus", "warn", message)]


def _dose_column(design: Design) -> str | None:
    """One headed dose or concentration, with or without a unit. A heading that says more may be a drug's."""
    likely = list(filter(_DOSE_WORD.search, design.columns))
    if plain := [name for name in likely if _DOSE_HEADING.fullmatch(_UNIT.sub("", name))]:
        return plain[0]
    if varying := [name for name in likely if len(design.labels(name).categories) > 1]:
        raise InputError(
            f"Column {varying[0]!r} seems to hold several doses. Give --dose '{varying[0]}' to use them, or one "
            "dose for all cells, such as --dose 100ng."
        )
    return None


def gain_for(um_per_unit: float | None, gain: float | str | None) -> float | str | None:
    if um_per_unit is None:
        return gain
    if gain is not None or not 0 < um_per_unit < np.inf:
        raise InputError("Give --um-per-unit, a number above 0, or --gain, and not both.")
    return um_per_unit / MICROMOLAR_PER_UNIT


def micromolar(traces: Traces, ceiling: float, converted: bool) -> tuple[np.ndarray, np.ndarray, list[Check]]:
    """The traces above their first frame, and which can be fitted. `ceiling` is the most that a nucleus holds."""
    source, present = listing(traces.inputs, 2), np.isfinite(traces.x)
    if not (usable := traces.usable & (present.sum(axis=1) >= LEAST_FRAMES)).any():
        raise InputError(
            f"{source}: the traces are too short to fit. The longest has {present.sum(axis=1).max()} frames of "
            f"{FRAME_MINUTES:g} min after the stimulus, and a fit needs {LEAST_FRAMES}. Is --frame-minutes right?"
        )
    x = (traces.x - traces.x[np.arange(len(traces)), present.argmax(axis=1), None]) * MICROMOLAR_PER_UNIT
    peak = strong_peak(x[usable])
    if not traces.calibrated.all():
        raise InputError(
            f"{source}: strong responses rise by {peak / MICROMOLAR_PER_UNIT:.3g}, where the model expects about "
            f"{STRONG_PEAK:g} background SDs of {MICROMOLAR_PER_UNIT} µM each. These are probably other units. "
            f"{_CONVERT}"
        )
    seen = (
        f"strong responses rise by {peak:.2g} µM, and in the published cells by {STRONG_PEAK * MICROMOLAR_PER_UNIT:.2g}"
    )
    if peak > ceiling:
        raise InputError(
            f"{source}: {seen}. The model's nucleus cannot hold over {ceiling:.2g} µM, so these are probably other "
            f"units. {_CONVERT}"
        )
    if peak < LEAST_RESPONSE and not converted:
        raise InputError(f"{source}: {seen}. Either no cell responds, or these are other units. {_CONVERT}")
    if _USUAL_PEAKS[0] <= peak <= _USUAL_PEAKS[1]:
        return x, usable, []
    return x, usable, [Check("Units", "warn", f"Here {seen}. Check the units: every parameter depends on them.")]
