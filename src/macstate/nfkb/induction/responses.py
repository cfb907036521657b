"""A table of genes as one number for each state and ligand."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from macstate.core.design import Design, Sheet
from macstate.core.errors import InputError, listing
from macstate.core.grid import open_grids
from macstate.core.handmade import TOTAL
from macstate.core.numbers import classify
from macstate.core.result import Check
from macstate.core.tables import distinct
from macstate.nfkb.conditions import column_like
from macstate.nfkb.traces import headings
from macstate.nfkb.traces.clock import TIME_UNITS
from macstate.nfkb.traces.frames import typed_frame, uncoded

_TIME = re.compile(r"(?i)(?<![^\W_])t?(\d+(?:[.,]\d+)?)[\s_]*(h|hrs?|hours?|min)(?![^\W_])")
_RESTING = re.compile(r"(?i)(?<![^\W_])(unstim[a-z]*|untreated|ctrl|control|mock|none|medium|pbs|ut|nt)(?![^\W_])")
_GENE = r"(?i)gene.*|symbol|name"
_LEAST_FOR_COUNTS = 1000


@dataclass(frozen=True)
class Genes:
    values: pd.DataFrame
    """Genes x samples."""
    keys: pd.DataFrame
    """Each sample's `state` and `ligand`, spelt as in the traces or "", its `hours` or NaN, and if `resting`."""
    source: str
    totals: list[str] = field(default_factory=list)
    """The rows that were left out for summing up the others."""


def read_genes(
    data: Sheet, samples: Sheet | None, state: str, ligand: str | None, conditions: Sequence[tuple[str, str]]
) -> Genes:
    """Genes x samples, described by a sheet or by their names; or a long table with a row per gene and sample."""
    source, table = _table(data)
    gene = column_like(table, _GENE) or table.columns[0]
    if table[gene].dtype.kind == "f":
        raise InputError(f"{source} needs a first column of gene names, and has {listing(table.columns)}.")
    names, table = table[gene].fillna("").astype(str), table.drop(columns=gene)
    summing = names.str.fullmatch(TOTAL.pattern) | names.str.match(r"__[a-z]|N_(unmapped|multimapping|noFeature|ambig)")
    totals, names, table = list(names[summing].unique()), names[~summing], table[~summing]
    if table.empty:
        raise InputError(f"{source} needs rows of genes, with a column of names and columns of values.")
    sheet: Design | None
    if column_like(table, f"(?i){re.escape(state)}"):
        values, sheet = _from_long(names, table, source, state, ligand)
    else:
        values = table.select_dtypes("number").astype(float).set_axis(names)
        for name in table.columns.difference(values.columns):  # Mostly numbers: the text is a slip, and is reported.
            number, gap = classify(pa.array(list(map(str, table[name]))))
            if number.mean() > 0.5:
                text = listing(table[name][~number & ~gap])
                raise InputError(f"{source}: column {name!r} must hold numbers, and has text: {text}.")
        sheet = None if samples is None else Design.build(pd.DataFrame(index=values.columns), samples)
    values = values.where(values.abs() < 1e30)
    states, ligands = (list(dict.fromkeys(levels)) for levels in zip(*conditions, strict=True))
    if sheet is None:
        keys = pd.DataFrame([_named_in(name, states, ligands) for name in values], values.columns, ["state", "ligand"])
        keys["hours"], given = list(map(_hours, values)), list(values)
    else:
        given = list(sheet.labels(ligand)) if ligand else [""] * len(sheet.columns)
        named = {"state": [_named(text, states) for text in sheet.labels(state)]}
        keys = pd.DataFrame(named | {"ligand": [_named(text, ligands) for text in given]}, values.columns)
        keys["hours"] = _hours_column(sheet)
    unstimulated = np.array([bool(ligand and _RESTING.search(str(text))) for text in given], bool)
    unstimulated &= (keys["ligand"] == "").to_numpy()
    keys["resting"] = (keys["hours"] == 0) | (keys["hours"].isna() & unstimulated)
    return Genes(values.rename_axis("gene"), keys, source, totals)


def _table(data: Sheet) -> tuple[str, pd.DataFrame]:
    if isinstance(data, str | os.PathLike):
        return str(data), uncoded(typed_frame(Path(data), open_grids(Path(data))[0], str(data))[0])
    table = data.rename(columns=str)
    return "The table of genes", table.reset_index(drop=isinstance(table.index, pd.RangeIndex))


def _from_long(
    names: pd.Series, table: pd.DataFrame, source: str, state: str, ligand: str | None
) -> tuple[pd.DataFrame, Design]:
    own = Design(table)
    keys = [own.column(name) for name in (state, ligand) if name and column_like(table, f"(?i){re.escape(name)}")]
    keys += [name for name in table if headings.time_unit(name) is not None]
    measured = [name for name in table if name not in keys and table[name].dtype.kind in "if"]
    measured = [name for name in measured if not re.match(r"(?i)rep|donor|sample", name)]
    if len(measured) != 1:
        raise InputError(f"{source} needs one column of values beside {listing(keys)}, and has {listing(measured)}.")
    sample = table.groupby(keys, sort=False, dropna=False).ngroup()
    values = table[measured[0]].astype(float).groupby([names, sample], sort=False).mean().unstack(sort=False)
    sheet = table[keys].groupby(sample).first().loc[values.columns]
    labels = distinct(" ".join(map(str, row)) for row in sheet.to_numpy())
    return values.set_axis(labels, axis=1), Design(sheet.assign(**{ligand: ""} if ligand and len(keys) == 1 else {}))


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold().translate(str.maketrans("αβγ", "abg")))


def _named(text: object, levels: list[str]) -> str:
    return next((level for level in levels if isinstance(text, str) and _words(level) == _words(text)), "")


