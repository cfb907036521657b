"""What `features`, `qc` and `genes` share: which cells form a condition and an experiment, and how they are drawn."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import InputError, listing
from macstate.core.result import Check, Status
from macstate.nfkb.traces import Traces

SINGH = "Singh et al., Cell Systems 15:563 (2024)."
MOST_DRAWN = 48
ORIGINS = ("file", "sheet")
_CONDITION = re.compile(r"(?i)condition|group|genotype|state|polari[sz]ation|treatment|ligand|stimulus|dose")


def headings(*names: str) -> list[re.Pattern[str]]:
    """Each name as people head a column with it: Donor, donor_id, Metadata_Donor."""
    return [re.compile(rf"(?i)(metadata_)?({name})[\W_]*(id|no|num|number|name)?\W*") for name in names]


# The likeliest to be independent first: a donor's wells are not.
*REPLICATE, WELL = headings(r"(bio(logical)?[\W_]*)?rep(licate)?", "donor|mouse|animal|exp(t|eriment)?", "well")


def column_like(columns: pd.DataFrame, *patterns: str | re.Pattern[str]) -> str | None:
    return next((name for pattern in patterns for name in columns if re.fullmatch(pattern, name)), None)


def design_of(traces: Traces, **roles: str | None) -> Design:
    """A column named as replicate, donor or well is the replicate, unless the caller names one."""
    design = traces.design(**roles)
    if design.group and not len(design.labels(design.group).categories):
        raise InputError(f"Column {design.group!r} is empty.")
    checks = []
    if not design.replicate and not design.pair:
        free = design.columns.drop(columns=[name for name in (design.group, design.within) if name])
        free = free.dropna(axis=1, how="all")
        named = list(filter(None, (column_like(free, pattern) for pattern in (*REPLICATE, WELL))))
        varied = [name for name in named if _levels(design, name) > 1]
        design = replace(design, replicate=next(iter(varied or named), None))
    for name in filter(None, (design.group, design.within, design.replicate, design.pair)):
        if unlabelled := int((design.labels(name).codes < 0).sum()):
            checks.append(Check("Labels", "warn", f"{unlabelled:,} cells have no {name!r}, and are in no comparison."))
    return replace(design, checks=checks)


def _levels(design: Design, *names: str | None) -> int:
    """How many combinations of these columns occur."""
    codes = {name: design.labels(name).codes for name in names if name}
    return len(pd.DataFrame(codes).drop_duplicates()) or 1


def further_conditions(design: Design) -> list[str]:
    """The columns such as ligand and dose that have no role, and that part the cells of a group further."""
    found: list[str] = []
    unit = design.pair or design.replicate
    for name in filter(_CONDITION.fullmatch, design.columns):
        known = design.group, design.within, *found
        parts = _levels(design, *known, name)
        renames_replicates = parts == _levels(design, *known, unit) == _levels(design, *known, unit, name)
        if name != unit and parts > _levels(design, *known) and not (design.group and renames_replicates):
            found.append(name)
    return found


def pooling(design: Design) -> list[Check]:
    """A difference between groups may be one of the ligands or doses that they pool."""
    if not (design.group and (pooled := further_conditions(design))):
        return []
    message = f"Cells that differ in {listing(pooled)} were pooled. To keep them apart, give --within or --subset."
    return [Check("Conditions", "warn", message)]


def joined(design: Design, role: str, names: list[str]) -> Design:
    """With these columns together in one role."""
    if len(names) > 1:
        first, *rest = (pd.Series(design.labels(name)).astype("string") for name in names)
        labels = first.str.cat(rest, sep=" ", na_rep="").str.strip().mask(first.isna() & (names[0] == design.group))
        design = replace(design, columns=design.columns.assign(**{", ".join(names): labels.to_numpy(object)}))
    return replace(design, **{role: ", ".join(names)}) if names else design  # type: ignore[arg-type]


def members(labels: pd.Categorical, keep: np.ndarray, most: int | None = None) -> dict[str, np.ndarray]:
    """The rows of each level, among those kept."""
    rows = np.flatnonzero(keep)
    found = pd.Series(rows).groupby(labels[rows], observed=True)
    return {str(level): own.to_numpy() for level, own in islice(found, most)}


def short_hours(traces: Traces, hours: float | None = None) -> float | None:
    """How long the shortest recording is, if it is too short for features of the whole trace."""
    recorded = float(traces.frames.min() - 1) / 12
    return recorded if recorded < min(hours or 8, 8) - 0.01 else None


def common_hours(traces: Traces) -> tuple[float | None, list[Check]]:
    """Where cells are only compared with each other, any common length will do."""
    if (hours := short_hours(traces)) is None:
        return None, []
    if hours < 0.5:
        raise InputError(f"The shortest recording lasts {hours:.3g} h, and half an hour is needed.")
    status: Status = "pass" if traces.frames.min() == traces.frames.max() else "warn"
    return hours, [Check("Length", status, f"Every cell is judged on its first {hours:.3g} h, which all cover.")]


def from_own_start(traces: Traces) -> Traces:
    """With the noise that makes a response a rise of 3 SD from where the cell starts.

    A baseline that someone else subtracted often leaves resting cells above 0, where they would count as responders.
    """
    start = np.where(traces.noise_estimated, np.fmax(traces.x[:, 0], 0), 0)
    return replace(traces, noise=traces.noise + start / 3)
