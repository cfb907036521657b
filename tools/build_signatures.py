"""Rebuild `resources/signatures/` from the papers' gene lists and coefficients, and public studies."""

import numpy as np
import pandas as pd
from studies import DATA, labels, linear_table

from macstate.expression import genes
from macstate.expression.methods.macidr import Background, Macidr
from macstate.resources import RESOURCES

OUT = RESOURCES / "signatures"
MACIDR_STATES = dict(
    zip(
        ["M0", "MLPSearly", "MLPSlate", "MLPSIFNg", "MIFNg", "MIL4", "MIL10", "Mdex"],
        Macidr.categories["macidr_state"],
        strict=True,
    )
)
# Studies with resting, M1 and IL-4 cultures, and whether their values are counts.
OPEN_REFERENCE_STUDIES = {
    "gse129253/GSE129253_matrix.txt.gz": True,
    "gse123596/GSE123596_counts.csv.gz": True,
    "gse178999/GSE178999_counts.csv.gz": True,
    "gse53053/m1m2_gene.csv.gz": False,
}


def current(ids, species):
    found = genes.by_any_id([str(name) for name in ids], species)
    return np.where(found >= 0, genes.symbols(species)[found], None)


def smart():
    table = pd.read_csv(DATA / "smart/signatures/clusters.tsv", sep="\t").query("cluster in (13, 14, 3)")
    by_entrez = pd.Series(current(table["entrez_id"].fillna(0).astype(int), "human"), table.index)
    gene = by_entrez.fillna(pd.Series(current(table["symbol"], "human"), table.index))
    return pd.DataFrame({"cluster": table["cluster"], "published": table["symbol"], "gene": gene}).set_index("cluster")


def comparison():
    table = pd.read_csv(DATA / "smart/signatures/comparison_signatures.tsv", sep="\t")
    table["gene"] = current(table.pop("symbol"), "human")
    return table.dropna().drop_duplicates().set_index("signature")


def macidr():
    table = pd.read_csv(DATA / "macidr/coefficients.csv")
    table["gene"] = current(table["entrez"], "human")
    wide = table.pivot(index="gene", columns="class", values="log_odds_ratio")
    intercepts = pd.read_csv(DATA / "macidr/intercepts.csv", index_col="class").T
    return pd.concat([intercepts.set_axis(["(intercept)"]), wide]).rename(columns=MACIDR_STATES).rename_axis("gene")


def macidr_background(samples=slice(None)):
    """The mean distribution of the model's test matrix, and its predictors after mapping onto it."""
    table = pd.read_csv(DATA / "macidr/test_expression.csv.gz", index_col=0).iloc[:, samples]
    table = table.set_axis(current(table.index, "human")).loc[
        lambda rows: rows.index.notna() & ~rows.index.duplicated()
    ]
    quantiles = np.sort(table, axis=0).mean(axis=1)
    mapped = table.rank().apply(lambda ranks: np.interp(ranks - 1, np.arange(len(table)), quantiles))
    levels = quantiles[mapped.mean(axis=1).rank(method="first").to_numpy(int) - 1]
    predictors = mapped.loc[macidr().index[1:]].to_numpy()
    return Background(
        table.index.to_numpy(str),
        levels.round(3),
        predictors.mean(axis=1).round(3),
        np.cov(predictors).round(3),
    )


def open_reference(files=tuple(OPEN_REFERENCE_STUDIES)):
    """Mean TPM of resting, M1 and IL-4 cultures, centred across the three, on the paper's two gene lists."""
    lists = pd.read_csv(DATA / "macspectrum/signature_genes.csv")
    lists["gene"] = current(lists["mouse_ensembl"], "mouse")
    length = pd.Series(genes.lengths("mouse"), genes.symbols("mouse"))
    means = []
    for file in files:
        table = linear_table(file)
        table = table.div(length[table.index], axis=0) if OPEN_REFERENCE_STUDIES[file] else table
        known = labels(file.partition("/")[0]).loc[table.columns]
        kind = (
            known["state"]
            .map({"M0": "m0", "LPS_IFNg": "m1", "IL4": "m2"})
            .mask(known["detail"].str.startswith("reactive"), "m1")
        )
        means.append((1e6 * table / table.sum()).T.groupby(kind).mean().T)
    mean = pd.concat(means).groupby(level=0).mean()
    centred = mean.sub(mean.mean(axis=1), axis=0)
    members = {name: centred.index.intersection(group["gene"].dropna()) for name, group in lists.groupby("set")}
    vectors = [centred.loc[members["AMDSG"], ["m0"]], centred.loc[members["PSG"], ["m1", "m2"]]]
    return pd.concat(vectors, axis=1).sort_index().round(1).rename_axis("gene")


if __name__ == "__main__":
    smart().to_csv(OUT / "smart.csv")
    comparison().to_csv(OUT / "comparison.csv")
    macidr().to_csv(OUT / "macidr.csv")
    np.savez_compressed(OUT / "macidr_background.npz", **vars(macidr_background()))
    open_reference().to_csv(OUT / "macspectrum_open.csv")
