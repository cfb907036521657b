"""Expression tables, from text, workbooks or data frames, with genes down the side or along the top."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, compress, pairwise
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from macstate.core.errors import WrongKind, listing
from macstate.core.grid import TextGrid
from macstate.core.numbers import Notation, classify
from macstate.core.result import Check, Status
from macstate.core.tables import Table, distinct
from macstate.expression import genes
from macstate.expression.formats import columns, long
from macstate.expression.formats.folders import file_label
from macstate.expression.formats.scan import scan
from macstate.expression.formats.units import unit_of, words
from macstate.expression.identifiers import GeneMatch, Names, match_genes
from macstate.expression.refusals import BadExpression, NoSamples
from macstate.expression.source import DenseRows, Matrix, Rows, Source, in_memory, to_sparse
from macstate.expression.spool import SpooledRows

_MOST_TEXT_COLUMNS, _MOST_NAMED_COLUMNS, _MOST_NOTES = 12, 400, 20
_ID_HEADING = re.compile(r"(?i)gene|symbol|ensembl|entrez|refseq|transcript|probe|feature|name|id\b")
_LABEL_HEADING = re.compile(r"entrez|id$|^(rep|replicate|time|timepoint|hours?|day|donor|batch|dose|sample)$")
_PROBE = re.compile(r"\d+(_\w)?_[as]t$|AFFX-|ILMN_\d|A_\d+_P\d")
_NO_SAMPLE_S_NAME = re.compile(r"|0|x|v[234]|values?|expression|expr|level|forward|reverse")


class SeveralTables(BadExpression):
    """More than one table on a sheet: side by side, starting at these columns, or else one under another."""

    def __init__(self, path: str, starts: Sequence[int] = ()) -> None:
        super().__init__(f"{path} holds several tables. Save each as a file of its own, and give them all.")
        self.starts = starts


class Cells(Protocol):
    def text(self, column: int) -> list[str]: ...

    def numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]: ...


@dataclass
class FrameTable:
    """A data frame, seen as a table of one block."""

    frame: pd.DataFrame

    def __post_init__(self) -> None:
        frame = self.frame.infer_objects()
        if isinstance(frame.columns, pd.MultiIndex):
            frame = frame.set_axis(["_".join(map(str, name)) for name in frame.columns], axis=1)
        labels = frame.index.to_frame(index=False).astype(str)
        self.names = [str(name or "") for name in frame.index.names] + [str(name) for name in frame.columns]
        self.frame = pd.concat([labels, frame.reset_index(drop=True)], axis=1)
        self._typed = np.array([kind.kind in "iuf" for kind in self.frame.dtypes])
        self.numeric = self._typed.copy()
        # One typing slip, or a second header, makes pandas keep a whole sample as text.
        for at in np.flatnonzero(~self._typed)[labels.shape[1] :]:
            number, gap = classify(pa.array(self.frame.iloc[:200, at].astype(str), pa.string()).fill_null(""))
            self.numeric[at] = number.sum() > (~number & ~gap).sum()
        self.first = self

    def text(self, column: int) -> list[str]:
        cells = self.frame.iloc[:, column]
        return ["" if gap else str(cell) for cell, gap in zip(cells.tolist(), cells.isna().tolist(), strict=True)]

    def numbers(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        if self._typed[list(columns)].all():
            values = self.frame.iloc[:, list(columns)].to_numpy(np.float32, na_value=np.nan)
            return values, np.zeros(values.shape, bool)
        cells = pa.array([cell for at in columns for cell in self.text(at)], pa.string())
        values, text = Notation.of(cells[:10_000]).read(cells)
        return values.reshape(len(columns), -1).T, text.reshape(len(columns), -1).T


Tabular = Table | FrameTable


def read_frame(frame: pd.DataFrame, path: str = "The data frame", probes: bool = False) -> Source:
    if frame.empty:
        raise WrongKind(f"{path} is empty.")
    return read_table(FrameTable(frame), path, probes)


def read_table(table: Tabular, path: str, probes: bool = False, label: str = "") -> Source:
    """`probes` says that a platform file will translate the rows' names. `label` is for a lone unnamed sample."""
    names, numeric = table.names, table.numeric
    ids, first, down = _row_names(table)
    if down.found < numeric.sum() and match_genes({"header": names}).found > max(down.found, 0.1 * len(names), 4):
        return _genes_along_top(table, path)
    if down.found < min(5, 0.6 * len(down.genes)) and not probes:
        side = next(iter(first.values()))
        # Ids of another species get a message of their own, later.
        if not any(re.match(r"ENS|FBgn|WBGene", name) for name in side[:50]):
            probed = names[0] == "ID_REF" or any(map(_PROBE.match, side[:50]))
            raise (NoSamples if probed else WrongKind)(
                f"{path} holds no human or mouse genes. Its rows are named {listing(side, 3)}, and its columns "
                f"{listing(names[1:], 3)}. If they are probes, give their annotation with --platform."
            )
    _refuse_side_by_side(table, path, ids, first)
    ids = {at: heading for at, heading in ids.items() if not numeric[at] or _is_id(table, at, heading, down)}
    return _genes_down_side(table, path, ids, down, label or file_label(Path(path)))


