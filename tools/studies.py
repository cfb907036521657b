"""The public studies that the shipped models are fitted and measured on, read in place.

Their folder is `../shared/data`, or the one named by MACSTATE_DATA.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.expression import genes
from macstate.expression.dataset import open_dataset
from macstate.expression.formats import open_input
from macstate.expression.identifiers import match_genes

DATA = Path(os.environ.get("MACSTATE_DATA") or Path(__file__).parents[2] / "shared" / "data")
EXPRESSION = DATA / "expression"


@dataclass(frozen=True)
class Study:
    file: str
    species: str
    cells: bool = False

    @property
    def name(self):
        return self.file.partition("/")[0]

    @property
    def path(self):
        return EXPRESSION / self.file


LABELLED = [
    Study("macidr_testset/derived_expression.csv.gz", "human"),
    Study("alasoo2018/derived_gene_tpm.tsv.gz", "human"),
    Study("gse36952/featureCounts.csv.gz", "human"),
    Study("lima_thp1/derived_vst.csv.gz", "human"),
    Study("sc_kang2018/derived_counts.h5ad", "human", cells=True),
    Study("gse53986/GSE53986_norm.gct.gz", "mouse"),
    Study("gse178999/GSE178999_counts.csv.gz", "mouse"),
    Study("gse129253/GSE129253_matrix.txt.gz", "mouse"),
    Study("cheng2017/Cheng2017_induced.txt.gz", "mouse"),
    Study("bmdm_mtb_ifnb/derived_counts.csv.gz", "mouse"),
    Study("gse53053/m1m2_gene.csv.gz", "mouse"),
    Study("gse115354/lact_gene.csv.gz", "mouse"),
    Study("gse123596/GSE123596_counts.csv.gz", "mouse"),
    Study("sc_shalek2014/derived_tpm.csv.gz", "mouse", cells=True),
]
BY_NAME = {study.name: study for study in LABELLED}


@cache
def labels(name):
    """A study's `state` and `detail` by sample, and its `study`: macIDR's test set pools nineteen."""
    table = pd.read_csv(EXPRESSION / name / "labels.csv").drop_duplicates("sample").set_index("sample")
    return table.assign(study=table["detail"].str.split("; ").str[1] if name == "macidr_testset" else name)


@cache
def opened(file):
    return open_dataset(EXPRESSION / file)


def linear_table(file):
    """A file's linear values, genes x samples."""
    dataset = opened(file)
    own = dataset.parts[0].panel.genes
    own = own[own >= 0]
    values = [block.take(own).toarray() for chunk in dataset.chunks() for block in chunk.blocks()]
    return pd.DataFrame(np.vstack(values).T, genes.symbols(dataset.species)[own], dataset.samples)


def raw_table(file, species):
    """A file's values as they are, genes x samples, with repeated genes added up. It needs no shipped abundance."""
    (source,) = open_input(EXPRESSION / file)
    matrix = next(iter(source.matrices.values()))()
    found = match_genes(matrix.ids, species).genes
    values = np.vstack([matrix.rows.read(span).toarray() for span in matrix.rows.spans])
    table = pd.DataFrame(values.T[found >= 0], genes.symbols(species)[found[found >= 0]], source.samples)
    return table.groupby(level=0).sum()
