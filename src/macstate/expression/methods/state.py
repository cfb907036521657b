"""Our own call. It also tells the other methods which samples are macrophages."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing
from macstate.core.memo import Memo
from macstate.core.result import Check
from macstate.expression.block import Block, Panel
from macstate.expression.dataset import Dataset
from macstate.expression.state import calls
from macstate.expression.state.model import POLARITY, StateModel
from macstate.expression.state.scorer import Scorer

# Below these floors accuracy fails; `benchmarks/accuracy.py` measures where.
LEAST_MARKERS, LEAST_GENES = 20, 400
LEAST_DETECTED, LEAST_DETECTED_SHARE = 25, 0.9
_DECIMALS = 4
_MARGIN_IN_SD = 1.645
_THIN_SHARE = 0.2


class TooFewGenes(InputError):
    pass


@dataclass(frozen=True)
class Calls:
    """One block's results."""

    columns: dict[str, np.ndarray]
    contributions: np.ndarray
    """Calls x markers x activities, summed over the samples with each call."""
    coordinates: np.ndarray
    depth: np.ndarray


class State:
    def __init__(self, model: StateModel) -> None:
        self.model = model
        self.names = calls.names(model)
        self.scorer = Memo(partial(Scorer, model))
        self._responsive = np.abs(model.effects).max(axis=0) >= 1

    @classmethod
    def checked(cls, model: StateModel, dataset: Dataset) -> "State":
        if model.species != dataset.species:
            raise InputError(f"The model is for {model.species}, and the data is {dataset.species}.")
        state = cls(model)
        for part in dataset.parts:
            if shortfall := state.shortfall(part.panel):
                raise TooFewGenes(f"{part.source.path} has {shortfall}.")
        return state

    def shortfall(self, panel: Panel) -> str:
        """Why this panel cannot be scored, or "" if it can."""
        scorer = self.scorer(panel)
        markers = int(self._responsive[scorer.present].sum())
        if markers >= LEAST_MARKERS and scorer.ranks.size >= LEAST_GENES:
            return ""
        return (
            f"too few genes for a call: {scorer.ranks.size:,} {panel.species} genes that can be ranked, {markers} of "
            f"them among the model's {self._responsive.sum()} markers. It needs {LEAST_GENES} and {LEAST_MARKERS}. "
            "Give the table before any filtering to variable, significant or chosen genes"
        )

    def call(self, block: Block, sorted_cells: bool = False) -> Calls:
        """`sorted_cells` are sums of cells of a known kind, whose stray RNA does not make them tissue."""
        scorer, model = self.scorer(block.panel), self.model
        ranked = scorer.ranks(block.values)
        readings = scorer.read(ranked)
        if sorted_cells:
            readings = replace(readings, identity=replace(readings.identity, is_tissue=np.zeros(len(block.rows), bool)))
        empty = (ranked.detected < LEAST_DETECTED) | bool(self.shortfall(block.panel))
        shallow = empty | (ranked.detected < LEAST_DETECTED_SHARE * scorer.ranks.expected_detected[0])
        call, flags = calls.decide(model, readings, shallow)
        unscored = empty | (call == self.names.index(calls.NOT_MACROPHAGE))

        activities = readings.activities
        polarity = activities @ [POLARITY.get(name, 0) for name in model.stimuli]
        scores = np.column_stack([polarity, readings.probabilities, activities, _MARGIN_IN_SD * readings.sd])
        scores[unscored] = np.nan
        scores = np.column_stack([scores, np.where(empty, np.nan, readings.identity.content)])
        columns = {"state": call} | dict(
            zip(self.score_names, scores.round(_DECIMALS).astype(np.float32).T + 0, strict=True)
        )
        columns |= {
            "baseline": np.where(unscored, -1, readings.origin).astype(np.int16),
            "genes_detected": ranked.detected,
            "flags": flags,
        }
        contributions = scorer.contributions(ranked.levelled, np.where(unscored, -1, call), len(self.names))
        return Calls(columns, contributions, readings.coordinates.astype(np.float32), ranked.features.depth)

    @property
    def score_names(self) -> list[str]:
        probabilities = (f"p_{state}" for state in self.model.labels)
        per_stimulus = (f"{kind}_{name}" for kind in ("activity", "margin") for name in self.model.stimuli)
        return ["polarity", *probabilities, *per_stimulus, "macrophage_content"]

    def in_cohort(self, columns: dict[str, np.ndarray]) -> np.ndarray:
        """Macrophages, and tissue, that are deep enough to score."""
        return (columns["state"] != self.names.index(calls.NOT_MACROPHAGE)) & (columns["flags"] & 1 == 0)

    def spell(self, columns: dict[str, np.ndarray]) -> dict[str, object]:
        return columns | {
            "state": pd.Categorical.from_codes(columns["state"], self.names),
            "baseline": pd.Categorical.from_codes(columns["baseline"], self.model.origins),
            "flags": calls.spell_flags(columns["flags"]),
        }

    def contribution_table(self, sums: np.ndarray, scores: pd.DataFrame) -> pd.DataFrame:
        """For each call, its markers' mean contributions: down a column, they add up to the mean activity."""
        counts = scores.loc[scores["polarity"].notna(), "state"].value_counts()
        counts = counts.reindex(self.names).to_numpy()
        call, marker = np.nonzero(sums.any(axis=2) & (counts > 0)[:, None])
        means = (sums[call, marker] / counts[call, None]).round(6)
        columns = {f"activity_{name}": own for name, own in zip(self.model.stimuli, means.T, strict=True)}
        index = pd.Index(np.array(self.names)[call], name="state")
        return pd.DataFrame({"gene": np.array(self.model.markers)[marker], **columns}, index)

    def coverage(self, panels: Iterable[Panel]) -> dict[str, Any]:
        """The markers found in the poorest of the panels, and their share of the evidence for each stimulus."""
        scorer = self.scorer(min(panels, key=lambda panel: (len(self.scorer(panel).present), panel.key)))
        model, measured = self.model, np.isin(np.arange(len(self.model.markers)), scorer.present)
        weights = {name: (states @ model.effects) ** 2 for name, states in model.stimuli.items()}
        return {
            "genes": int((measured & self._responsive).sum()),
            "of": int(self._responsive.sum()),
            "weight": {name: round(float(own[measured].sum() / own.sum()), 3) for name, own in weights.items()},
            "missing": np.array(model.markers)[~measured & self._responsive].tolist(),
            "cell_type_checked": scorer.lineages.can_tell,
        }


def coverage_checks(coverage: dict[str, Any]) -> list[Check]:
    """From what `State.coverage` gives."""
    message = f"The state model found {coverage['genes']} of its {coverage['of']} markers."
    if thin := [name for name, share in coverage["weight"].items() if share < _THIN_SHARE]:
        message += f" Under a fifth of the evidence is there for {listing(thin)}, so such a response may be missed."
    checks = [Check("Marker genes", "warn" if thin else "pass", message)]
    if not coverage["cell_type_checked"]:
        message = "Too few macrophage markers were measured to check the cell type. All are taken to be macrophages."
        checks.append(Check("Cell type", "warn", message))
    return checks