def _row_names(table: Tabular) -> tuple[dict[int, str], dict[str, list[str]], GeneMatch]:
    """The columns that may name the rows, each with a heading of its own; their first cells; and the genes there."""
    names, numbers = table.names, np.flatnonzero(table.numeric).tolist()
    text = np.flatnonzero(~table.numeric).tolist()
    likely = text[:_MOST_TEXT_COLUMNS] + [at for at in text if _ID_HEADING.search(names[at])][:_MOST_NAMED_COLUMNS]
    if text and len(numbers) < 2:
        numbers = []  # One column of numbers can only be the sample.
    likely += [at for at in numbers[:40] if not at or _LABEL_HEADING.search(words(names[at]))]
    # Entrez ids without a heading are tried only if nothing else names the genes.
    for tried in filter(None, (likely, likely + numbers[:1])):
        found = list(dict.fromkeys(tried))
        ids = dict(zip(found, distinct(names[at] or f"column {at + 1}" for at in found), strict=True))
        first = {heading: table.first.text(at) for at, heading in ids.items()}
        if (match := match_genes(first)).found > 0.1 * len(match.genes):
            break
    return ids, first, match


def _refuse_side_by_side(table: Tabular, path: str, ids: dict[int, str], first: dict[str, list[str]]) -> None:
    """Gene names that follow some numbers, and are in another order than those before, start another table."""
    text = sorted(at for at in ids if not table.numeric[at])
    if not text or not table.numeric[text[0] : text[-1]].any():
        return
    matches = {at: match_genes({"": first[ids[at]]}) for at in text}
    most = max(match.found for match in matches.values())
    listed = [at for at in text if matches[at].found >= max(5, 0.02 * most, 0.3 * sum(map(bool, first[ids[at]])))]
    # Tables that happen to agree are cut too, since a cut must not leave two in one piece.
    pairs = [(left, at) for left, at in pairwise(listed) if table.numeric[left:at].any() and table.numeric[at:].any()]
    # Ids of two kinds disagree here and there. Two lists under one heading have no cause to.
    allowed = {at: 0 if table.names[left] == table.names[at] else 0.2 for left, at in pairs}
    if any(_disagreement(matches[left], matches[at]) > allowed[at] for left, at in pairs):
        raise SeveralTables(path, [at for _, at in pairs])


def _disagreement(left: GeneMatch, right: GeneMatch) -> float:
    theirs = genes.translate(right.genes, right.species, left.species)
    both = (left.genes >= 0) & (theirs >= 0)
    return (left.genes != theirs)[both].sum() / max(both.sum(), 1)


def _is_id(table: Tabular, column: int, heading: str, match: GeneMatch) -> bool:
    """Whether a column of numbers names or counts the rows."""
    name = table.names[column]
    if heading == match.column:
        return True
    values = table.first.numbers([column])[0]
    if _LABEL_HEADING.search(words(name)):
        return not columns.are_expression(values, genes.abundance(match.species)[match.genes], 1)[0]
    # Row names come before the gene names, or stand alone under no heading of their own.
    steps = np.diff(values[np.isfinite(values)])
    return column == 0 and (not name or bool(table.numeric.all()) or (steps == 1).sum() > 0.9 * len(steps))


def _blocks(table: Tabular, numbers: list[int], labels: list[int]) -> Iterator[Cells]:
    if isinstance(table, FrameTable):
        return iter([table])
    if not isinstance(table.grid, TextGrid) or table.first.notation.decimal != ".":
        return table.blocks()
    return table.blocks(
        partial(scan, separator=table.grid.separator, width=len(table.names), numbers=numbers, labels=labels)
    )


