"""macIDR's views: each group's log odds, and each gene's part in them."""

import numpy as np
import pandas as pd

from macstate.core.result import Section
from macstate.expression.explore import Views
from macstate.expression.explore.sample import Sample
from macstate.expression.methods.macidr import Macidr
from macstate.report import figures
from macstate.stats.groups import Replicates

_TOP_GENES = 20


def views(sample: Sample, method: Macidr) -> Views:
    terms = method.terms()
    levels = np.vstack([method.predictors(block) for block in sample.blocks])[sample.order]
    parts = pd.DataFrame(
        np.column_stack([np.ones(len(levels)), levels])[:, terms["row"]] * terms["coefficient"].to_numpy()
    )
    odds = parts.T.groupby(terms["state"].to_numpy(), sort=False).sum().T
    groups = sample.groups

    # Standard errors are between replicates, and cells without any get none.
    units = Replicates.of(sample.design, np.ones(len(odds), bool), sample.cells).of_row
    by_unit = (
        odds[units >= 0]
        .groupby([groups[units >= 0], units[units >= 0]], observed=True)
        .mean()
        .groupby(level=0, observed=True)
    )
    summary = pd.concat({"log_odds": by_unit.mean().stack(), "standard_error": by_unit.sem().stack()}, axis=1)
    summary = summary.rename_axis(["group", "state"]).reset_index(level=1)
    summary["coverage"] = summary["state"].map(method.coverage["by_state"])

    means = parts.groupby(groups, observed=True).mean()
    table = pd.concat({name: terms[["state", "gene"]].assign(contribution=row) for name, row in means.iterrows()})
    table = table.droplevel(1).rename_axis("group")
    centred = (means - means.mean()).T.set_axis(terms["gene"])
    shown = {f"Genes of {state}": centred[(terms["state"] == state).to_numpy()].iloc[1:] for state in odds}
    shown = {name: own.loc[own.std(axis=1, ddof=0).nlargest(_TOP_GENES).index] for name, own in shown.items()}
    mean_odds = by_unit.mean()
    relative = {"Log odds of each state": mean_odds.sub(mean_odds.mean(axis=1), axis=0).T}
    text = (
        "Each group's log odds around their mean, and each gene's contribution around its mean over the groups. "
        "The raw values are in macidr_groups.csv and macidr_genes.csv."
    )
    figure = figures.gene_map("macidr", relative | shown, "Log odds")
    return Views({"macidr_groups": summary, "macidr_genes": table}, [Section("macIDR by group", text, [figure])])
