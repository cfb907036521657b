"""`nfkb fit`: the network's parameters for each cell."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any, Unpack

import numpy as np

from macstate.core.chunks import Progress
from macstate.core.errors import InputError, listing, optional
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.core.workers import Scheduler, started
from macstate.nfkb.model import experiment, findings, fit_report, similarity
from macstate.nfkb.model.fitting import Fitter
from macstate.nfkb.model.network import initial, load
from macstate.nfkb.model.objective import PENALTY
from macstate.nfkb.model.parameters import Listed, Parameter, idle, parameter, ranges, settings, usual
from macstate.nfkb.model.search import Problem
from macstate.nfkb.traces import Reading, read_traces
from macstate.report.page import render

MOST_PARAMETERS, MOST_CELLS = 20, 500_000


@command
def fit(
    data: Any,
    *,
    ligand: str | None = None,
    dose: str | float | None = None,
    um_per_unit: float | None = None,
    parameters: Listed | None = None,
    set: Listed | None = None,
    penalty: float = PENALTY,
    intervals: bool = False,
    map: bool = False,
    group: str | None = None,
    control: str | None = None,
    reference: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    pair: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: Scheduler = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """Fit the NF-κB network to each cell's trace.

    `result["cells"]` has each cell's best fit and flags, and `result["fits"]` ten ranked fits. Read
    `result["parameters"]` first: it says how far traces like yours determine each parameter.

    Parameters
    ----------
    data
        Traces: files, a folder, a data frame, an array with a row per cell, or the result of a command that makes them.
    ligand, dose
        What the cells were given, as in `simulate`; `dose` may name a column. The defaults are the file's own
        `ligand` and `dose` columns, or else 100 ng/mL Pam3CSK.
    um_per_unit
        The µM of nuclear NF-κB in one unit of the file: 1 for µM. The default is the paper's 0.0313.
    parameters
        Which to fit, if not the paper's seven: ``["ikba_km", "k7"]``, or bounds, ``{"ikba_delay": (5, 40)}``.
    set
        Constants to change. They are held there, unless `parameters` names them too: then that is their baseline.
    penalty
        The weight of the pull towards the baseline. The paper's is 0.1.
    intervals
        Add a 90% interval for each cell and parameter, from refits. The run takes about twice as long.
    map
        Add a UMAP of up to 2,000 cells, with their dissimilarities and neighbourhoods as tables.
    group, control, reference, within, replicate, pair
        The design, for comparing the parameters between groups.
    **reading
        How to read the traces: see `macstate.nfkb.traces.Reading`.
    seed
        For the search's starting points, the refits and the map's sample.
    workers, scheduler, checkpoints, progress
        Processes or a Dask cluster to run on; a folder from which an interrupted run resumes; a function that is
        told how many chunks are done, and of how many.
    """
    if not 0 <= penalty <= 100:
        raise InputError(f"--penalty must lie between 0 and 100, not {penalty}.")
    if map:
        optional("umap", "umap")  # Better to hear of it before the fit than after.
    changed = settings(set)
    reading["gain"] = gain = experiment.gain_for(um_per_unit, reading.get("gain"))
    traces = read_traces(data, **reading)
    if len(traces) > MOST_CELLS:
        raise InputError(f"There are {len(traces):,} cells, and a run fits at most {MOST_CELLS:,}. Use --subset.")
    design = traces.design(
        group=group, control=control, reference=reference, within=within, replicate=replicate, pair=pair
    )
    given = experiment.stimuli(design, traces.inputs, ligand, dose)
    constants = load().constants | changed
    chosen = _chosen(parameters, given.conditions[0].ligands, constants, changed)
    x, usable, unit_checks = experiment.micromolar(traces, _ceiling(chosen, constants), converted=gain is not None)
    if map and usable.sum() < similarity.LEAST_CELLS:
        raise InputError(f"A map needs {similarity.LEAST_CELLS} cells, and {usable.sum()} can be fitted.")

    problems = [Problem(tuple(changed.items()), own.events, chosen, penalty, seed) for own in given.conditions]
    with started(workers, scheduler) as executor:
        fitter = Fitter(problems, intervals, executor, checkpoints)
        found = fitter.fit(x, np.where(usable, given.of_cell, -1), progress)
        recovery = fitter.recovery(x, given.of_cell, found)
    x = x.astype(np.float32)  # From here on it is only drawn and flagged.
    fits = findings.Fits(chosen, x, **found)

    rows, stimuli = traces.columns.index, np.array([str(own) for own in given.conditions], object)[given.of_cell]
    tables = {
        "fits": fits.ranked(rows),
        "cells": traces.labelled(fits.best(rows, stimuli, traces.flags)),
        "parameters": fits.parameter_table(recovery),
        "fitted": fits.curve_table(rows),
    }
    compared = findings.compare_groups(fits, design, tables["parameters"]["determined"]) if design.group else None
    alike = cache(lambda: similarity.analyse(fits, traces, design, seed, layout=map))
    tables |= {"groups": compared.table} if compared else {}
    mapped = alike() if map else None
    tables |= mapped.tables(rows) if mapped else {}
    checks: list[Check] = [*traces.checks, *given.checks, *unit_checks, *fits.checks(tables["parameters"])]
    return Result(
        command="nfkb fit",
        answer=findings.answer(fits, given.conditions, tables["parameters"], compared),
        tables=tables,
        inputs=traces.inputs,
        decisions=traces.decisions
        | {"stimuli": [str(own) for own in given.conditions], "set": changed, "penalty": penalty, "seed": seed}
        | design.roles(),
        checks=checks + (compared.comparison.checks if compared else []),
        headline=fits.headline() | (mapped.headline() if mapped else {}),
        page=lambda result: render(result, fit_report.report(result, fits, design, compared, alike())),
    )


def _chosen(
    parameters: Listed | None, ligands: Sequence[str], constants: dict[str, float], changed: dict[str, float]
) -> tuple[Parameter, ...]:
    chosen = ranges(parameters or usual(ligands, constants), constants)
    if not parameters:
        chosen = tuple(own for own in chosen if changed.keys().isdisjoint(own.constants))
    if not 0 < len(chosen) <= MOST_PARAMETERS:
        raise InputError(f"From 1 to {MOST_PARAMETERS} parameters can be fitted, and there are {len(chosen)}.")
    if unused := idle(chosen, load().part(constants, ligands)):
        raise InputError(
            f"{listing(unused)} cannot be fitted: no effect on NF-κB with {' and '.join(ligands)}. The usual "
            f"parameters are {', '.join(usual(ligands, constants))}."
        )
    return chosen


def _ceiling(chosen: Sequence[Parameter], constants: dict[str, float]) -> float:
    """The µM that the nucleus would hold with all the NF-κB that a cell may have."""
    fitted = [own.upper for own in chosen if initial("NFkB") in own.constants]
    return max([parameter("nfkb_total", constants).upper, *fitted]) / load().volumes["nucleus"]