def _layout(table: Tabular, path: str, ids: dict[int, str], match: GeneMatch) -> columns.Layout:
    names = table.names
    candidates = [at for at in np.flatnonzero(table.numeric).tolist() if at not in ids]
    numbers = cache(lambda wanted: table.first.numbers(wanted)[0])
    if len(candidates) == 3 and _are_strands(numbers(tuple(candidates)), table.first.text(0)[0]):
        candidates = [candidates[_strand(numbers(tuple(candidates))[4:])]]
    usual = genes.abundance(match.species)[match.genes]
    layout = columns.lay_out({at: names[at] for at in candidates}, lambda wanted: numbers(tuple(wanted)), usual)
    tests = [names[at] for at, role in layout.left_out.items() if role in (columns.STATISTIC, columns.UNLIKE)]
    if len(layout.names) < 1 + bool(tests):
        what = f"a table of fold changes or test results ({listing(tests)})" if tests else "without samples"
        raise (NoSamples if tests else WrongKind)(
            f"{path} is {what}. A state needs each sample's expression: give the counts, TPM or "
            "log values, with a column for each sample."
        )
    return layout


def _are_strands(counts: np.ndarray, first_row: str) -> bool:
    """STAR's three columns for one library: they share its unmapped reads, and most genes' strands add up."""
    if first_row == "N_unmapped":
        return bool(counts[0, 0] == counts[0, 1] == counts[0, 2])
    seen = counts[np.isfinite(counts).all(axis=1) & (counts[:, 0] >= 10)]
    return len(seen) >= 20 and np.isclose(seen[:, 1] + seen[:, 2], seen[:, 0], rtol=0.02).mean() > 0.5


def _strand(counts: np.ndarray) -> int:
    """Which of STAR's unstranded, forward and reverse columns fits the library."""
    forward, reverse = np.nansum(counts[:, 1:], axis=0)
    return 1 if forward > 4 * reverse else 2 if reverse > 4 * forward else 0


def _genes_down_side(table: Tabular, path: str, ids: dict[int, str], match: GeneMatch, label: str) -> Source:
    layout = _layout(table, path, ids, match)
    samples, used = len(layout.names), [at for unit in layout.units.values() for at in unit]
    key = match.column if match.column in ids.values() else next(iter(ids.values()))
    labels: dict[str, list[str]] = {heading: [] for heading in ids.values()}
    body = _Body(table.names, used, path)

    def pieces() -> Iterator[np.ndarray]:
        for block in _blocks(table, used, list(ids)):
            texts = {heading: block.text(at) for at, heading in ids.items()}
            values, rows = body.read(block, texts[key])
            for heading, text in texts.items():
                labels[heading] += text if rows.all() else compress(text, rows.tolist())
            yield values if rows.all() else values[rows]

    checks = _column_checks(table, path, layout)
    if samples > columns.MOST_COMPARED and len(layout.units) == 1:
        rows: dict[str, Rows] = {next(iter(layout.units)): _spooled(pieces(), samples)}
    else:
        with np.errstate(over="ignore"):  # Programs write the largest float where they mean infinity.
            whole = np.concatenate(list(pieces()), dtype=np.float32)
        units = dict(zip(layout.units, np.split(whole, len(layout.units), axis=1), strict=True))
        if samples <= long.MOST_VALUE_COLUMNS and (
            source := long.widened(path, dict(labels), key, layout.names, units)
        ):
            return replace(source, checks=checks)
        rows = {unit: DenseRows(values, transposed=True) for unit, values in units.items()}
    matrices = {unit: Matrix(dict(labels), own).itself for unit, own in rows.items()}
    return Source(path, _sample_names(layout.names, label), matrices, checks=checks)


def _spooled(pieces: Iterator[np.ndarray], samples: int) -> Rows:
    def placed() -> Iterator[tuple[sparse.csr_array, int]]:
        start = 0
        for values in pieces:
            yield to_sparse(values), start
            start += len(values)

    stream = placed()
    head = next(stream)
    # The first genes of a table may all be silent ones.
    detected = max(0.1, head[0].nnz / max(1, np.prod(head[0].shape)))
    return SpooledRows(chain([head], stream), samples, 20_000 * detected)


def _column_checks(table: Tabular, path: str, layout: columns.Layout) -> list[Check]:
    names, roles = table.names, dict(layout.left_out)
    first = min(next(iter(layout.units.values())))
    blank = (at for at in np.flatnonzero(~table.numeric).tolist() if at > first and names[at])
    roles |= {at: "empty" for at in blank if not any(table.first.text(at))}
    checks = []
    if roles:
        left_out = ", ".join(f"{names[at] or f'column {at + 1}'!r} ({role})" for at, role in sorted(roles.items())[:60])
        # Only the user can tell whether one of these is a sample after all.
        kinds = {role for at, role in roles.items() if unit_of(names[at], doubtful=True)[0] == "plain"}
        stray = columns.REPEAT in kinds and columns.STATISTIC not in kinds and len(layout.names) > 1
        status: Status = "warn" if stray or columns.UNLIKE in kinds else "pass"
        checks.append(Check("Columns", status, f"{path}: not samples, and left out: {left_out}."))
    if layout.are_means:
        checks.append(Check("Columns", "warn", f"{path} holds groups' means and no replicates. Each mean is scored."))
    return checks


