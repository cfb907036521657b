"""A trained classifier: making it, saving it, and calling new cells with it."""

import os
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from macstate._version import __version__
from macstate.core.errors import InputError, listing
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check
from macstate.nfkb.learn import Arrays, clock, descriptors, novelty
from macstate.nfkb.learn.calibration import tempered
from macstate.nfkb.learn.cells import FRAMES_PER_HOUR, SHORTFALL, Cells, hours_of, in_chunks, recorded
from macstate.nfkb.learn.evaluation import Evaluation
from macstate.nfkb.learn.jobs import Plan
from macstate.nfkb.learn.labels import Labels
from macstate.nfkb.learn.methods import METHODS, Training
from macstate.nfkb.ligands import given_ligands
from macstate.nfkb.traces import Traces
from macstate.resources import RESOURCES

KIND = "nfkb classifier"
SHIPPED_LIGAND, SHIPPED_HOURS = "Pam3CSK", (8, 4, 2)
_LEAST_LEAD = 0.05
ModelSource = str | os.PathLike[str] | ModelFile | None


@dataclass(frozen=True)
class Settings:
    method: str
    label: str
    classes: list[str]
    frames: int
    scale: float
    calibrated: bool
    """Whether the training cells were in background SDs."""
    gain: float | None
    """The factor that the reader applied to them, if it was one for all."""
    ligand: str | None
    """What they were all given, if that is known."""
    temperature: float
    least_lead: float
    """An experiment is called if its best class leads by more: by more than any wrong held-out call did."""
    descriptors: int = descriptors.VERSION


class Judged(NamedTuple):
    """What a classifier sees in cells, a row each."""

    probabilities: np.ndarray
    likenesses: np.ndarray
    """For `clock.clearance`."""
    novelty: np.ndarray
    views: dict[str, np.ndarray]
    """For `novelty.of_experiments`."""


@dataclass(frozen=True)
class Classifier:
    settings: Settings
    parts: dict[str, Arrays]
    """The arrays of the `method`, of the `novelty` and `clock` tests and, if there is one, of the `landscape`."""
    provenance: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def trained(
        cls, method: str, cells: Cells, parts: dict[str, Arrays], judged: Evaluation, ligand: str | None
    ) -> "Classifier":
        labels, source, experiments = judged.labels, cells.source, judged.experiments
        ligands, gain = given_ligands(source.take(cells.used).design(), ligand), source.decisions.get("gain", 1.0)
        settings = Settings(
            method=method,
            label=labels.columns["label"],
            classes=labels.classes,
            frames=cells.frames,
            scale=cells.scale,
            calibrated=bool(source.calibrated[cells.used].all()),
            gain=gain if isinstance(gain, float) else None,
            ligand=ligands[0] if len(ligands) == 1 else None,
            temperature=judged.strictest.temperature,
            least_lead=max([_LEAST_LEAD, *experiments["lead"][experiments["call"] != experiments["label"]]]),
        )
        trained_on = [Path(name).name for name in source.inputs]
        return cls(settings, parts, {"macstate": __version__, "trained_on": trained_on, **judged.headline()})

    def to_file(self) -> ModelFile:
        arrays = {f"{part}.{name}": own[name] for part, own in self.parts.items() for name in sorted(own)}
        return ModelFile(KIND, asdict(self.settings), arrays, self.provenance)

    @classmethod
    def load(cls, model: str | os.PathLike[str] | ModelFile) -> "Classifier":
        if not isinstance(model, ModelFile):
            model = ModelFile.load(Path(model))
        if model.kind != KIND:
            raise InputError(f"That is a {model.kind!r} model. Give one from `macstate nfkb train` or `nfkb map`.")
        if model.settings.get("descriptors") != descriptors.VERSION or model.settings.get("method") not in METHODS:
            raise InputError(f"That model is from macstate {model.provenance.get('macstate')}. Train it again.")
        parts: dict[str, Any] = {}
        for key, values in model.arrays.items():
            part, _, name = key.partition(".")
            parts.setdefault(part, {})[name] = values
        return cls(Settings(**model.settings), parts, model.provenance)

    def cells(self, traces: Traces) -> Cells:
        """The traces as the model takes them. Those that it cannot take at all are refused."""
        own = self.settings
        if own.calibrated and not traces.calibrated[traces.usable].all():
            advice = f"--gain {own.gain:.6g}, as in training" if own.gain not in (1, None) else "--gain FACTOR"
            raise InputError(
                f"The model takes values in background SDs, in which strong responses reach about 5, and these are in "
                f"{traces.unit}. Convert them with {advice}."
            )
        cells = Cells.of(traces, own.frames, own.scale)
        if not cells.used.any():
            longest = np.isfinite(traces.x).sum(axis=1).max()
            raise InputError(
                f"The model needs {hours_of(own.frames)} of each cell with few gaps, and the fullest trace has "
                f"{hours_of(longest)}. Train a model for shorter traces, with `macstate nfkb train --hours`."
            )
        return cells

    def unit_checks(self, traces: Traces) -> list[Check]:
        gain = traces.decisions.get("gain", 1.0)
        if self.settings.gain in (None, gain) or (self.settings.gain == 1 and self.settings.calibrated):
            return []
        message = f"The training cells were read with --gain {self.settings.gain:.6g}, and these with another."
        return [Check("Units", "warn", message)]

    def judge(self, cells: Cells) -> Judged:
        method = METHODS[self.settings.method]
        x, inputs = cells.x, method.inputs(cells)

        def chunk(rows: np.ndarray) -> list[np.ndarray]:
            values, views = method.expand(inputs[rows]), novelty.views(x[rows])
            described = values if method.expand is descriptors.describe else descriptors.describe(x[rows])
            return [
                tempered(method.probabilities(self.parts["method"], values), self.settings.temperature),
                clock.likeness(self.parts["clock"], described),
                novelty.of_cells(self.parts["novelty"], views),
                *views.values(),
            ]

        chunks = in_chunks(chunk, np.arange(len(x)))
        probabilities, likenesses, strange, *views = map(np.concatenate, zip(*chunks, strict=True))
        return Judged(probabilities, likenesses, strange, dict(zip(novelty.VIEWS, views, strict=True)))

    def credentials(self) -> str:
        known = self.provenance
        start = f"The model was trained on {known['cells']:,} cells, with a macro-F1 of"
        if known["macro_f1_grouped"] is None:
            return f"{start} {known['macro_f1']:.2f} on held-out cells. It was never tested on another replicate."
        return (
            f"{start} {known['macro_f1_grouped']:.2f} for single cells of held-out replicates, and named "
            f"{known['experiments_named']} of {known['experiments']} held-out experiments."
        )