def _named_in(heading: str, states: list[str], ligands: list[str]) -> tuple[str, str]:
    """The state and ligand that different words of a heading spell: the longest, and of equals the state first."""
    words = re.split(r"[\W_]+", heading)
    spans = {(start, end): "".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2)}
    as_state, as_ligand = (
        {span: level for span, text in spans.items() if (level := _named(text, levels))} | {(0, 0): ""}
        for levels in (states, ligands)
    )
    apart = [(one, other) for one, other in product(as_state, as_ligand) if one[1] <= other[0] or other[1] <= one[0]]
    one, other = max(
        apart, key=lambda pair: (len(as_state[pair[0]] + as_ligand[pair[1]]), pair[0] > (0, 0), pair[0] < pair[1])
    )
    return as_state[one], as_ligand[other]


def _hours(text: str) -> float:
    """The last time in the text, since that of polarisation comes first."""
    if not (found := _TIME.findall(text)):
        return np.nan
    number, unit = found[-1]
    return float(number.replace(",", ".")) / (60 if unit.casefold() == "min" else 1)


def _hours_column(sheet: Design) -> list[float]:
    for name in sheet.columns:
        if (unit := headings.time_unit(name)) is not None:
            if not sheet.is_numeric(name):
                return [0.0 if text == "0" else _hours(str(text)) for text in sheet.labels(name)]
            # Bare numbers are hours, unless they run past two days.
            times = sheet.numbers(name)
            return list(times * TIME_UNITS.get(unit, 1 if (times > 48).any() else 60) / 60)
    return [np.nan] * len(sheet.columns)


def responses(genes: Genes, conditions: Sequence[tuple[str, str]]) -> tuple[pd.DataFrame, list[Check]]:
    """Genes x the conditions that the table has, above the unstimulated level. A time course becomes its integral."""
    keys, (values, checks) = genes.keys, _normalised(genes)
    if genes.totals:
        checks.append(Check("Expression", "warn", f"Left out, as totals and not genes: {listing(genes.totals)}."))
    timed = keys["hours"].nunique() > 1
    hours = keys["hours"].mask(keys["resting"], 0) if timed else 1.0 * ~keys["resting"]
    found, used, ends = {}, pd.Series(False, keys.index), set()
    for at, (state, ligand) in enumerate(conditions):
        own = (keys["state"] == state) & (keys["ligand"] == ligand) & (hours >= 0)
        if not (own & (hours > 0)).any():
            continue
        if not (own & keys["resting"]).any():  # One unstimulated sample serves all of a state's ligands.
            own |= (keys["state"] == state) & keys["resting"]
        course = values.loc[:, own].T.groupby(hours[own]).mean()
        if course.index[0] == 0:
            rise = (course - course.iloc[0]).to_numpy()
            found[at] = np.trapezoid(rise, course.index, axis=0) if timed else rise[-1]
        elif timed or keys["resting"].any():
            raise InputError(f"{genes.source} has no unstimulated sample of {state!r}. Give it the time 0 h.")
        else:
            found[at] = course.iloc[0].to_numpy()
        ends.add(course.index[-1])
        used |= own
    if len(ends) > 1:
        raise InputError(
            f"{genes.source}: the time courses end at different hours ({listing(sorted(ends))}). Trim them."
        )
    if not found:
        raise InputError(
            f"No sample of {genes.source} ({listing(keys.index, 3)}) names a condition of the traces "
            f"({listing((' '.join(pair).strip() for pair in conditions), 3)}). Name them as M0_LPS_3h, or give a sheet "
            "with --expression-samples."
        )
    if not used.all():
        checks.append(Check("Expression", "warn", f"Samples that match no condition: {listing(keys.index[~used])}."))
    kind = f"integrated over {max(ends):g} h" if timed else "taken as the responses"
    kind += ", above the unstimulated level" * bool(keys["resting"].any())
    checks.insert(0, Check("Expression", "pass", f"{used.sum()} samples of {len(values):,} genes, {kind}."))
    return pd.DataFrame(found, values.index), checks


def _normalised(genes: Genes) -> tuple[pd.DataFrame, list[Check]]:
    """Counts as counts per million. Other values as they are."""
    values, resting = genes.values, genes.keys["resting"]
    samples = values.loc[:, genes.keys["state"] != ""].to_numpy()
    if len(values) < _LEAST_FOR_COUNTS or not samples.size:
        return values, []
    if (np.nan_to_num(samples) % 1).any() or (samples < 0).any():
        logs = bool(resting.any()) and not (samples >= 25).any()
        return values, [
            Check("Expression", "warn", "The values look like logarithms, and were used as they are.")
        ] * logs
    totals = values.sum()
    if totals[~resting].median() > 2 * totals[resting].median():
        message = (
            "The values look like counts of the induced genes alone, whose totals say nothing of depth, so they were "
            "used as they are. Give counts per million of all genes."
        )
        return values, [Check("Expression", "warn", message)]
    message = "The values are counts, and were turned into counts per million, which assumes that all genes are there."
    return values / totals * 1e6, [Check("Expression", "warn", message)]


def accessibilities(genes: Genes, conditions: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Genes x conditions, with a gene's peaks added up. A state's unstimulated value serves all of its ligands."""
    values, keys, found = genes.values.groupby(level=0, sort=False).sum(min_count=1), genes.keys, []
    for state, ligand in conditions:
        own = (keys["state"] == state) & (keys["ligand"] == ligand)
        own = own if own.any() else (keys["state"] == state) & (keys["ligand"] == "")
        if not own.any():
            raise InputError(f"{genes.source} has no column for {state!r}, only {listing(keys.index)}.")
        found.append(values.loc[:, own].mean(axis=1))
    return pd.concat(found, axis=1)