def _genes_along_top(table: Tabular, path: str) -> Source:
    names = table.names
    is_gene = (match_genes({"header": names}).genes >= 0) & table.numeric
    if not is_gene.any():
        raise WrongKind(f"{path} has genes in its header, and no numbers under them.")
    numeric = np.flatnonzero(table.numeric)
    used = numeric[numeric >= is_gene.argmax()].tolist()
    described = sorted(set(range(len(names))).difference(used))[:200]
    headings = distinct(names[at] or f"column {at + 1}" for at in described)
    parts, frames, body = [], [], _Body(names, used, path)
    for block in _blocks(table, used, described):
        frame = pd.DataFrame({heading: block.text(at) for heading, at in zip(headings, described, strict=True)})
        values, rows = body.read(block, frame.iloc[:, 0].to_numpy() if described else None)
        parts.append(to_sparse(values[rows]))
        frames.append(frame.reindex(range(len(rows)))[rows])
    own = pd.concat(frames, ignore_index=True)
    own = own.loc[:, (own != "").any()]
    # The samples' names are the column with most distinct values; words beat row numbers.
    key = max(own, key=lambda name: (own[name].nunique(), not own[name].str.isdigit().all()), default=None)
    samples = own.pop(key).tolist() if key else [""] * len(own)
    matrix = Matrix({"header": [names[at] for at in used]}, in_memory(sparse.vstack(parts, format="csr")))
    return Source(path, _sample_names(samples, file_label(Path(path))), {"table": matrix.itself}, columns=lambda: own)


class _Body:
    """Reads the `used` columns of one block after another."""

    def __init__(self, names: list[str], used: list[int], path: str) -> None:
        self.names, self.used, self.path = names, used, path
        self._begun = self._ended = False

    def read(self, block: Cells, row_names: Names | None) -> tuple[np.ndarray, np.ndarray]:
        """A block's numbers, and which rows are data: not blank, a footer, or the header over again."""
        values, text = block.numbers(self.used)
        rows = ~np.isnan(values[:, 0])
        rows[~rows] = ~np.isnan(values[~rows]).all(axis=1)
        wordy = np.flatnonzero(text.any(axis=1))
        headers = self._other_headers(block, wordy[~rows[wordy] & (text[wordy].mean(axis=1) > 0.5)])
        end = 0 if self._ended else next((row for row in headers if self._begun or rows[:row].any()), len(rows))
        if rows[end:].any():
            raise SeveralTables(self.path)
        self._begun, self._ended = self._begun or rows.any(), end < len(rows)
        for row in [*wordy[rows[wordy]][:1], *wordy[~rows[wordy]][:_MOST_NOTES]]:
            at, name = int(text[row].argmax()), "" if row_names is None else row_names[row]
            if rows[row] or _is_gene_s_slip(name, block.text(self.used[at])[row]):
                self._refuse(block, values, row, at, name)
        return values, rows

    def _other_headers(self, block: Cells, rows: np.ndarray) -> list[int]:
        """A row of labels, such as each sample's group, repeats itself and heads nothing."""
        shown = self.used[:20]
        cells = zip(*(np.array(block.text(at), object)[rows] for at in shown), strict=True) if rows.size else ()
        own = [self.names[at] for at in shown]
        return [
            row
            for row, names in zip(rows, cells, strict=True)
            if any(name and heading != name for name, heading in zip(names, own, strict=True)) or not any(own)
            if len(set(filter(None, names))) == sum(map(bool, names)) > 1
        ]

    def _refuse(self, block: Cells, values: np.ndarray, row: int, at: int, name: str) -> None:
        column = self.used[at]
        cells = block.text(column)
        example = next(compress(cells, np.isfinite(values[:, at])), "1")
        raise BadExpression(
            f"{self.path}: row {name!r}, column {self.names[column] or column + 1!r} holds {cells[row][:40]!r}, "
            f"where the rest of the table has numbers such as {example!r}. Correct the cell or leave it blank."
        )


def _is_gene_s_slip(name: str, cell: str) -> bool:
    """A row without any number is a note, unless it is a gene's with a mistyped one."""
    return bool(re.match(r"\W*\d", cell)) and any(genes.by_any_id([name], own)[0] >= 0 for own in genes.SPECIES)


def _sample_names(headings: list[str], label: str) -> list[str]:
    if len(headings) == 1 and _NO_SAMPLE_S_NAME.fullmatch(words(unit_of(headings[0])[1])):
        return [label]
    return distinct(name or f"sample_{at + 1}" for at, name in enumerate(headings))
