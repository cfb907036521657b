"""Rows and columns that people add to sum their cells up, and that must not count as cells."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from macstate.core.handmade import TOTAL
from macstate.nfkb.traces import headings

_SPREADS = r"s\.?d|s\.?e\.?m|st(an)?d(ard)?\.? ?(dev|err)[a-z]*|std|stdev|background"
_WHOLE = re.compile(rf"{TOTAL.pattern}|({_SPREADS}|err|error|se|n|count|min|max|auc|bg|bkg|summary)\W*")
_SPREAD, _CENTRE = (
    re.compile(rf"(?i)(?<![^\W_])({words})(?![^\W_])") for words in (_SPREADS, "mean|average|avg|median")
)
_FOOTER_ROWS = 10


def among(names: Sequence[str]) -> list[str]:
    """`Mean LPS` sums up the cells beside it. Where most names say mean, it is what was measured in each cell."""
    found = {name for name in names if _WHOLE.fullmatch(name)}
    for pattern in (_SPREAD, _CENTRE):
        rest = [name for name in names if name not in found]
        hits = list(filter(pattern.search, rest))
        found.update(hits if len(hits) <= len(rest) / 2 else ())
    return [name for name in names if name in found] if len(found) < len(names) else []


def without_rows(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows of cells, and the labels of the others."""
    drop = np.zeros(len(table), bool)
    labels: list[str] = []
    for at, name in enumerate(table.columns):
        of_cells = headings.CELL.fullmatch(name)
        if (at and not of_cells) or table[name].dtype.kind != "O":
            continue
        if headings.time_unit(name) is not None:  # Whatever follows the last time is a footer.
            last = table[name].iloc[-_FOOTER_ROWS:].dropna().astype(str)
            timed = last.str.match(r"\W*\d").to_numpy()
            found = last.iloc[np.flatnonzero(timed)[-1] + 1 :].tolist() if timed.any() else []
        elif len(written := table[name].dropna().unique()) > len(table) / 2 or of_cells:
            found = among([own for own in written if isinstance(own, str)])
        else:
            found = [own for own in written if TOTAL.fullmatch(str(own)) and (table[name] == own).sum() == 1]
        drop |= table[name].isin(found).to_numpy() if found else False
        labels += found
    return table[~drop] if drop.any() else table, labels
