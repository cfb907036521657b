"""`nfkb simulate`: the network's response to any stimulus, in one cell or many."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.design import names_in
from macstate.core.errors import InputError, choose, listing
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.nfkb.model import population as populations
from macstate.nfkb.model import sbml, simulation_report, stimulus
from macstate.nfkb.model.network import NUCLEAR, Network, load
from macstate.nfkb.model.parameters import Listed, Parameter, idle, meaning, ranges, settings, usual
from macstate.nfkb.model.simulation import SOLVERS, Simulation
from macstate.nfkb.traces import traces_table
from macstate.report.page import render

MOST_CONDITIONS, MOST_MINUTES, LEAST_FRAME_MINUTES = 100, 10_080, 0.1
MOST_FRAMES, MOST_VALUES = 10_000, 20_000_000


@command
def simulate(
    ligand: str | Sequence[str] = stimulus.DEFAULT_LIGAND,
    *,
    dose: str | float | Sequence[str | float] | None = None,
    set: Listed | None = None,
    species: str | Sequence[str] = (),
    minutes: float = 485,
    frame_minutes: float = 5,
    cells: int = 1,
    spread: float = 1,
    population: Any = None,
    sensitivity: bool = False,
    parameters: Listed | None = None,
    solver: str | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """Simulate the NF-κB network from rest. `result["traces"]` is nuclear NF-κB in µM, a row per cell.

    Parameters
    ----------
    ligand
        TNF, LPS, Pam3CSK, polyIC or CpG. ``"TNF=1ng@0-15"`` is a pulse of 15 minutes, and ``"TNF+LPS@60"`` adds LPS
        an hour after TNF. A list gives separate conditions.
    dose
        One or several, such as ``"10ng"`` (per mL) or ``"100nM"``. The default is each ligand's usual dose.
    set
        Parameters or constants to change: ``{"ikba_delay": 20, "k7": "0.5x"}``. `result["constants"]` lists them.
    species
        Any of the 48 species, or "all", for `result["species"]`.
    minutes, frame_minutes
        How long to simulate, and how often to record.
    cells, spread, seed
        Draw this many cells, the same in each condition. At a spread of 1 they vary as the published fits do.
    population
        Or take the cells from a table with a column per parameter, or from the result of `fit`.
    sensitivity
        Move one parameter at a time across its range, for `result["sensitivity"]`.
    parameters
        Which to draw or move, if not the paper's: names, bounds by name, or "all".
    solver
        "accurate", the default for one cell, or "fast", the default for more.
    """
    conditions, changed = _conditions(ligand, dose), settings(set)
    constants, frames = load().constants | changed, _frames(minutes, frame_minutes)
    wanted = _species(species)
    ligands = sorted({name for condition in conditions for name in condition.ligands})
    acting = load().part(constants, ligands, [*NUCLEAR, *wanted])
    if parameters and not (sensitivity or cells > 1):
        raise InputError("--parameters says which to vary, with --cells or --sensitivity. To change one, use --set.")
    chosen = _chosen(parameters, ligands, constants, acting) if sensitivity or cells > 1 else ()
    given = _given(population, cells, changed)
    rows = (len(given.values) if given else cells) * (1 + len(wanted))
    if (size := (rows + sensitivity * len(chosen) * populations.SWEEP_STEPS) * len(conditions) * frames) > MOST_VALUES:
        raise InputError(f"That is {size:,} values, and a run makes at most {MOST_VALUES:,}. Ask for fewer cells.")
    group = given or (populations.drawn(chosen, cells, spread, seed) if cells > 1 else populations.ONE_CELL)
    solver = SOLVERS[len(group.values) > 1] if solver is None else choose(solver, SOLVERS, "solver")

    outputs = [NUCLEAR, *((name,) for name in wanted)]
    runs = [Simulation(constants, condition, outputs, frame_minutes, frames) for condition in conditions]
    levels = np.concatenate([run.run(*group.constants(), solver, progress) for run in runs])
    times = frame_minutes * np.arange(frames)
    tables = _tables(levels, times, conditions, group, wanted)
    tables["constants"] = pd.DataFrame(
        [(name, value, meaning(name)) for name, value in constants.items()], columns=["constant", "value", "meaning"]
    )
    sweeps = {str(run.condition): _sweep(run, chosen) for run in runs if sensitivity}
    if sensitivity:
        tables["sensitivity"] = _sensitivity(sweeps, chosen)
    whole = replace(load(), constants=constants)
    return Result(
        command="nfkb simulate",
        answer=_answer(levels[:, 0], times, conditions, tables.get("sensitivity")),
        tables=tables,
        decisions={
            "stimuli": list(map(str, conditions)),
            "set": changed,
            "solver": solver,
            "varied": [own.name for own in group.parameters],
            **({"spread": spread, "seed": seed} if cells > 1 else {}),
        },
        checks=[*group.checks, *_checks(changed, group, acting, conditions, times[-1])],
        headline={"cells": len(levels), "peak_uM": float(levels[:, 0].max())},
        files={
            f"model{f'_{at}' * (len(runs) > 1)}.xml": partial(_export, whole, condition)
            for at, condition in enumerate(conditions, 1)
        },
        page=lambda result: render(result, simulation_report.report(result, levels, times, wanted, sweeps, chosen)),
    )


def _conditions(ligand: str | Sequence[str], dose: Any) -> list[stimulus.Condition]:
    texts = [ligand] if isinstance(ligand, str) else list(ligand) or [stimulus.DEFAULT_LIGAND]
    doses: list[Any] = [dose] if dose is None or np.isscalar(dose) else list(dose) or [None]
    if len(texts) * len(doses) > MOST_CONDITIONS:
        raise InputError(f"That is {len(texts) * len(doses):,} conditions, and a run takes at most {MOST_CONDITIONS}.")
    return list(dict.fromkeys(stimulus.parse(text, amount) for text in texts for amount in doses))


def _frames(minutes: float, frame_minutes: float) -> int:
    if not LEAST_FRAME_MINUTES <= frame_minutes <= minutes <= min(MOST_MINUTES, MOST_FRAMES * frame_minutes):
        raise InputError(
            f"--frame-minutes must be at least {LEAST_FRAME_MINUTES}, and --minutes from one frame to {MOST_FRAMES:,} "
            f"frames or {MOST_MINUTES:,} minutes; not {frame_minutes:g} and {minutes:g}."
        )
    return int(minutes / frame_minutes + 1e-9) + 1


def _species(species: str | Sequence[str]) -> list[str]:
    known = {name.casefold(): name for name in load().species}
    if "all" in (asked := {name.casefold(): name for name in names_in(species)}):
        return list(known.values())
    if unknown := [name for folded, name in asked.items() if folded not in known]:
        raise InputError(f"There is no species {listing(unknown)}. Choose from: all, {', '.join(known.values())}.")
    return [known[name] for name in asked]


def _chosen(parameters: Listed | None, ligands: list[str], constants: dict, acting: Network) -> tuple[Parameter, ...]:
    if parameters in ("all", ["all"], ("all",)):
        parameters = [name for name, value in acting.constants.items() if value]
    return ranges(parameters or usual(ligands, constants), constants)


def _given(population: Any, cells: int, changed: dict[str, float]) -> populations.Population | None:
    if cells < 1 or (cells > 1 and population is not None):
        raise InputError("Give --cells, from 1 up, or --population, and not both.")
    if population is None:
        return None
    given = populations.read(population, load().constants | changed)
    if both := [own.name for own in given.parameters if not changed.keys().isdisjoint(own.constants)]:
        raise InputError(f"{listing(both)} would come from both --set and --population. Remove it from one.")
    return given


def _tables(
    levels: np.ndarray, times: np.ndarray, conditions: list, group: populations.Population, wanted: list[str]
) -> dict[str, pd.DataFrame]:
    own = group.table().drop(columns=["baseline", "unit"], errors="ignore")
    own = own if "cell" in own else own.assign(cell=own.index)
    cells = pd.concat([own.assign(stimulus=str(condition)) for condition in conditions], ignore_index=True)
    cells = cells[list(dict.fromkeys(["stimulus", "cell", *own]))]
    tables = {"traces": traces_table(levels[:, 0], times, cells.assign(baseline=levels[:, 0, 0]), "uM")}
    if wanted:
        long = cells.loc[cells.index.repeat(len(times)), ["stimulus", "cell"]].reset_index(drop=True)
        columns = {name: levels[:, at].ravel() for at, name in enumerate(wanted, 1)}
        tables["species"] = long.assign(time_min=np.tile(times, len(cells)), **columns)
    return tables


def _sweep(run: Simulation, chosen: Sequence[Parameter]) -> tuple[np.ndarray, np.ndarray]:
    """The baseline's curve, and parameters x steps x frames."""
    varied, values = populations.swept(chosen).constants()
    values = np.vstack([[run.constants[name] for name in varied], values])
    curves = replace(run, outputs=[NUCLEAR]).run(varied, values, "fast", None)[:, 0]
    return curves[0], curves[1:].reshape(len(chosen), populations.SWEEP_STEPS, -1)


