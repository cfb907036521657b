"""Which samples form the three groups, and which gene lists are fixed."""

from collections.abc import Iterable

import numpy as np

from macstate.core.design import names_in
from macstate.core.errors import InputError, choose, listing
from macstate.core.result import Check
from macstate.discover.labelled import Labelled
from macstate.discover.macspectrum.recipe import GROUPS
from macstate.discover.matrix import measured_genes
from macstate.expression import genes
from macstate.expression.methods import macspectrum
from macstate.expression.methods.gene_sets import GeneLists, resolve_sets

PUBLISHED = "published"
LISTS = "PSG", "AMDSG"
LEAST_CELLS, MOST_STUDIES = 20, 100
_USUAL_LABELS = {"M1": ("M1", "LPS_IFNg"), "M2": ("M2", "IL4")}
Lists = tuple[np.ndarray, np.ndarray]


def three_groups(labelled: Labelled, asked: list) -> tuple[Labelled, np.ndarray, list[Check]]:
    """The samples of the studies that have all three groups, and each one's group."""
    given = [_labels_of(labelled, name, own) for name, own in zip(GROUPS, asked, strict=True)]
    group_of = {label: at for at, own in enumerate(given) for label in own}
    if len(group_of) < sum(map(len, given)):
        raise InputError("--control, --m1 and --m2 must name different labels.")
    rows, checks = labelled.rows, []
    group = rows["label"].map(group_of).astype(float)
    if len(spare := rows.loc[group.isna(), "label"].unique()):
        message = f"Left out, as neither --control, --m1 nor --m2 names them: {listing(spare)}."
        checks.append(Check("Other labels", "warn", message))
    found = group.groupby(rows["study"].to_numpy()).nunique()
    if (found < 3).all():
        absent = [label for label in group_of if label not in set(rows["label"])]
        raise InputError(
            f"No sample that is used has the label {listing(absent)}."
            if absent
            else f"No value of {labelled.study!r} has M0, M1 and M2 together, so the labels cannot be told from the "
            "studies. If these are samples of one experiment, leave --study out."
        )
    if len(lacking := found.index[found < 3]):
        checks.append(Check("Studies", "warn", f"Left out, as they lack M0, M1 or M2: {listing(lacking)}."))
    if (count := len(found) - len(lacking)) > MOST_STUDIES:
        size = 96e-9 * count * len(measured_genes(labelled.dataset))
        raise InputError(f"{count:,} studies would take {size:.1f} GB of memory, and the limit is {MOST_STUDIES}.")
    keep = (group.notna() & ~rows["study"].isin(lacking)).to_numpy()
    kept = group.to_numpy()[keep].astype(int)
    if len(single := np.array(GROUPS)[np.bincount(kept) == 1]):
        message = f"One sample is all there is of {listing(single)}: its noise is in the vectors. Add replicates."
        checks.append(Check("Few samples", "warn", message))
    return labelled.only(keep), kept, checks


def _labels_of(labelled: Labelled, group: str, asked: str | Iterable[str]) -> list[str]:
    known = labelled.design.labels(labelled.label).categories
    usual = [name for name in _USUAL_LABELS.get(group, ()) if name.casefold() in known.str.casefold()]
    if not (names := names_in(asked, known) or usual[:1]):
        raise InputError(f"Say which label is {group}, with --{group.lower()}. Choose from: {listing(known, 12)}.")
    option = "--control" if group == "M0" else f"--{group.lower()}"
    return [choose(name, known, f"{labelled.label!r} value, for {option}, called") for name in names]


def fixed_lists(
    labelled: Labelled, gene_sets: GeneLists | None, measured: np.ndarray, group: np.ndarray
) -> tuple[Lists | None, list[Check]]:
    """Masks over `measured`, or None if the genes are to be chosen."""
    sizes, species = np.bincount(group), labelled.dataset.species
    if gene_sets is None and labelled.dataset.unit == "cell":
        if sizes.min() < LEAST_CELLS:
            raise InputError(
                f"Too few cells: choosing genes needs {LEAST_CELLS} in each group, and {GROUPS[sizes.argmin()]} has "
                f"{sizes.min()}. Use the paper's genes, with --gene-sets {PUBLISHED}."
            )
        return None, []
    if gene_sets is None or gene_sets == PUBLISHED:
        shipped = macspectrum.open_reference()
        own = genes.translate(genes.by_symbol(shipped.index.to_numpy(), "mouse"), "mouse", species)
        lists = [own[shipped[vector].notna()] for vector in ("m1", "m0")]
    else:
        sets = resolve_sets(gene_sets, species)
        lists = [np.array(list(sets[choose(name, sets, "gene set called")].values())) for name in LISTS]
    masks = np.isin(measured, lists[0]), np.isin(measured, lists[1])
    whose = "Your" if gene_sets not in (None, PUBLISHED) else "The paper's"
    why = ", as genes are chosen from single cells only" if gene_sets is None else ""
    found = (f"{mask.sum()} of {len(own)} {name}s" for mask, own, name in zip(masks, lists, LISTS, strict=True))
    message = f"{whose} gene lists were used{why}: {' and '.join(found)} are measured."
    return masks, [Check("Genes", "pass", message)]
