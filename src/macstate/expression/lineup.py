"""Which methods a run of `profile` uses, and on which models."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from macstate.core.design import names_in
from macstate.core.errors import InputError, choose
from macstate.core.modelfile import ModelFile
from macstate.expression.dataset import Dataset
from macstate.expression.methods import Method, macidr, macspectrum, signature, smart
from macstate.expression.methods.gene_levels import GeneLevels
from macstate.expression.methods.gene_sets import GeneLists, GeneSets
from macstate.expression.methods.state import State, TooFewGenes
from macstate.expression.state.model import KIND, from_file, shipped_file

PUBLISHED: dict[str, type[Method]] = {
    "smart": smart.Smart,
    "macidr": macidr.Macidr,
    "macspectrum": macspectrum.MacSpectrum,
    "comparison": smart.ComparisonSignatures,
}
# By the kind of a user's model. One that has a published method's name takes its place.
_TRAINED: dict[str, tuple[str, Any]] = {
    macidr.KIND: ("macidr", macidr.TrainedMacidr),
    macspectrum.KIND: ("macspectrum", macspectrum.TrainedMacSpectrum),
    smart.KIND: ("model", smart.OwnPath),
    signature.KIND: ("model", signature.Signature),
}


@dataclass(frozen=True)
class Request:
    """The options that choose the methods. They are checked before any input is read."""

    names: list[str]
    model: ModelFile | None
    gene_sets: GeneLists | None
    original_reference: Path | None

    @classmethod
    def of(
        cls,
        methods: str | Iterable[str],
        model: str | os.PathLike[str] | ModelFile | None,
        gene_sets: GeneLists | None,
        original_reference: str | os.PathLike[str] | None,
    ) -> "Request":
        known = [KIND, *PUBLISHED]
        wanted = {choose(name, known, "method") for name in names_in(methods)}
        file = model if model is None or isinstance(model, ModelFile) else ModelFile.load(Path(model))
        if file and file.kind not in (KIND, *_TRAINED):
            raise InputError(f"This is a {file.kind!r} model, which does not score expression.")
        if original_reference and file and file.kind == macspectrum.KIND:
            raise InputError("--model and --macspectrum-reference each give a MacSpectrum reference. Choose one.")
        if not wanted and not file and gene_sets is None:
            raise InputError("Choose at least one method.")
        wanted |= {"macspectrum"} if original_reference else set()
        wanted |= {KIND} if file and file.kind == KIND else set()
        folder = Path(original_reference) if original_reference else None
        return cls([name for name in known if name in wanted], file, gene_sets, folder)


class Lineup:
    """The methods, set up for one data set. `genes` are covariates, whose levels are wanted."""

    def __init__(self, request: Request, dataset: Dataset, genes: Sequence[str], pooling: bool) -> None:
        species, model = dataset.species, request.model
        self._names = request.names
        self._trained = model if model and model.kind != KIND else None
        self._state_file = model if model and model.kind == KIND else shipped_file(species)

        self.state: State | None = None
        """Even if its calls are not wanted, it tells the other methods which samples are macrophages."""
        try:
            self.state = State.checked(from_file(self._state_file), dataset)
        except TooFewGenes:  # The published methods may still have enough.
            if KIND in request.names or pooling:
                raise
        self.reported = self.state if KIND in request.names else None

        self.others = {name: PUBLISHED[name](species) for name in request.names if name != KIND}
        if request.original_reference:
            self.others["macspectrum"] = macspectrum.OriginalMacSpectrum(species, request.original_reference)
        if request.gene_sets is not None:
            self.others["gene sets"] = GeneSets(species, request.gene_sets)
        if genes:
            self.others["genes"] = GeneLevels(species, genes)
        if self._trained:
            name, kind = _TRAINED[self._trained.kind]
            self.others[name] = kind(species, self._trained)

    @property
    def methods(self) -> list[Method]:
        return list(self.others.values())

    @property
    def scored(self) -> dict[str, Method]:
        """After the run: the methods that gave every macrophage a score."""
        return {name: method for name, method in self.others.items() if not method.left_empty}

    def decisions(self) -> dict[str, Any]:
        composites = [method for method in self.scored.values() if isinstance(method, smart.Smart)]
        return {
            "methods": self._names,
            "relative_to_cohort": [name for method in self.methods if method.relative for name in method.columns],
            "noise_margins": {name: size for method in composites for name, size in method.noise_margins().items()},
            "model": self._state_file.provenance,
            **({"trained_model": {"kind": self._trained.kind, **self._trained.provenance}} if self._trained else {}),
        }