def plan(method: str, cells: Training, labels: Labels) -> Plan:
    """For a classifier's `parts`."""
    tasks = {
        "method": partial(METHODS[method].fit, cells),
        "clock": partial(clock.fit, cells.x, cells.labels, cells.seed),
        "novelty": partial(novelty.fit, cells.x, cells.labels, labels.experiment, labels.grouped_folds, cells.seed),
    }
    return Plan(list(tasks.values()), lambda parts: dict(zip(tasks, parts, strict=True)))


def shipped_path(hours: int) -> Path:
    return RESOURCES / "nfkb" / f"pam3csk_{hours}h.npz"


def classifier_for(traces: Traces, model: ModelSource, ligand: str | None) -> Classifier:
    """The given model, or the longest shipped one that the recordings reach. Another ligand than its own is refused."""
    ligands = given_ligands(traces.design(), ligand)
    if model is None:
        if not ligands:
            raise InputError(
                f"Say what the cells were given, with --ligand. The shipped model knows only responses to "
                f"{SHIPPED_LIGAND}; for any other, give your own from `macstate nfkb train`, with --model."
            )
        model = shipped_path(_shipped_hours(traces))
    classifier = Classifier.load(model)
    own = classifier.settings.ligand
    if own and (others := [name for name in ligands if name.casefold() != own.casefold()]):
        raise InputError(
            f"The model knows only responses to {own}, and would misread those to {listing(others)}. Keep the {own} "
            "cells with --subset, or train a model on your ligand with `macstate nfkb train`."
            + f" If all were given {own}, say so with --ligand."
            * (ligand is None)
        )
    return classifier


def _shipped_hours(traces: Traces) -> int:
    """One model for all cells, so that their calls can be compared. Recordings too short for any have no say."""
    reached = (recorded(traces)[traces.usable] + SHORTFALL - 1) // FRAMES_PER_HOUR
    shortest = min(np.unique(reached[reached >= min(SHIPPED_HOURS)]), default=min(SHIPPED_HOURS))
    return max(hours for hours in SHIPPED_HOURS if hours <= shortest)
