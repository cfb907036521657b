"""Rebuild `resources/state/abundance_*.parquet`: the genes that are ranked, and their usual level.

No label is used. Levels are log2(CPM + 4), halfway between read counts and TPM in their dependence on
gene length, so that both kinds of input are equally near.
"""

import re

import numpy as np
import pandas as pd
from studies import raw_table

from macstate.expression import genes
from macstate.resources import RESOURCES

# Each file, and the power of gene length that brings it halfway.
SOURCES = {
    "human": {
        "alasoo2018/derived_gene_tpm.tsv.gz": 0.5,
        "gse36952/featureCounts.csv.gz": -0.5,
        "format_excel_fpkm/fpkm.xlsx": 0.5,
    },
    "mouse": {
        "gse178999/GSE178999_counts.csv.gz": -0.5,
        "gse129253/GSE129253_matrix.txt.gz": -0.5,
        "gse123596/GSE123596_counts.csv.gz": -0.5,
    },
}
# Their level follows the protocol more than the cell: ribosomal, mitochondrial, histone and haemoglobin genes.
TECHNICAL = re.compile(r"(?i)^(RP[LS]\d+[ALXY]?\d?|RPLP\d|RPSA|MT-.*|H[1234](-\d+|[ABCF]\w*)|HB[ABDEGMQZ](\d|-.*)?)$")


def build(species):
    symbols = genes.symbols(species)
    length = pd.Series(genes.lengths(species), symbols)
    coding = symbols[genes.resource(f"genes/{species}")["coding"].to_numpy()]
    named = pd.concat(pd.read_csv(RESOURCES / "state" / f"{name}.csv") for name in ("markers", "lineages"))
    named = set(named.loc[named["species"] == species, "gene"])
    coding = named.union(symbol for symbol in coding if not TECHNICAL.match(symbol))
    levels = []
    for file, power in SOURCES[species].items():
        table = raw_table(file, species)
        table = table[table.index.isin(coding)]
        table = table.mul(length[table.index] ** power, axis=0)
        levels.append(np.log2(1e6 * table / table.sum() + 4))
    level = pd.concat([study.median(axis=1) for study in levels], axis=1).mean(axis=1)
    ever_expressed = pd.concat(levels, axis=1).max(axis=1) > 3.5
    paired = symbols[genes.orthologues(species, "one_to_one")[0]]
    level = level[level.index.isin(paired) | ever_expressed]
    level = level.reindex(sorted(named.union(level.index)), fill_value=2.0)
    table = pd.DataFrame({"gene": level.index, "level": level.round(2).astype("float32")})
    table.to_parquet(RESOURCES / "state" / f"abundance_{species}.parquet", index=False, compression="zstd")
    print(species, len(table), "genes")


if __name__ == "__main__":
    for name in genes.SPECIES:
        build(name)
