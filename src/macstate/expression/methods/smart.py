"""SMaRT: composite scores of three gene clusters, each gene centred on its StepMiner threshold."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.expression import genes
from macstate.expression.block import Block
from macstate.expression.methods import Columns, Method, Sums
from macstate.expression.methods.trained import Trained
from macstate.resources import RESOURCES
from macstate.stats.stepminer import MARGIN, step_threshold, step_thresholds

KIND = "smart"
CLUSTER_WEIGHTS = {
    "smart_c13": {13: -1},
    "smart_c14_3": {14: 1, 3: 2},
    "smart_overall": {13: -1, 14: 1, 3: 2},
}
QUADRANTS = ["reactive", "neither", "tolerant"]
# Thresholds are found on a histogram, so that cells can stream. A split falls between bins of 0.012.
_BINS, _TOP = 2048, 24


def composite(
    values: np.ndarray | sparse.csr_array, thresholds: np.ndarray, sd: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Samples x scores, from log2 values (samples x genes) and the genes' weights (genes x scores).

    A constant gene is skipped, as in the authors' single-cell code.
    """
    scaled = weights / np.where(sd > 0, 3 * sd, np.inf)[:, None]
    return values @ scaled - (thresholds + MARGIN) @ scaled


def quadrants(c13: np.ndarray, c14_3: np.ndarray) -> pd.Categorical:
    """Reactive if both scores are at or below their StepMiner thresholds, and tolerant if both are above."""
    scored, codes = np.isfinite(c13 + c14_3), np.full(len(c13), -1, np.int8)
    if scored.any():
        codes[scored] = sum(values > step_threshold(values) for values in (c13[scored], c14_3[scored]))
    return pd.Categorical.from_codes(codes, QUADRANTS)


def _in_species(symbols: pd.Series, species: str, source: str = "human") -> np.ndarray:
    """For the other species, all of the genes' Ensembl orthologues, as the authors do."""
    own = genes.by_symbol(symbols.dropna().to_numpy(), source)
    if species == source:
        return np.unique(own)
    ours, theirs = genes.orthologues(source, "ensembl")
    return np.unique(theirs[np.isin(ours, own)])


def path_model(steps: Mapping[int, Sequence[str]], species: str, provenance: dict[str, Any]) -> ModelFile:
    """The model of a path through a Boolean network, given the gene symbols of each step by its weight."""
    listed = [{"weight": weight, "genes": list(symbols)} for weight, symbols in steps.items()]
    return ModelFile(KIND, {"species": species, "steps": listed}, {}, provenance)


@cache
def clusters(species: str) -> dict[int, np.ndarray]:
    """The genes of clusters 13, 14 and 3."""
    table = pd.read_csv(RESOURCES / "signatures" / "smart.csv").groupby("cluster")["gene"]
    return {number: _in_species(table.get_group(number), species) for number in CLUSTER_WEIGHTS["smart_overall"]}


def comparison_lists() -> pd.DataFrame:
    """The other signatures that the SMaRT paper compares with: `signature`, `part`, `weight` and `gene`."""
    return pd.read_csv(RESOURCES / "signatures" / "comparison.csv")


