"""macIDR: the published multinomial model, on ranks mapped to the scale that it was trained on."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.methods import Columns, Method
from macstate.expression.ranks import Features, RankMap
from macstate.resources import RESOURCES

_LEAST_RANKED = 300
_RIDGE = 1.0


def log_odds(values: np.ndarray | Features, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Samples x classes, from log2 values (samples x genes) and coefficients (genes x classes)."""
    return values @ coefficients + intercepts


def softmax(odds: np.ndarray) -> np.ndarray:
    weights = np.exp(odds - odds.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def fold_in_missing(
    coefficients: np.ndarray, present: np.ndarray, mean: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients for the present genes, and a change of intercepts, that predict the others by ridge regression."""
    inner = covariance[np.ix_(present, present)] + _RIDGE * np.eye(present.sum())
    borrowed = np.linalg.solve(inner, covariance[np.ix_(present, ~present)]) @ coefficients[~present]
    return coefficients[present] + borrowed, mean[~present] @ coefficients[~present] - mean[present] @ borrowed


@cache
def published() -> pd.DataFrame:
    """Genes x states, with the intercepts in the first row."""
    return pd.read_csv(RESOURCES / "signatures" / "macidr.csv", index_col="gene").fillna(0)


@dataclass(frozen=True)
class Background:
    """The model's 5,986 candidate genes on its training scale, and how its predictors vary together."""

    symbols: np.ndarray
    levels: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def shipped(cls) -> "Background":
        with np.load(RESOURCES / "signatures" / "macidr_background.npz") as stored:
            return cls(**stored)


class Macidr(Method):
    title = "macIDR"
    citation = (
        "Chen H-J, Li Yim AYF, et al. (2019). Meta-analysis of in vitro-differentiated macrophages identifies "
        "transcriptomic signatures that classify disease macrophages in vivo. Front. Immunol. "
        "doi:10.3389/fimmu.2019.02887"
    )
    columns = ["macidr_state", "macidr_probability"]  # noqa: RUF012
    categories = {"macidr_state": ["M0", "LPS_early", "LPS_late", "LPS_IFNg", "IFNg", "IL4", "IL10", "dex"]}  # noqa: RUF012

    def __init__(self, species: str, background: Background | None = None) -> None:
        super().__init__(species)
        self._background = background or Background.shipped()
        table = published()[self.categories["macidr_state"]]
        self._intercepts, self._coefficients = table.to_numpy()[0], table.to_numpy()[1:]
        self._predictors = self._own(table.index[1:].to_numpy())
        self._prepared = cache(self._prepare)

    def _own(self, symbols: np.ndarray) -> np.ndarray:
        """Human symbols as this species' genes; -1 for none, or for one that is already taken."""
        found = genes.translate(genes.by_symbol(symbols, "human"), "human", self.species)
        return np.where(pd.Index(found).duplicated(), -1, found)

    def _prepare(self, panel: Panel) -> tuple[RankMap, np.ndarray, np.ndarray] | None:
        background = self._background
        ranks = RankMap(panel, self._own(background.symbols), background.levels, self._predictors, always_bulk=True)
        present = panel.columns(self._predictors) >= 0
        if not self.cover(self._predictors, present, [np.abs(self._coefficients).sum(axis=1)]):
            return None
        if ranks.size < _LEAST_RANKED:
            self.left_empty = f"it has {ranks.size} genes to rank, and needs {_LEAST_RANKED}"
            return None
        weight = np.abs(self._coefficients)
        if self.coverage["genes"] == present.sum():
            self.coverage["by_state"] = dict(
                zip(self.categories["macidr_state"], (present @ weight / weight.sum(axis=0)).tolist(), strict=True)
            )
        coefficients, shift = fold_in_missing(self._coefficients, present, background.mean, background.covariance)
        return ranks, coefficients, self._intercepts + shift

    def score(self, block: Block) -> Columns:
        if (prepared := self._prepared(block.panel)) is None:
            return {}
        ranks, coefficients, intercepts = prepared
        probabilities = softmax(log_odds(ranks(block.values).features, coefficients, intercepts))
        return {"macidr_state": probabilities.argmax(axis=1), "macidr_probability": probabilities.max(axis=1)}

    def terms(self) -> pd.DataFrame:
        """The published non-zero coefficients, with each one's `row` in the model: 0 is the intercept."""
        table = published()[self.categories["macidr_state"]].reset_index().reset_index(names="row")
        return (
            table.melt(["row", "gene"], var_name="state", value_name="coefficient")
            .query("coefficient != 0")
            .reset_index(drop=True)
        )

    def predictors(self, block: Block) -> np.ndarray:
        """Samples x the model's genes, on its scale, with the missing ones imputed."""
        prepared, background = self._prepared(block.panel), self._background
        assert prepared is not None
        present = block.panel.columns(self._predictors) >= 0
        weights, shift = fold_in_missing(np.eye(len(present)), present, background.mean, background.covariance)
        return prepared[0](block.values).features @ weights + shift

    def describe(self) -> str:
        through = ", through mouse orthologues" if self.species == "mouse" else ""
        return (
            "macIDR calls (Chen et al. 2019) used the published coefficients on quantile-mapped values"
            f"{through}, with missing predictors imputed by ridge regression."
        )
