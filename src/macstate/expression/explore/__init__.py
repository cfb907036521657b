"""`--explore`: the three papers' views of the genes behind their scores, on a sample held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from macstate.core.result import Section


@dataclass
class Views:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    gene_lists: dict[str, Sequence[str]] = field(default_factory=dict)

    def add(self, other: "Views") -> None:
        self.tables |= other.tables
        self.sections += other.sections
        self.gene_lists |= other.gene_lists