class Smart(Method):
    title = "SMaRT"
    citation = (
        "Ghosh P, Sahoo D, et al. (2023). Machine learning identifies signatures of macrophage reactivity and "
        "tolerance that predict disease outcomes. eBioMedicine."
    )
    relative = True

    def __init__(self, species: str) -> None:
        super().__init__(species)
        parts = self._parts()
        self.columns = list(parts)
        self.genes = np.unique(np.concatenate([members for own in parts.values() for _, members in own]))
        self._weights, self._sizes = (
            np.column_stack(
                [sum(form(weight) * np.isin(self.genes, members) for weight, members in own) for own in parts.values()]
            )
            for form in (float, abs)
        )

    def _parts(self) -> dict[str, list[tuple[float, np.ndarray]]]:
        """For each score, its gene lists with their weights."""
        members = clusters(self.species)
        return {
            name: [(weight, members[number]) for number, weight in own.items()] for name, own in CLUSTER_WEIGHTS.items()
        }

    def noise_margins(self) -> dict[str, float]:
        """The authors' margin: what half a log2 unit in every gene makes of each score."""
        steps = MARGIN / np.where(self._sd > 0, 3 * self._sd, np.inf)
        return dict(zip(self.columns, np.sqrt(steps**2 @ self._sizes).tolist(), strict=True))

    def _log2(self, block: Block) -> sparse.csr_array:
        values = block.take_normalised(self.genes)
        values.data = np.log2(1 + values.data)
        return values

    def gather(self, block: Block, members: np.ndarray) -> Sums:
        values = self._log2(block)
        values = values if members.all() else values[members]
        size = len(self.genes)
        place = values.indices * _BINS + np.minimum(values.data * (_BINS / _TOP), _BINS - 1).astype(np.int32)
        return {
            "measured": members.sum() * (block.panel.columns(self.genes) >= 0),
            "counts": np.bincount(place, minlength=size * _BINS).reshape(size, -1).astype(np.int32),
            "sums": np.bincount(place, values.data, size * _BINS).reshape(size, -1),
            "squares": np.bincount(values.indices, values.data**2, size),
        }

    def finish(self, sums: Sums, cohort: int) -> None:
        present = sums["measured"] == cohort
        self.cover(self.genes, present, self._sizes.T)
        sums["counts"][:, 0] += cohort - sums["counts"].sum(axis=1)
        mean = sums["sums"].sum(axis=1) / cohort
        variance = sums["squares"] / cohort - mean**2
        self._sd = np.sqrt(np.where(present & (variance > 1e-10), variance, 0))
        self._thresholds = step_thresholds(sums["counts"], sums["sums"])

    def score(self, block: Block) -> Columns:
        scores = composite(self._log2(block), self._thresholds, self._sd, self._weights)
        return dict(zip(self.columns, scores.T, strict=True))

    def table(self, scores: Columns) -> dict[str, Any]:
        published = self.columns == list(CLUSTER_WEIGHTS)
        return scores | ({"smart_quadrant": quadrants(scores["smart_c13"], scores["smart_c14_3"])} if published else {})

    def describe(self) -> str:
        return (
            "SMaRT composite scores (Ghosh et al. 2023) were computed on log2(1 + TPM), or log2(1 + counts per "
            "10,000) for single-cell counts, and are relative to the macrophages of this data set."
        )


class ComparisonSignatures(Smart):
    """Four published polarisation signatures, scored as SMaRT scores them: low is M1-like."""

    title = "Comparison signatures"
    citation = "Signatures: Becker (PMID 26302899), Bell (26986567), Coates (18199539) and Martinez (17082649)."

    def _parts(self) -> dict[str, list[tuple[float, np.ndarray]]]:
        table = comparison_lists().groupby("signature")
        return {
            name.lower().rstrip("0123456789"): [
                (part["weight"].iloc[0], _in_species(part["gene"], self.species))
                for _, part in table.get_group(name).groupby("part")
            ]
            for name in ("Becker", "Bell2016", "Coates", "Martinez")
        }

    def describe(self) -> str:
        return (
            "The Becker, Bell, Coates and Martinez signatures were scored by SMaRT's formula, relative to this "
            "data set."
        )


class OwnPath(Trained, Smart):
    """A path through the user's own network. A step counts by the mean of its genes, whatever their number."""

    title = "Network path"

    def __init__(self, species: str, model: ModelFile) -> None:
        self.model, self._steps = model, []
        for step in model.settings["steps"]:
            members = _in_species(pd.Series(step["genes"], dtype=object), species, self.source)
            if len(members := members[members >= 0]):
                self._steps.append((step["weight"] / len(members), members))
        if not self._steps:
            raise InputError(f"None of the model's {self.source} genes has a {species} counterpart.")
        super().__init__(species)

    def _parts(self) -> dict[str, list[tuple[float, np.ndarray]]]:
        sides = {
            "network_path_positive": [step for step in self._steps if step[0] > 0],
            "network_path_negative": [step for step in self._steps if step[0] < 0],
        }
        return {"network_path": self._steps} | (sides if all(sides.values()) else {})

    def noise_margins(self) -> dict[str, float]:
        return {}  # The authors' margin is defined for sums.

    def describe(self) -> str:
        return (
            f"A path through a Boolean network of {self.origin()} was scored by SMaRT's formula (Ghosh et al. 2023), "
            "with the mean of each step's genes, relative to the macrophages of this data set."
        )
