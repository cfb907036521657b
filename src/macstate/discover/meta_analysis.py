"""`meta_analysis`: the genes that respond alike to a stimulus in several studies, and their signature."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.design import Conditions, Sheet, names_in
from macstate.core.errors import InputError, listing
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.discover.labelled import MOST_STATES, Labelled
from macstate.discover.matrix import measured_genes
from macstate.discover.meta.report import report
from macstate.discover.meta.signature import LEAST_GENES
from macstate.discover.meta.studies import compare
from macstate.discover.meta.tables import FDR, Tables, pooled_tables
from macstate.expression.genes import by_any_id, symbols
from macstate.expression.methods import signature
from macstate.expression.state.model import REST

MOST_COMPARISONS = 500
_BYTES_AN_EFFECT = 150
_ADVISED_STUDIES = 4
_OPPOSED, _COPIED = 0.25, 0.95  # An AUC, and a rank correlation.


@command
def meta_analysis(
    data: Any,
    *,
    label: str,
    samples: Sheet | None = None,
    study: str = "file",
    control: str = REST,
    pair: str | None = None,
    replicate: str | None = None,
    min_studies: int = 2,
    genes: str | Iterable[str] = (),
    as_published: bool = False,
    subset: Conditions | None = None,
    **reading: Any,
) -> Result:
    """Compare each state with the controls inside each study, and pool the studies by a random-effects model.

    Parameters
    ----------
    data, samples, subset
        As for `profile`, and so are `species`, `scale`, `layer`, `assay` and `platform`. The studies may be in one
        file or several, on different platforms, scales and kinds of gene id.
    label, control
        The column of states, and its value for untreated samples. Each study needs its own controls.
    study
        The column of studies. By default each file is one.
    pair, replicate
        The column of donors, and the column that says which single cells form one sample.
    min_studies
        A gene is pooled if this many of a state's studies measure it, or all of them if they are fewer.
    genes
        Genes to draw forest plots of, beside each state's strongest.
    as_published
        Give the paper's numbers: log values are not normalised, and g is 0 for three samples and fourfold for two.

    Returns
    -------
    `result["effects"]` has each gene's pooled Hedges' g in each state, with its 95% interval, heterogeneity and
    adjusted p. `result.model` holds each state's signature, for `profile(model=...)`.
    """
    if min_studies < 1:
        raise InputError("--min-studies must be 1 or more.")
    labelled = Labelled.read(data, samples, label, study, subset, **reading)
    control, species, measured = labelled.level(control), labelled.dataset.species, measured_genes(labelled.dataset)
    _refuse_design(labelled, control, len(measured))
    if (asked := by_any_id(names := names_in(genes), species)).min(initial=0) < 0:
        raise InputError(f"--genes names {listing(np.array(names)[asked < 0])}, which is no {species} gene.")
    comparisons, checks = compare(labelled, control, pair, replicate, as_published)
    studies = {own.study.name: own.study.summary for own in comparisons}
    if len(studies) < 2:
        reasons = " ".join(check.message for check in checks)
        raise InputError(f"A meta-analysis needs two studies, and {len(studies)} can be used. {reasons}")

    tables = pooled_tables(comparisons, pd.Index(symbols(species)[measured]), min_studies)
    if tables["effects"].empty:
        raise InputError(f"No gene is expressed in {min_studies} studies of one state. Check their genes and ids.")
    tables["studies"] = pd.DataFrame.from_dict(studies, orient="index").rename_axis("study")
    compared = [(own.study.name, name) for own in comparisons for name in (control, own.state)]
    used = labelled.only(pd.MultiIndex.from_frame(labelled.rows).isin(compared))
    provenance = used.provenance("meta-analysis") | {"control": control}
    options = {"control": control, "pair": pair, "replicate": replicate, "min_studies": min_studies}
    return labelled.result(
        partial(report, used.describe(), symbols(species)[asked].tolist()),
        checks + _checks(tables),
        options | {"as_published": as_published, "model": provenance},
        command="meta-analysis",
        answer=_answer(used, control, tables["states"]),
        tables=tables,
        headline={"studies": len(studies), "significant": tables["states"]["significant"].to_dict()},
        model=_model(species, tables["signature"], provenance),
    )


def _refuse_design(labelled: Labelled, control: str, genes: int) -> None:
    rows = labelled.rows.drop_duplicates()
    if rows["study"].nunique() < 2:
        raise InputError(
            f"A meta-analysis needs two studies, and {labelled.study!r} names one. Give the column of studies with "
            "--study; for a single experiment, use `macstate profile --group`."
        )
    if not rows["study"].duplicated().any():
        raise InputError(
            f"The labels coincide with the studies: no value of {labelled.study!r} holds two values of "
            f"{labelled.label!r}, so a state cannot be told from its study. Each study needs controls and treated "
            "samples. Give the column of studies with --study."
        )
    if (count := rows["label"].nunique()) > MOST_STATES:
        raise InputError(f"Column {labelled.label!r} has {count:,} different labels, and this takes {MOST_STATES}.")
    if (count := int((rows["label"] != control).sum())) > MOST_COMPARISONS:
        raise InputError(
            f"{count:,} comparisons of {genes:,} genes would take {1e-9 * _BYTES_AN_EFFECT * count * genes:.1f} GB of "
            f"memory, and the limit is {MOST_COMPARISONS} comparisons. Run fewer states at once, with --subset."
        )


def _checks(tables: Tables) -> list[Check]:
    states, judged = tables["states"], tables["comparisons"]
    alike = tables["correlations"].query(f"spearman > {_COPIED}")
    findings = {
        "Copies": (
            alike["study"].unique(),
            "These studies give nearly the same effects, gene for gene: {}. If they hold the same samples, keep one, "
            "or every p is too small.",
        ),
        "One study": (
            states.index[states["studies"] == 1],
            "Seen in one study only, so nothing is pooled and the effects are that study's: {}.",
        ),
        "Few studies": (
            states.index[states["studies"].between(2, _ADVISED_STUDIES - 1)],
            f"Under {_ADVISED_STUDIES} studies, so a p says little about the next study; confirm genes in more: {{}}.",
        ),
        "Disagreement": (
            [f"{study}: {state}" for state, study in judged.loc[judged["auc_held_out"] < _OPPOSED, "study"].items()],
            "These run against the other studies of their state: {}. Check that their labels are not swapped.",
        ),
        "Signatures": (
            states.index[states["signature_genes"] == 0],
            f"No signature, as under {LEAST_GENES} genes move clearly and one way: {{}}.",
        ),
    }
    return [
        Check(name, "warn", text.format(listing(found, 12))) for name, (found, text) in findings.items() if len(found)
    ]


def _answer(used: Labelled, control: str, states: pd.DataFrame) -> str:
    counts = ", ".join(f"{row.significant:,} in {row.Index}" for row in states.itertuples())
    answer = f"Pooled {used.describe()}. Genes that differ consistently from {control} (FDR {FDR:g}): {counts}."
    if found := int((states["signature_genes"] > 0).sum()):
        answer += f" Genes that move one way, whatever the size, give {found} signature{'s' * (found > 1)}."
    if states["auc_held_out"].count():
        answer += (
            " In studies that were left out, signatures tell treated samples from controls with a mean AUC of "
            f"{states['auc_held_out'].mean():.2f}."
        )
    return answer


def _model(species: str, members: pd.DataFrame, provenance: dict[str, Any]) -> ModelFile | None:
    if members.empty:
        return None
    wide = members.set_index([members.index.astype(str), "gene"])[["baseline", "weight"]].unstack(level=0, fill_value=0)
    order = members.index.unique().tolist()
    return signature.to_file(species, wide["baseline"][order], wide["weight"][order], provenance)
