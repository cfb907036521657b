"""Weighted gene signatures, as `meta_analysis` finds them: 0 at the controls' level, 1 at the full response."""

from dataclasses import replace

import numpy as np
import pandas as pd

from macstate.core.errors import listing
from macstate.core.memo import Memo
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check
from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.methods import LEAST_COVERAGE, Columns
from macstate.expression.methods.trained import Trained, own_genes, usual_gap
from macstate.expression.ranks import RankMap
from macstate.expression.state.depth import FLOOR, moments

KIND = "signature"


def to_file(species: str, baseline: pd.DataFrame, changes: pd.DataFrame, provenance: dict) -> ModelFile:
    """Both are symbols x signatures: the controls' levels and the full response, on `RankMap.on_usual`'s scale."""
    settings = {"species": species, "signatures": list(changes.columns), "genes": list(changes.index)}
    arrays = {"baseline": baseline.to_numpy(float), "changes": changes.to_numpy(float)}
    return ModelFile(KIND, settings, arrays, provenance)


class Signature(Trained):
    title = "Your signature"

    def __init__(self, species: str, model: ModelFile) -> None:
        super().__init__(species)
        self.model, symbols = model, np.array(model.settings["genes"])
        self.columns = [f"signature_{name}" for name in model.settings["signatures"]]
        own = own_genes(symbols, self.source, species)
        self._genes = np.where(np.isin(own, genes.ranked(species)), own, -1)
        self._baseline = np.maximum(model.arrays["baseline"] + usual_gap(symbols, self.source, species)[:, None], FLOOR)
        self._changes = model.arrays["changes"]
        self._thin: set[str] = set()
        self._prepared = Memo(self._prepare)

    def _prepare(self, panel: Panel) -> tuple[RankMap, np.ndarray] | None:
        present, weights = panel.columns(self._genes) >= 0, self._changes**2
        shares = present @ weights / weights.sum(axis=0)
        enough = shares >= LEAST_COVERAGE
        self._thin.update(np.array(self.columns)[~enough].tolist())
        if not self.cover(self._genes, present, weights.T[enough | (shares == shares.max())]):
            return None
        return RankMap.on_usual(panel, self._genes), enough

    def score(self, block: Block) -> Columns:
        if (prepared := self._prepared(block.panel)) is None:
            return {}
        ranks, enough = prepared
        baseline, changes = (own[np.ix_(ranks.present, enough)] for own in (self._baseline, self._changes))
        features = ranks(block.values).levelled
        scores, ends = features @ changes, np.array([baseline, baseline + changes])
        # Both ends of the scale are what a sample of that depth would show.
        for depth, rows in features.by_depth():
            rest, full = (moments(ends, np.ones(ends.shape), depth)[0] * changes).sum(axis=1)
            scores[rows] = (scores[rows] - rest) / np.where(full > rest, full - rest, np.nan)
        return dict(zip(np.array(self.columns)[enough].tolist(), scores.T, strict=True))

    def check(self) -> Check:
        check = super().check()
        if self.left_empty or not self._thin:
            return check
        message = f"Left empty, with under {LEAST_COVERAGE:.0%} of their weight: {listing(sorted(self._thin))}."
        return replace(check, status="warn", message=f"{check.message} {message}")

    def describe(self) -> str:
        return (
            f"Signatures came from a meta-analysis of {self.origin()}. Each was scored on rank-based log2 levels, "
            "from 0 at the level of those studies' controls to 1 at their mean response."
        )
