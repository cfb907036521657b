"""From labelled samples to a MacSpectrum reference and its held-out scores. The shipped open one is built here too."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.chunks import Progress
from macstate.core.errors import InputError
from macstate.core.result import Check, Result
from macstate.discover.labelled import Labelled
from macstate.discover.macspectrum import recipe
from macstate.discover.macspectrum.choices import PUBLISHED, fixed_lists, three_groups
from macstate.discover.macspectrum.passes import BULK_TOTAL, CELL_TOTAL, Reading, add_up, similarities
from macstate.discover.macspectrum.recipe import GROUPS, M0, M1, M2, Moments
from macstate.discover.macspectrum.report import report
from macstate.discover.matrix import measured_genes
from macstate.expression import genes
from macstate.expression.methods import macspectrum
from macstate.expression.methods.gene_sets import GeneLists
from macstate.expression.methods.macspectrum import VECTORS
from macstate.stats import basic
from macstate.stats.validation import grouped_folds, held_out_parts, stratified_folds

LEAST_GENES = 10
_FOLDS = 5
_STRAIGHT, _SEPARATE, _ONE_GENE = 0.8, 0.8, 0.7


def train_macspectrum(
    labelled: Labelled,
    *,
    control: str,
    m1: str | Iterable[str],
    m2: str | Iterable[str],
    gene_sets: GeneLists | None,
    pseudocount: float,
    raw_counts: bool,
    either_list: bool,
    seed: int,
    progress: Progress | None,
) -> Result:
    if pseudocount <= 0:
        raise InputError("--pseudocount must be above 0.")
    labelled, group, checks = three_groups(labelled, [control, m1, m2])
    dataset, cells = labelled.dataset, labelled.dataset.unit == "cell"
    if raw_counts and any(part.scale.name != "counts" for part in dataset.parts):
        raise InputError("--raw-counts needs counts, and the input is normalised.")
    reading = Reading(measured_genes(dataset), None if raw_counts else CELL_TOTAL if cells else BULK_TOTAL)
    fixed, listed = fixed_lists(labelled, gene_sets, reading.genes, group)

    def build(moments: Moments) -> np.ndarray:
        return recipe.vectors(moments.means(), *(fixed or recipe.select_genes(moments, pseudocount, either_list)))

    # A part is what is held out to judge the reference: a study, or a random share of the only one.
    study = labelled.studies
    part = study if study.max() else stratified_folds(group, _FOLDS, seed)
    sums = add_up(labelled, reading, part, group, progress)

    def moments(parts: np.ndarray | slice) -> Moments:
        return Moments(*(sums[:, parts] if study.max() else sums[:, parts].sum(axis=1, keepdims=True)))

    whole = moments(slice(None))
    vectors = build(whole)
    _refuse_short(vectors, fixed is not None)
    parts = np.arange(sums.shape[1])
    fold_of_part = grouped_folds(0 * parts, parts, _FOLDS, seed)
    others = [build(moments(~held_out)) for held_out in held_out_parts(fold_of_part)]
    own, held_out = similarities(labelled, reading, whole, [vectors, *others], fold_of_part[part])
    axis, straightness = _axis(own[group != M0])
    scores = _scores(labelled, group, own, held_out, axis)
    table = _table(vectors, whole, genes.symbols(dataset.species)[reading.genes], pseudocount)
    headline = {
        "polarisation_genes": int(table["m1"].count()),
        "differentiation_genes": int(table["m0"].count()),
        "axis": {"a": axis[0], "c": axis[1], "r_squared": straightness},
        **_separation(scores, group, study),
    }
    options = {"pseudocount": pseudocount, "raw_counts": raw_counts, "either_list": either_list}
    provenance = labelled.provenance("train --method macspectrum") | options | {"fixed_genes": fixed is not None}
    return labelled.result(
        partial(report, labelled),
        checks + listed + _check_fit(table, headline),
        {"method": "macspectrum", "model": provenance},
        command="train",
        answer=_answer(labelled, headline),
        tables={"reference": table, "scores": scores},
        headline=headline,
        model=macspectrum.to_file(dataset.species, table, axis, provenance),
    )


def _refuse_short(vectors: np.ndarray, fixed: bool) -> None:
    if (sizes := recipe.directed_genes(vectors)).min() < LEAST_GENES:
        cause = (
            "Too few genes of the lists are measured and vary"
            if fixed
            else "Too few genes differ clearly between the groups"
        )
        remedy = "Check the lists" if fixed else f"Check the labels, add cells, or use --gene-sets {PUBLISHED}"
        raise InputError(
            f"{cause}: {sizes[M1]} polarisation and {sizes[M0]} differentiation genes, where a reference needs "
            f"{LEAST_GENES} of each. {remedy}."
        )


def _axis(polarised: np.ndarray) -> tuple[tuple[float, float], float]:
    points = polarised[np.isfinite(polarised).all(axis=1)]
    if len(points) < 2 or not np.ptp(points[:, M1]) or (found := recipe.fit_axis(*points.T[1:]))[0][0] <= 0:
        raise InputError(
            "The M1 and M2 samples do not lie at two ends of one axis: on these genes they differ less from each other "
            "than both do from M0. Check --m1 and --m2, and the gene lists."
        )
    return found


def _scores(
    labelled: Labelled, group: np.ndarray, own: np.ndarray, held_out: np.ndarray, axis: tuple[float, float]
) -> pd.DataFrame:
    names = "mpi", "amdi", "mpi_held_out", "amdi_held_out", "r0", "r1", "r2"
    columns = *macspectrum.project(own, axis), *macspectrum.project(held_out, axis), *own.T
    table = labelled.rows.assign(group=pd.Categorical.from_codes(group, GROUPS))
    return table.assign(**dict(zip(names, columns, strict=True))).round(4)


def _table(vectors: np.ndarray, moments: Moments, symbols: np.ndarray, pseudocount: float) -> pd.DataFrame:
    logs = np.log2(moments.means() + pseudocount)
    table = pd.DataFrame(vectors, pd.Index(symbols, name="gene"), VECTORS).assign(
        log2_m1_over_m2=logs[M1] - logs[M2], log2_m1_over_m0=logs[M1] - logs[M0], log2_m2_over_m0=logs[M2] - logs[M0]
    )
    return table.dropna(subset=VECTORS, how="all").sort_index()


def _separation(scores: pd.DataFrame, group: np.ndarray, study: np.ndarray) -> dict[str, float | None]:
    """The held-out AUC of M1 over M2 by MPI, and of both over M0 by AMDI: the mean over the studies."""
    found = {}
    for index, high, low in (("mpi", group == M1, group == M2), ("amdi", group != M0, group == M0)):
        values = scores[f"{index}_held_out"].to_numpy()
        insides = (np.isfinite(values) & (study == own) for own in range(study.max() + 1))
        areas = pd.Series([basic.auc(np.sort(values[high & own]), np.sort(values[low & own])) for own in insides])
        found[f"auc_{index}"] = float(areas.mean()) if areas.count() else None
    return found


def _answer(labelled: Labelled, found: dict) -> str:
    answer = (
        f"Built a MacSpectrum reference from {labelled.describe()}: {found['polarisation_genes']} polarisation and "
        f"{found['differentiation_genes']} differentiation genes."
    )
    if found["auc_mpi"] is None or found["auc_amdi"] is None:
        return f"{answer} There are too few samples to test it on held-out ones."
    where = "studies" if labelled.studies.max() else f"{labelled.dataset.unit}s of this one study, which flatters it"
    return (
        f"{answer} In held-out {where}, MPI tells M1 from M2 with an AUC of {found['auc_mpi']:.2f}, and AMDI tells "
        f"both from M0 with {found['auc_amdi']:.2f}."
    )


def _check_fit(table: pd.DataFrame, found: dict) -> list[Check]:
    shares = table[VECTORS] ** 2 / (table[VECTORS] ** 2).sum()
    listed = ", ".join(f"{own.idxmax()} carries {own.max():.0%} of {name}" for name, own in shares.items())
    checks = [Check("Weights", "warn" if shares.max().max() > _ONE_GENE else "pass", f"The heaviest genes: {listed}.")]
    if found["axis"]["r_squared"] < _STRAIGHT:
        message = f"M1 and M2 lie far from one axis (R² {found['axis']['r_squared']:.2f}). Check their labels."
        checks.append(Check("Axis", "warn", message))
    if weak := [
        name.upper() for name in ("mpi", "amdi") if (area := found[f"auc_{name}"]) is not None and area < _SEPARATE
    ]:
        checks.append(Check("Separation", "warn", f"Held-out groups overlap much on {' and '.join(weak)}."))
    return checks
