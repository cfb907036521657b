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
    scored, strata = state.in_cohort(columns), design.strata()
    controls, scored = design.controls() & scored, scored & (strata.codes >= 0)
    coordinates = np.empty((len(scored), len(state.model.states)))
    for rows, _, position, _ in blocks:
        coordinates[rows] = position
    donors = design.labels(design.pair).codes if design.pair else np.full(len(scored), -1)
    origins, spreads = {}, {}
    for at in np.unique(strata.codes[scored]).tolist():
        inside = strata.codes == at
        if not (own := inside & controls).any():
            where = f" in {strata.categories[at]!r}" if design.within else ""
            raise InputError(
                f"There are no controls{where} that are macrophages. Check --control, --within and --subset."
            )
        # A donor's own controls, where it has any; otherwise all of the stratum's.
        by_donor = pd.DataFrame(coordinates[own]).groupby(donors[own]).mean().drop(-1, errors="ignore")
        usual = by_donor.reindex(donors[inside]).to_numpy()
        coordinates[inside] -= np.where(np.isnan(usual), coordinates[own].mean(axis=0), usual)
        origins[at] = int(np.bincount(columns["baseline"][own]).argmax())
        spreads[at] = coordinates[own].T @ coordinates[own] / max(own.sum() - 1, 1)

    @cache
    def prototypes(panel: Panel, depth: int, stratum: int) -> Prototypes:
        mixture = state.scorer(panel).stage(depth).projection.controlled(origins[stratum])
        # A change must stand out from how the controls differ. For cells, that is in the model already.
        return replace(mixture, covariances=mixture.covariances + (depth >= POOLED) * spreads[stratum])

    response = np.where(strata.codes >= 0, columns["state"], -1)
    for rows, panel, _, depths in blocks:
        keys = pd.DataFrame({"depth": depths, "stratum": np.where(scored[rows], strata.codes[rows], -1)})
        for (depth, stratum), at in keys.groupby(["depth", "stratum"]).indices.items():
            if stratum >= 0:
                mixture = prototypes(panel, int(depth), int(stratum))
                probabilities = mixture.judge(coordinates[rows[at]])[0]
                # An induced gene's level depends little on its baseline, so the sample alone still says
                # which state of the class it is.
                alone = np.column_stack([columns[f"p_{name}"][rows[at]] for name in state.model.labels])
                response[rows[at]] = best_state(state.model, probabilities, (alone + _LEAST_TILT) ** _TILT_POWER)
    return pd.Categorical.from_codes(response, state.names)
