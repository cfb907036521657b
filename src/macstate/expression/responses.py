"""The state of each sample relative to its controls, where M0 means unchanged."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import InputError
from macstate.expression.block import Panel
from macstate.expression.methods.state import State
from macstate.expression.state.calls import best_state
from macstate.expression.state.depth import POOLED
from macstate.expression.state.projection import Prototypes

_LEAST_TILT, _TILT_POWER = 0.02, 4


def responses(
    state: State,
    blocks: list[tuple[np.ndarray, Panel, np.ndarray, np.ndarray]],
    design: Design,
    columns: dict[str, np.ndarray],
) -> pd.Categorical:
    """Missing for the macrophages of a stratum that has no controls among them."""
    macrophages, strata = state.in_cohort(columns), design.strata().codes
    controls = design.controls() & macrophages & (strata >= 0)
    if not controls.any():
        raise InputError(
            f"None of the {design.control!r} controls are macrophages that are deep enough to call. "
            "Check --control and --subset."
        )
    scored = macrophages & np.isin(strata, strata[controls])
    coordinates = np.empty((len(scored), len(state.model.states)))
    for rows, _, position, _ in blocks:
        coordinates[rows] = position
    donors = design.labels(design.pair).codes if design.pair else np.full(len(scored), -1)
    origins, spreads = {}, {}
    for at in np.unique(strata[controls]).tolist():
        inside = strata == at
        own = inside & controls
        coordinates[inside] -= _control_means(coordinates[own], donors[own], donors[inside])
        origins[at] = int(np.bincount(columns["baseline"][own]).argmax())
        spreads[at] = coordinates[own].T @ coordinates[own] / max(own.sum() - 1, 1)

    @cache
    def prototypes(panel: Panel, depth: int, stratum: int) -> Prototypes:
        mixture = state.scorer(panel).stage(depth).projection.controlled(origins[stratum])
        # A change must stand out from how the controls differ. For cells, that is in the model already.
        return replace(mixture, covariances=mixture.covariances + (depth >= POOLED) * spreads[stratum])

    response = np.where(macrophages, -1, columns["state"])
    for rows, panel, _, depths in blocks:
        keys = pd.DataFrame({"depth": depths, "stratum": np.where(scored[rows], strata[rows], -1)})
        for (depth, stratum), at in keys.groupby(["depth", "stratum"]).indices.items():
            if stratum >= 0:
                mixture = prototypes(panel, int(depth), int(stratum))
                probabilities = mixture.judge(coordinates[rows[at]])[0]
                # An induced gene's level depends little on its baseline, so the sample alone still says
                # which state of the class it is.
                alone = np.column_stack([columns[f"p_{name}"][rows[at]] for name in state.model.labels])
                response[rows[at]] = best_state(state.model, probabilities, (alone + _LEAST_TILT) ** _TILT_POWER)
    return pd.Categorical.from_codes(response, state.names)


def _control_means(controls: np.ndarray, their_donors: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """For each of `donors`, the mean of its own controls if it has any, and otherwise of all. -1 is no donor."""
    own = pd.DataFrame(controls).groupby(their_donors).mean().drop(-1, errors="ignore").reindex(donors).to_numpy()
    return np.where(np.isnan(own), controls.mean(axis=0), own)