def _sensitivity(sweeps: dict[str, tuple[np.ndarray, np.ndarray]], chosen: Sequence[Parameter]) -> pd.DataFrame:
    """The largest root mean square change in the rise above rest, in µM."""
    rows = []
    for name, (usual_curve, curves) in sweeps.items():
        changes = np.sqrt(np.square(curves - curves[..., :1] - (usual_curve - usual_curve[0])).mean(axis=2)).max(axis=1)
        for at in np.argsort(-changes, kind="stable"):
            own = chosen[at]
            rows.append((name, own.name, changes[at], own.baseline, own.lower, own.upper, own.meaning))
    return pd.DataFrame(rows, columns=["stimulus", "parameter", "rms_change", "baseline", "lower", "upper", "meaning"])


def _export(network: Network, condition: stimulus.Condition, path: Path) -> None:
    path.write_bytes(sbml.document(network, condition.events))


def _checks(changed: dict, group: populations.Population, acting: Network, conditions: list, end: float) -> list[Check]:
    # A rate set to 0 takes its reaction out, so it is looked for in the usual network too.
    before = load().part(load().constants, {name for own in conditions for name in own.ligands}, acting.species)
    unused = [name for name in changed if name not in acting.constants and name not in before.constants]
    late = [one for condition in conditions for one in condition.stimuli if one.start >= end]
    doubts = {
        "Parameters": (unused := unused + idle(group.parameters, acting))
        and f"These have no effect with this stimulus: {listing(unused)}.",
        "Stimulus": late and f"These come after the simulation ends, at {end:g} min: {listing(late)}.",
    }
    return [Check(name, "warn", message) for name, message in doubts.items() if message]


def _answer(nuclear: np.ndarray, times: np.ndarray, conditions: list, sensitivity: pd.DataFrame | None) -> str:
    lines = []
    for condition, own in zip(conditions[:6], np.split(nuclear, len(conditions)), strict=False):
        rest, peak, when = np.median([own[:, 0], own.max(axis=1), times[own.argmax(axis=1)]], axis=1)
        change = f"goes from {rest:.3g} to a peak of {peak:.3g} µM at {when:g} min"
        change = change if peak > 1.001 * rest + 1e-9 else f"does not rise above {rest:.3g} µM"
        lines.append(f"With {condition}, nuclear NF-κB {change}{f' (medians of {len(own):,} cells)' * (len(own) > 1)}.")
    if sensitivity is not None:
        top = sensitivity.sort_values("rms_change", ascending=False)["parameter"].unique()[:3]
        lines.append(f"It is most sensitive to {', '.join(top)}.")
    return " ".join(["Simulated.", *lines])
