"""MacSpectrum: a polarisation index (MPI) and a differentiation index (AMDI), relative to the cohort."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.errors import InputError, choose
from macstate.core.memo import Memo
from macstate.core.modelfile import ModelFile
from macstate.core.tables import read_frame
from macstate.expression import genes
from macstate.expression.block import Block, Panel
from macstate.expression.methods import Columns, Method, Sums
from macstate.expression.methods.trained import Trained
from macstate.resources import RESOURCES

REGIONS = ["pre-activation", "transitional M1-like", "M2-like", "M1-like"]
KIND = "macspectrum"
ORIGINAL_AXIS = 0.991414467, -0.0185412856
"""The a and c of the original reference's polarisation axis, a r1 + r2 + c = 0."""
VECTORS = ["m0", "m1", "m2"]


def cosines(values: np.ndarray | sparse.csr_array, mean: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Samples x (r0, r1, r2), from linear values (samples x genes) and the genes' cohort means.

    `reference` is genes x (m0, m1, m2), NaN where a gene is not in that vector. Centring is done on the
    products, so sparse values stay sparse.
    """
    used, vectors = np.isfinite(reference).astype(float), np.nan_to_num(reference)
    values = sparse.csr_array(values)
    crossed, aligned = np.hsplit(values @ np.hstack([mean[:, None] * used, vectors]), 2)
    squared = sparse.csr_array((values.data**2, values.indices, values.indptr), values.shape)
    squares = squared @ used - 2 * crossed + mean**2 @ used
    length = np.sqrt(np.where(squares > 1e-12 * (mean**2 @ used), squares, np.nan))
    return (aligned - mean @ vectors) / (length * np.linalg.norm(vectors, axis=0))


def indices(
    values: np.ndarray | sparse.csr_array, mean: np.ndarray, reference: np.ndarray, axis: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """MPI and AMDI, from what `cosines` takes."""
    return project(cosines(values, mean, reference), axis)


def project(similarities: np.ndarray, axis: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """MPI and AMDI, from what `cosines` gives."""
    r0, r1, r2 = similarities.T
    a, c = axis
    n = 1 + a**2
    along = np.abs(r1 + 1 - a * (r2 - (a - c))) / np.sqrt(n)
    # The original's code shortens the axis by the distance from it, which moves MPI by 0.02 at most.
    off_axis = (a * r1 + r2 + c) ** 2 / n if axis == ORIGINAL_AXIS else 0
    return 100 * along / np.sqrt(4 * n - off_axis) - 50, -50 * r0


def to_file(species: str, reference: pd.DataFrame, axis: tuple[float, float], provenance: dict) -> ModelFile:
    """`reference` is symbols x VECTORS."""
    settings = {"species": species, "axis": list(axis), "genes": list(reference.index)}
    return ModelFile(KIND, settings, {"reference": reference[VECTORS].to_numpy()}, provenance)


@cache
def _open_model() -> ModelFile:
    return ModelFile.load(RESOURCES / "signatures" / "macspectrum_open.npz")


def open_reference() -> pd.DataFrame:
    return _vectors(_open_model())


def _vectors(model: ModelFile) -> pd.DataFrame:
    return pd.DataFrame(model.arrays["reference"], pd.Index(model.settings["genes"], name="gene"), VECTORS)


class MacSpectrum(Method):
    title = "MacSpectrum"
    citation = (
        "Li C, Menoret A, Farragher C, et al. (2019). Single-cell transcriptomics-based MacSpectrum reveals "
        "macrophage activation signatures in diseases. JCI Insight. doi:10.1172/jci.insight.126453"
    )
    relative = True
    columns = ["mpi", "amdi", "macspectrum_region"]  # noqa: RUF012
    categories = {"macspectrum_region": REGIONS}  # noqa: RUF012

    def __init__(self, species: str, model: ModelFile | None = None) -> None:
        super().__init__(species)
        self.model = model or _open_model()
        reference, source = _vectors(self.model), self.model.settings["species"]
        own = genes.translate(genes.by_symbol(reference.index.to_numpy(), source), source, species)
        # Paralogues that share one orthologue are added up, as their reads would be.
        merged = reference.groupby(own).sum(min_count=1).drop(-1, errors="ignore")
        self.genes, self._reference = merged.index.to_numpy(), merged.to_numpy()
        self._axis = tuple(self.model.settings["axis"])

    def _values(self, block: Block) -> sparse.csr_array:
        return block.take_normalised(self.genes)

    def _measured(self, panel: Panel) -> np.ndarray:
        return panel.columns(self.genes) >= 0

    @property
    def _targets(self) -> np.ndarray:
        """The gene of each row of the reference."""
        return self.genes

    def gather(self, block: Block, members: np.ndarray) -> Sums:
        return {
            "measured": members.sum() * self._measured(block.panel),
            "sums": members @ self._values(block),
        }

    def finish(self, sums: Sums, cohort: int) -> None:
        present = sums["measured"] == cohort
        self.cover(self._targets, present, np.nan_to_num(self._reference.T) ** 2)
        self._mean = sums["sums"] / cohort
        self._reference = np.where(present[:, None], self._reference, np.nan)

    def score(self, block: Block) -> Columns:
        mpi, amdi = indices(self._values(block), self._mean, self._reference, self._axis)
        region = np.where(np.isnan(mpi + amdi), np.nan, (mpi > 0) + 2 * (amdi > 0))
        return {"mpi": mpi, "amdi": amdi, "macspectrum_region": region}

    def describe(self) -> str:
        return (
            "MPI and AMDI follow MacSpectrum (Li et al. 2019), with macstate's open reference vectors on the "
            "published genes, and are relative to the macrophages of this data set."
        )


class TrainedMacSpectrum(Trained, MacSpectrum):
    title = "Your MacSpectrum reference"

    def describe(self) -> str:
        return (
            f"MPI and AMDI follow MacSpectrum (Li et al. 2019), with a reference built from {self.origin()}, "
            "and are relative to the macrophages of this data set."
        )


class OriginalMacSpectrum(MacSpectrum):
    """The authors' vectors, from the user's own copy, used as their code does: on every sample, as given."""

    on_everyone = True
    least_coverage = 1e-9  # The authors score whatever genes there are, and here the aim is their numbers.

    def __init__(self, species: str, folder: Path) -> None:
        Method.__init__(self, species)
        tables = [
            _read(folder / "amdsg_reference.csv", ["m0"]),
            _read(folder / "psg_reference.csv", ["m1", "m2"]),
        ]
        reference = pd.concat(tables, axis=1)
        self._reference, self._axis = reference.to_numpy(), ORIGINAL_AXIS
        mouse = reference.index.to_numpy()
        if species == "mouse":
            own, target = genes.by_any_id(mouse, "mouse"), np.arange(len(mouse))
        elif (path := folder / "human_to_mouse.csv").exists():
            pairs = read_frame(path).iloc[:, :2].pipe(lambda table: table.drop_duplicates(table.columns[0]))
            own = genes.by_any_id(pairs.iloc[:, 0], "human")
            target = reference.index.get_indexer(pairs.iloc[:, 1])
        else:
            own, target = (
                genes.translate(genes.by_any_id(mouse, "mouse"), "mouse", "human"),
                np.arange(len(mouse)),
            )
        self._pairs = (
            pd.DataFrame({"gene": own, "target": target}).query("gene >= 0 and target >= 0").drop_duplicates("gene")
        )
        self.genes = self._pairs["gene"].to_numpy()
        self._chosen = Memo(self._choose)

    def _first(self, pairs: pd.DataFrame) -> np.ndarray:
        first = pairs.drop_duplicates("target").set_index("target")["gene"]
        return first.reindex(range(len(self._reference)), fill_value=-1).to_numpy()

    def _choose(self, panel: Panel) -> np.ndarray:
        """Of several genes with one mouse id, the authors keep the file's first."""
        pairs = self._pairs.assign(column=panel.columns(self._pairs["gene"].to_numpy()))
        return self._first(pairs[pairs["column"] >= 0].sort_values("column"))

    def _values(self, block: Block) -> sparse.csr_array:
        return block.take(self._chosen(block.panel)).astype(float)

    def _measured(self, panel: Panel) -> np.ndarray:
        return self._chosen(panel) >= 0

    @property
    def _targets(self) -> np.ndarray:
        return self._first(self._pairs)

    def describe(self) -> str:
        return (
            "MPI and AMDI were computed as in MacSpectrum (Li et al. 2019), with the original reference vectors, "
            "on linear values without further normalisation, and are relative to all samples of this data set."
        )


def _read(path: Path, vectors: list[str]) -> pd.DataFrame:
    table = read_frame(path)
    table = table.set_index(table.columns[0])[
        [choose(name, table.columns[1:], f"column in {path} called") for name in vectors]
    ]
    try:
        return table[~table.index.duplicated()].astype(float)
    except ValueError as error:
        raise InputError(f"{path} must hold numbers beside its gene ids: {error}.") from error
