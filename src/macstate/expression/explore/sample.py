"""A bounded sample of the macrophages, with every gene that all of them measure."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
from scipy import sparse

from macstate.core.chunks import map_chunks
from macstate.core.design import Design
from macstate.expression import genes
from macstate.expression.analysis import Analysis
from macstate.expression.block import Block
from macstate.stats.validation import even_sample

MOST_ROWS = 4000


@dataclass
class Sample:
    blocks: list[Block]
    design: Design
    scores: pd.DataFrame
    cells: bool

    @classmethod
    def draw(cls, analysis: Analysis) -> "Sample":
        """At random, but from small groups first, so that each is represented."""
        study = analysis.study
        rows, inside = np.flatnonzero(analysis.macrophages), np.zeros(len(analysis.scores), bool)
        inside[rows[even_sample(study.design.cells().codes[rows], MOST_ROWS, 0)]] = True
        wanted = study.keep.copy()
        wanted[study.keep] = inside
        read = map_chunks(lambda chunk: list(chunk.blocks()), study.dataset.chunks(wanted))
        return cls(list(chain.from_iterable(read)), study.design.take(inside), analysis.scores[inside], study.cells)

    @property
    def species(self) -> str:
        return self.blocks[0].panel.species

    @cached_property
    def genes(self) -> np.ndarray:
        """Those measured in every sample."""
        every = np.arange(len(genes.symbols(self.species)))
        return every[np.all([panel.columns(every) >= 0 for panel in {block.panel for block in self.blocks}], axis=0)]

    @property
    def symbols(self) -> pd.Index:
        return pd.Index(genes.symbols(self.species)[self.genes], name="gene")

    @cached_property
    def values(self) -> sparse.csr_array:
        """Normalised and linear: samples x `genes`."""
        return sparse.vstack([block.take_normalised(self.genes) for block in self.blocks], format="csr")[self.order]

    @cached_property
    def order(self) -> np.ndarray:
        """What puts the blocks' stacked rows in the order of the scores."""
        return np.argsort(np.concatenate([block.rows for block in self.blocks]))

    def logs(self, wanted: np.ndarray) -> pd.DataFrame:
        """log2(1 + value) of the wanted genes that were measured."""
        at = np.flatnonzero(np.isin(self.genes, wanted))
        return pd.DataFrame(np.log2(1 + self.values[:, at].toarray()), self.scores.index, self.symbols[at])

    def means(self, labels: pd.Categorical, values: sparse.csr_array | None = None) -> pd.DataFrame:
        """Genes x the labels that occur."""
        labels = labels.remove_unused_categories()
        rows = np.flatnonzero(labels.codes >= 0)
        weights = 1 / np.bincount(labels.codes[rows])[labels.codes[rows]]
        members = sparse.csr_array((weights, (labels.codes[rows], rows)), (len(labels.categories), len(labels)))
        return pd.DataFrame(
            (members @ (self.values if values is None else values)).T.toarray(), self.symbols, labels.categories
        )

    @cached_property
    def groups(self) -> pd.Categorical:
        """The design's groups, or our own calls if it has none."""
        if self.design.group or "state" not in self.scores:
            return self.design.cells()
        return self.scores["state"].array.remove_unused_categories()
