"""The parameter sets of a simulation: drawn at random, read from a table, or swept one at a time."""

import difflib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import InputError, listing
from macstate.core.handmade import TOTAL
from macstate.core.result import Check, Result
from macstate.core.tables import read_frame
from macstate.nfkb.model.network import Constants
from macstate.nfkb.model.parameters import Parameter, Space, checked, names, parameter, refuse_twins, spelling

SWEEP_STEPS = 21
_FIT_COLUMNS = ["rank", "objective", "rmsd", "flags", "stimulus"]
_BESIDE_A_FIT = re.compile("_(low|high|input)$")


@dataclass(frozen=True)
class Population:
    parameters: Sequence[Parameter]
    values: np.ndarray
    """Cells x parameters."""
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    checks: list[Check] = field(default_factory=list)

    def constants(self) -> tuple[list[str], np.ndarray]:
        """The constants that vary, and their values in each cell."""
        owners = [at for at, own in enumerate(self.parameters) for _ in own.constants]
        return [name for own in self.parameters for name in own.constants], self.values[:, owners]

    def table(self) -> pd.DataFrame:
        return self.columns.reindex(range(len(self.values))).assign(
            **{own.name: self.values[:, at] for at, own in enumerate(self.parameters)}
        )


ONE_CELL = Population((), np.zeros((1, 0)))


def drawn(parameters: Sequence[Parameter], cells: int, spread: float, seed: int) -> Population:
    """Independent log-normal parameters, held inside their bounds."""
    if not 0 <= spread < np.inf:
        raise InputError(f"--spread must be 0 or more, not {spread}.")
    space = Space(parameters)
    offsets = np.random.default_rng(seed).normal(size=(cells, len(parameters))) * space.spread * spread
    return Population(parameters, space.values(space.around_baseline(offsets)))


def swept(parameters: Sequence[Parameter]) -> Population:
    """Each parameter in turn from its lower bound to its upper in equal folds, with the others at their baselines."""
    values = np.tile([own.baseline for own in parameters], (len(parameters), SWEEP_STEPS, 1))
    for at, own in enumerate(parameters):
        values[at, :, at] = np.geomspace(own.lower, own.upper, SWEEP_STEPS)
    return Population(parameters, values.reshape(-1, len(parameters)))


def read(given: Any, constants: Constants) -> Population:
    """A row per cell and a column per parameter. Of ranked fits, the best is taken."""
    if isinstance(given, str | os.PathLike):
        source, table = str(given), read_frame(Path(given) / "fits.csv" if Path(given).is_dir() else Path(given))
    else:
        source, table = "The population", pd.DataFrame(given["fits"] if isinstance(given, Result) else given)
    if len(table.columns) and TOTAL.fullmatch(str(table.iloc[-1, 0]) if len(table) else ""):
        raise InputError(f"{source} ends in a row {table.iloc[-1, 0]!r}, which is no cell. Remove it.")
    design, known = Design(table.rename(columns=str)), names(constants)
    folded = {name.casefold(): name for name in design.columns}
    if "rank" in folded:
        design = design.take(design.numbers("rank") == 1)
    if not (used := [name for name in design.columns if spelling(name) in known]):
        raise InputError(f"{source} has no column named as a parameter, such as ikba_km or k7: {listing(table)}.")
    parameters = [parameter(name, constants) for name in used]
    refuse_twins(parameters)
    others = design.columns.drop(columns=[*used, *(folded[name] for name in _FIT_COLUMNS if name in folded)])
    for name in filterfalse(_BESIDE_A_FIT.search, others):
        if alike := difflib.get_close_matches(spelling(name), known, 1, 0.85):
            raise InputError(f"{source}: column {name!r} is no parameter. Spell it {known[alike[0]]}, or rename it.")
    values = np.column_stack([design.numbers(name) for name in used])
    if not (filled := ~np.isnan(values).all(axis=1)).any():
        raise InputError(f"{source} has no row of parameters.")
    for own, column in zip(parameters, values[filled].T, strict=True):
        if np.isnan(column).any():
            raise InputError(f"{source}: {own.name} is blank in {np.isnan(column).sum():,} of the rows. Fill it in.")
        for value in (column.min(), column[column > 0].min(initial=column.max()), column.max()):
            checked(own, value)
    checks = [] if filled.all() else [Check("Population", "warn", f"Rows with no parameters: {(~filled).sum():,}.")]
    return Population(parameters, values[filled], others[filled].reset_index(drop=True), checks)
