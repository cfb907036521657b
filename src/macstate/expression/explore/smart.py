"""SMaRT's views: its genes by cluster, and how many of them change."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from macstate.core.result import Section
from macstate.expression.explore import Views
from macstate.expression.explore.sample import Sample
from macstate.expression.methods.smart import clusters
from macstate.report import figures
from macstate.stats.basic import adjust, proportion_test
from macstate.stats.groups import Contrast

_MOST_COLUMNS = 60
_LEAST_SHARE_OF_MEAN = 0.02


def views(sample: Sample, contrasts: Sequence[Contrast], fold: float) -> Views:
    members = clusters(sample.species)
    logs = pd.concat([sample.logs(own).add_suffix(f" (C{number})") for number, own in members.items()], axis=1)
    if len(logs) > _MOST_COLUMNS:
        logs = logs.groupby(sample.groups, observed=True).mean()
    else:
        logs = logs.iloc[np.argsort(sample.scores["smart_overall"].to_numpy(), kind="stable")]
    logs = logs.loc[:, logs.std(ddof=0) > 0]
    found = Views()
    items: list = [figures.gene_map("smart_genes", {"": (logs - logs.mean()).T}, "log2, centred")]
    if len(table := changed_shares(sample, members, contrasts, fold)):
        found.tables["smart_changes"] = table
        items.append(table)
    text = (
        f"The genes of clusters 13, 14 and 3, from reactive samples to tolerant ones or by group. The table gives the "
        f"share of each cluster's genes that change {fold:g}-fold, against the share of all other expressed genes. "
        "Its test counts genes, so it describes these samples and says nothing about new ones."
    )
    found.sections.append(Section("SMaRT's genes", text, items))
    return found


def changed_shares(
    sample: Sample, members: dict[int, np.ndarray], contrasts: Sequence[Contrast], fold: float
) -> pd.DataFrame:
    means, rows = sample.means(sample.design.cells()), []
    for contrast in (contrast for contrast in contrasts if len(contrast.weights) == 2):
        names = [sample.design.cell_name(*key) for key in contrast.weights]
        if not set(names) <= set(means):
            continue
        group, reference = means[names].to_numpy().T
        floor = _LEAST_SHARE_OF_MEAN * (group + reference).mean()
        expressed, ratio = np.maximum(group, reference) > floor, (group + floor / 4) / (reference + floor / 4)
        for number, own in members.items():
            inside = np.isin(sample.genes, own) & expressed
            for direction, moved in (("up", ratio >= fold), ("down", ratio <= 1 / fold)):
                ours, others = moved[inside], moved[expressed & ~inside]
                if len(ours) and len(others):
                    p = proportion_test(ours.sum(), len(ours), others.sum(), len(others))
                    where = (f"cluster {number}", contrast.group, contrast.reference, contrast.within, direction)
                    rows.append((*where, len(ours), ours.mean(), others.mean(), p))
    names = ["signature", "group", "reference", "within", "direction", "genes", "share", "share_of_others", "p"]
    table = pd.DataFrame(rows, columns=names).set_index("signature")
    return table.assign(p_adjusted=adjust(table["p"].to_numpy()))
