"""Labelled traces made ready for one method: the common start of `nfkb train` and `nfkb map`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, choose
from macstate.core.result import Check
from macstate.nfkb.learn import classifier, evaluation, importance
from macstate.nfkb.learn.cells import Cells, hours_of, in_chunks
from macstate.nfkb.learn.classifier import Classifier
from macstate.nfkb.learn.evaluation import Evaluation
from macstate.nfkb.learn.jobs import Jobs, Plan
from macstate.nfkb.learn.labels import Labels
from macstate.nfkb.learn.methods import DEFAULT, METHODS, Training
from macstate.nfkb.learn.networks import MOST_EPOCHS
from macstate.nfkb.traces import Traces

# Training holds about 15 kB for each cell and thread.
MOST_CELLS = 200_000
_ALL = slice(None)


@dataclass
class Study:
    cells: Cells
    labels: Labels
    """Of the used cells."""
    method: str
    seed: int
    epochs: int

    @classmethod
    def of(
        cls,
        traces: Traces,
        label: str,
        *,
        within: str | None = None,
        replicate: str | None = None,
        hours: float | None = None,
        method: str = DEFAULT,
        seed: int = 0,
        epochs: int = MOST_EPOCHS,
    ) -> "Study":
        method = choose(method, METHODS, "method")
        if epochs < 1:
            raise InputError(f"--epochs must be 1 or more, not {epochs}.")
        if len(traces) > MOST_CELLS:
            raise InputError(f"Training takes up to {MOST_CELLS:,} cells, not {len(traces):,}. Choose with --subset.")
        labels = Labels.of(traces.design(within=within, replicate=replicate), label)
        cells = Cells.for_training(traces, labels.known, hours)
        if not cells.used.any():
            raise InputError(f"No labelled cell has {hours_of(cells.frames)} with few gaps. Ask for fewer --hours.")
        named, labels = labels.label[labels.known].unique(), labels.take(cells.used)
        if len(lost := named[~named.isin(labels.classes)]):
            causes = [check.message for check in cells.checks()] or ["Their traces are empty or constant."]
            raise InputError(f"No cell of class {lost[0]!r} can be used. {' '.join(causes)} See --hours and --subset.")
        labels.refuse_unfit()
        return cls(cells, labels, method, seed, epochs)

    @cached_property
    def _training(self) -> Training:
        method = METHODS[self.method]
        values = np.concatenate(in_chunks(method.expand, method.inputs(self.cells)))
        return Training(self.cells.x, values, self.labels.codes, len(self.labels.classes), self.seed, self.epochs)

    @cached_property
    def _features(self) -> pd.DataFrame:
        """Pruned once, blind to the labels, so that strata can be compared. No score rests on this."""
        return importance.pruned(self.cells.library, self.seed)

    def learn(self, jobs: Jobs, ligand: str | None, explain: bool) -> tuple[Classifier, Evaluation, pd.DataFrame]:
        """The classifier of all the cells, how good such a one is and, to `explain` it, the features' importances."""
        explaining = self.explaining() if explain else Plan([], pd.DataFrame)
        shap, parts, judged = jobs.run(
            explaining, classifier.plan(self.method, self._training, self.labels), self.judging()
        )
        return Classifier.trained(self.method, self.cells, parts, judged, ligand), judged, shap

    def judging(self, rows: np.ndarray | slice = _ALL) -> Plan:
        labels = self.labels.take(rows)
        cells = replace(self._training.take(rows), labels=labels.codes, classes=len(labels.classes))
        return evaluation.plan(self.method, cells, labels)

    def explaining(self, rows: np.ndarray | slice = _ALL) -> Plan:
        labels = self.labels.take(rows)
        return importance.plan(self._features.iloc[rows], labels.codes, labels.classes, self.seed)

    def identity(self) -> tuple[object, ...]:
        """All that the fits depend on."""
        source, labels = self.cells.source, self.labels
        codes = (own.codes for own in (labels.label, labels.stratum, labels.replicate))
        return self.cells.x, source.noise, source.calibrated, *codes, self.cells.scale, self.decisions()

    def checks(self) -> list[Check]:
        source, checks = self.cells.source, self.cells.checks()
        if source.frames[self.cells.used].max() > self.cells.frames == source.frames[self.cells.used].min():
            message = f"Every cell was cut to the shortest recording, {hours_of(self.cells.frames)}. See --hours."
            checks.append(Check("Length", "warn", message))
        return [*source.checks, *checks]

    def decisions(self) -> dict[str, Any]:
        own = {"method": self.method, "frames_used": self.cells.frames, "seed": self.seed}
        epochs = {"epochs": self.epochs} if self.method in ("lstm", "dense") else {}
        return self.cells.source.decisions | self.labels.columns | own | epochs
