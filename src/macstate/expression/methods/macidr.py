"""macIDR: the published multinomial model, or the user's own, on ranks mapped to the scale that it was trained on."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from macstate.core.errors import InputError
from macstate.core.memo import Memo
from macstate.core.modelfile import ModelFile
from macstate.expression.block import Block, Panel
from macstate.expression.methods import Columns, Method
from macstate.expression.methods.trained import Trained, own_genes
from macstate.expression.ranks import Features, RankMap
from macstate.resources import RESOURCES

KIND = "macidr"
INTERCEPT = "(intercept)"
_LEAST_RANKED = 300
_RIDGE = 1.0


def log_odds(values: np.ndarray | Features, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Samples x classes, from log2 values (samples x genes) and coefficients (genes x classes)."""
    return values @ coefficients + intercepts


def softmax(odds: np.ndarray) -> np.ndarray:
    weights = np.exp(odds - odds.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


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


def non_zero(table: pd.DataFrame) -> pd.DataFrame:
    """A model's non-zero coefficients, with each one's `row` in its table: 0 is the intercept."""
    state, row = np.nonzero(table.to_numpy().T)
    values = table.to_numpy()[row, state]
    return pd.DataFrame({"row": row, "gene": table.index[row], "state": table.columns[state], "coefficient": values})


@dataclass(frozen=True)
class Background:
    """A model's candidate genes on its training scale, and how its predictors vary together."""

    symbols: np.ndarray
    levels: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, predictors: pd.Index) -> "Background":
        """The mean distribution of a log2 table (symbols x samples), and its predictors after mapping onto it."""
        quantiles = np.sort(table, axis=0).mean(axis=1, dtype=float)
        mapped = table.rank().apply(lambda ranks: np.interp(ranks - 1, np.arange(len(table)), quantiles))
        levels = quantiles[mapped.mean(axis=1).rank(method="first").to_numpy(int) - 1]
        own = mapped.loc[predictors].to_numpy()
        return cls(table.index.to_numpy(str), levels.round(3), own.mean(axis=1).round(3), np.cov(own).round(3))

    @classmethod
    def shipped(cls) -> "Background":
        with np.load(RESOURCES / "signatures" / "macidr_background.npz") as stored:
            return cls(**stored)


def to_file(species: str, table: pd.DataFrame, background: Background, ranked: int, provenance: dict) -> ModelFile:
    """`table` is laid out as `published()`, and `ranked` counts the genes that its training samples had."""
    settings = {"species": species, "states": list(table.columns), "genes": list(table.index[1:]), "ranked": ranked}
    return ModelFile(KIND, settings, {"coefficients": table.to_numpy(), **vars(background)}, provenance)


class Macidr(Method):
    title = "macIDR"
    citation = (
        "Chen H-J, Li Yim AYF, et al. (2019). Meta-analysis of in vitro-differentiated macrophages identifies "
        "transcriptomic signatures that classify disease macrophages in vivo. Front. Immunol. "
        "doi:10.3389/fimmu.2019.02887"
    )
    columns = ["macidr_state", "macidr_probability"]  # noqa: RUF012
    categories = {"macidr_state": ["M0", "LPS_early", "LPS_late", "LPS_IFNg", "IFNg", "IL4", "IL10", "dex"]}  # noqa: RUF012
    _least_ranked = _LEAST_RANKED

    def __init__(self, species: str, background: Background | None = None) -> None:
        super().__init__(species)
        self._use(published()[self.categories["macidr_state"]], background or Background.shipped(), "human")

    def _use(self, table: pd.DataFrame, background: Background, source: str) -> None:
        self._table, self._background = table, background
        self._intercepts, self._coefficients = table.to_numpy()[0], table.to_numpy()[1:]
        self._ranked = own_genes(background.symbols, source, self.species)
        self._predictors = own_genes(table.index[1:].to_numpy(), source, self.species)
        self._prepared = Memo(self._prepare)

    def _prepare(self, panel: Panel) -> tuple[RankMap, np.ndarray, np.ndarray] | None:
        background, weight = self._background, np.abs(self._coefficients)
        ranks = RankMap(panel, self._ranked, background.levels, self._predictors, always_bulk=True)
        present, used = panel.columns(self._predictors) >= 0, weight.any(axis=1)
        if not self.cover(self._predictors[used], present[used], [weight[used].sum(axis=1)]):
            return None
        if ranks.size < self._least_ranked:
            self.left_empty = f"it has {ranks.size} genes to rank, and needs {self._least_ranked}"
            return None
        if self.coverage["genes"] == present[used].sum():
            shares = 1 - ~present @ weight / np.maximum(weight.sum(axis=0), 1e-300)
            self.coverage["by_state"] = dict(zip(self._table.columns, shares.tolist(), strict=True))
        coefficients, shift = fold_in_missing(self._coefficients, present, background.mean, background.covariance)
        return ranks, coefficients, self._intercepts + shift

    def score(self, block: Block) -> Columns:
        if (prepared := self._prepared(block.panel)) is None:
            return {}
        ranks, coefficients, intercepts = prepared
        probabilities = softmax(log_odds(ranks(block.values).features, coefficients, intercepts))
        return {"macidr_state": probabilities.argmax(axis=1), "macidr_probability": probabilities.max(axis=1)}

    def terms(self) -> pd.DataFrame:
        return non_zero(self._table)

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


class TrainedMacidr(Trained, Macidr):
    title = "Your macIDR model"

    def __init__(self, species: str, model: ModelFile) -> None:
        Method.__init__(self, species)
        self.model, arrays, settings = model, dict(model.arrays), model.settings
        if self.source != species:
            raise InputError(
                f"This macIDR model was trained on {self.source} samples, and the input is {species}. Its few genes do "
                f"not carry across species: train on {species} samples, or use a signature from `meta-analysis`."
            )
        self.categories = {"macidr_state": settings["states"]}
        self._least_ranked = min(_LEAST_RANKED, settings["ranked"] // 2)
        table = pd.DataFrame(arrays.pop("coefficients"), [INTERCEPT, *settings["genes"]], settings["states"])
        self._use(table, Background(**arrays), species)

    def describe(self) -> str:
        return (
            "macidr_state comes from a multinomial elastic net, trained as in macIDR (Chen et al. 2019) on "
            f"{self.origin()}. It took quantile-mapped values, with missing predictors imputed by ridge regression."
        )
