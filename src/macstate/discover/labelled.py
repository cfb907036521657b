"""Samples with a label and a study: what training and the meta-analysis start from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.design import Conditions, Design, Sheet
from macstate.core.errors import InputError, listing
from macstate.core.result import Check, Report, Result
from macstate.expression.dataset import Dataset, open_dataset
from macstate.report.page import render

LEAST_SAMPLES = 2
MOST_STATES = 30


@dataclass(frozen=True)
class Labelled:
    dataset: Dataset
    design: Design
    label: str
    study: str | None
    used: np.ndarray
    """Which of the data set's samples take part."""
    rows: pd.DataFrame
    """The `study` and `label` of each of those."""
    checks: list[Check]

    @classmethod
    def read(
        cls, data: Any, samples: Sheet | None, label: str, study: str | None, subset: Conditions | None, **reading: Any
    ) -> "Labelled":
        dataset = open_dataset(data, **reading)
        design = Design.build(dataset.columns(), samples)
        label, study = design.column(label), study and design.column(study)
        columns = {"study": design.labels(study) if study else "all", "label": design.labels(label)}
        table, chosen = pd.DataFrame(columns, dataset.samples).astype(object), design.select(subset)
        used = chosen & table.notna().all(axis=1).to_numpy()
        needed = " and ".join(map(repr, filter(None, [label, study])))
        if not used.any():
            raise InputError(f"No {dataset.unit} has a value for {needed}.")
        checks = [check for part in dataset.parts for check in part.checks()] + design.checks
        if len(blank := table.index[chosen & ~used]):
            message = f"{len(blank):,} {dataset.unit}s lack a value for {needed}, and are left out: {listing(blank)}."
            checks.append(Check("Blank labels", "warn", message))
        return cls(dataset, design, label, study, used, table[used], checks)

    def only(self, keep: np.ndarray) -> "Labelled":
        """`keep` has a value for each of `rows`."""
        return replace(self, used=self.spread(keep), rows=self.rows[keep])

    def spread(self, keep: np.ndarray) -> np.ndarray:
        """A choice among `rows` as one among all of the data set's samples."""
        chosen = self.used.copy()
        chosen[self.used] = keep
        return chosen

    def level(self, value: str) -> str:
        """The label that the user means."""
        return self.design.level(self.label, str(value))

    @property
    def studies(self) -> np.ndarray:
        """Each row's study, as a number from 0."""
        return pd.factorize(self.rows["study"])[0]

    def describe(self) -> str:
        count = self.rows["study"].nunique()
        of_studies = f" of {count} studies" if count > 1 else ""
        return f"{len(self.rows):,} {self.dataset.species} {self.dataset.unit}s{of_studies}"

    def provenance(self, command: str) -> dict[str, Any]:
        return {
            "built_by": f"macstate {__version__} {command}",
            "trained_on": self.describe(),
            "samples": {str(name): int(count) for name, count in self.rows["label"].value_counts().items()},
            "studies": self.rows["study"].nunique(),
        }

    def refuse_unteachable(self, least_states: int) -> None:
        counts = self.rows["label"].value_counts()
        if not least_states <= len(counts) <= MOST_STATES:
            raise InputError(
                f"Column {self.label!r} has {len(counts):,} different labels ({listing(counts.index, 3)}), and this "
                f"takes {least_states} to {MOST_STATES}."
            )
        if len(few := counts.index[counts < LEAST_SAMPLES]):
            raise InputError(
                f"Too few samples: each state needs {LEAST_SAMPLES}, and there is only one of {listing(few)}. Add "
                "another, or leave its label blank."
            )

    def seen_once(self) -> list[Check]:
        """With one study in all, the accuracy already comes with that caution."""
        once = self.rows.groupby("label")["study"].nunique().loc[lambda studies: studies == 1].index
        message = (
            f"Seen in one study only: {listing(once)}. What is learned from it cannot be told from that study's "
            "quirks, and a new state among these is always wrong when its study is left out. Add a second study."
        )
        return [Check("Studies", "warn", message)] if len(once) and self.studies.any() else []

    def result(
        self, report: Callable[[Result], Report], checks: list[Check], decisions: dict[str, Any], **parts: Any
    ) -> Result:
        inputs = self.dataset.parts
        return Result(
            inputs=[part.source.path for part in inputs],
            decisions={"inputs": [part.decisions() for part in inputs], "label": self.label, "study": self.study}
            | decisions,
            checks=self.checks + checks,
            page=lambda result: render(result, report(result)),
            **parts,
        )
