"""The same samples given in several units, such as counts beside TPM, which must not pass for replicates."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import lru_cache

import numpy as np

Numbers = Callable[[list[int]], np.ndarray]
"""The values of some columns, genes x columns."""

# A space stands for any separator, or none. Where several fit a heading, the first wins.
_WORDS = {
    "log": r"log (2|10)? ((normali[sz]ed|norm) )?(cpm|tpm|[fr]pkm|counts?|norm(ali[sz]ed)?)( \+ [\d.]+\)?)?"
    r"|vst|vsd|rlog|rld|voom",
    "TPM": r"tpm( unstranded)?|abundance",
    "CPM": r"((normali[sz]ed|norm|tmm) )?(cpm|rpm)",
    "FPKM": r"[fr]pkm( unstranded)?",
    "normalised": r"(normali[sz]ed|norm|deseq2?|tmm) (read )?counts?|normali[sz]ed",
    "counts": r"((raw|expected|est|total|num|gene|read) )*(counts?|reads)|unstranded",
    "signal": r"(avg )?signal|intensity",
}
# Samples are named so too: RAW 264.7, normoxia, SARS-CoV-2.
_DOUBTFUL_WORDS = {"counts": "raw", "normalised": "norm", "log": "log2?", "coverage": "cov(erage)?"}
_PREFERRED = ("TPM", "CPM", "FPKM", "counts", "signal", "plain", "normalised", "log", "coverage")
_LEAST_GENES, _LEAST_AGREEMENT = 50, 0.9


def _pattern(words: str) -> re.Pattern[str]:
    spelled = words.replace(" ", r"[\W_]*?")
    word = rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{spelled})(?![a-z])"
    return re.compile(rf"(?:[\s_.:|/][\s_.:|/-]*|-)?(?:\({word}\)|{word})[\s_.:|/-]*")


_UNITS = [(unit, _pattern(words), False) for unit, words in _WORDS.items()]
_UNITS += [(unit, _pattern(words), True) for unit, words in _DOUBTFUL_WORDS.items()]
_ANY_UNIT = re.compile("(?i)log|pm|pkm|vs[td]|rld|voom|abund|norm|count|reads|strand|signal|intens|raw|cov")


def words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4096)
def unit_of(name: str, doubtful: bool = False) -> tuple[str, str]:
    """A heading's unit, or "plain", and what is left of the heading without it."""
    for unit, pattern, in_doubt in _UNITS if _ANY_UNIT.search(name) else ():
        if (doubtful or not in_doubt) and pattern.search(name):
            return unit, pattern.sub("_", name).strip("_")
    return "plain", name


def by_preference(unit: str) -> int:
    return _PREFERRED.index(unit)


def named_units(names: dict[int, str], numbers: Numbers) -> dict[str, dict[tuple[str, int], int]]:
    """For each unit, the column of each sample, where headings give the same samples in several. Otherwise empty."""
    found: dict[str, dict[tuple[str, int], int]] = {}
    for doubtful in (False, True):
        units: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
        seen: Counter[tuple[str, str]] = Counter()
        parsed = {column: unit_of(name, doubtful) for column, name in names.items()}
        if len({unit for unit, _ in parsed.values()}) < 2:
            continue
        for column, (unit, rest) in parsed.items():
            sample = words(rest)
            units[unit][sample, seen[unit, sample]] = column  # Replicates may share a name.
            seen[unit, sample] += 1
        sure = {unit for unit in units if not doubtful or unit in found}
        units.get("plain", {}).pop(("", 0), None)
        found = _overlapping(units, sure, numbers) or found
    return found


def _overlapping(units: dict[str, dict], sure: set[str], numbers: Numbers) -> dict[str, dict]:
    if len(unnamed := [unit for unit, own in units.items() if ("", 0) in own]) > 1:
        # A quantifier's output, headed by units alone: the other columns are its by-products.
        samples = [sample for sample in units[unnamed[0]] if all(sample in units[unit] for unit in unnamed)]
        return {unit: {sample: units[unit][sample] for sample in samples if not sample[0]} for unit in unnamed}

    def repeat(first: str, second: str) -> bool:
        shared = [sample for sample in units[first] if sample in units[second]]
        if not shared or 2 * len(shared) < min(len(units[first]), len(units[second])):
            return False
        pair = (numbers([units[unit][sample] for sample in shared]) for unit in (first, second))
        return {first, second} <= sure or are_twins(*pair)

    named = sorted(units, key=lambda unit: (unit == "plain", -len(units[unit])))
    groups = ([first, *(other for other in units if other != first and repeat(first, other))] for first in named)
    return {unit: units[unit] for unit in next((group for group in groups if len(group) > 1), [])}


def unnamed_units(columns: list[int], values: np.ndarray) -> dict[str, list[int]]:
    """Columns by unit, where the numbers alone show the same samples as counts, linear values or logs."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    whole = (values == values.round()).all(axis=0)
    kinds = np.where(whole, "counts", np.where(values.max(axis=0) > 32, "linear", "log"))
    sizes = Counter(kinds.tolist())
    size = min(sizes.values())
    if len(sizes) < 2 or any(count % size for count in sizes.values()):
        return {}
    runs = {
        f"{kind} {at + 1}" if at else kind: run
        for kind in sorted(sizes)
        for at, run in enumerate(np.flatnonzero(kinds == kind).reshape(-1, size))
    }
    first, *others = runs.values()
    if all(are_twins(values[:, first], values[:, other]) for other in others):
        return {unit: [columns[at] for at in run] for unit, run in runs.items()}
    return {}


def are_twins(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two tables hold the same samples: each differs from the next in the same genes, noise included."""
    seen = ((first > 0) & (second > 0) & np.isfinite(first + second)).all(axis=1)
    if first.shape[1] < 2 or seen.sum() < _LEAST_GENES:
        return False
    level = first[seen].min(axis=1)
    steps = []
    for values in (first, second):
        values = values[seen][level >= np.median(level)]
        step = np.diff(np.log(values) if values.max() > 32 else values, axis=1)
        steps.append(step - step.mean(axis=0))
    sizes = np.linalg.norm(steps[0], axis=0) * np.linalg.norm(steps[1], axis=0)
    return bool(((steps[0] * steps[1]).sum(axis=0) >= _LEAST_AGREEMENT * sizes).all())
