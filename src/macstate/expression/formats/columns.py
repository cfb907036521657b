"""Which numeric columns of a genes x samples table are samples, and which describe genes or test them."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from macstate.expression.formats import derived, units
from macstate.expression.formats.units import Numbers, unit_of, words
from macstate.expression.scale import LEAST_RESEMBLANCE, resemblance

ANNOTATION, STATISTIC, SUMMARY = "annotation", "statistic", "summary of other columns"
BY_PRODUCT, REPEAT, UNLIKE = "measure of error", "not in every unit", "unlike the samples"
_NAMED = {
    BY_PRODUCT: r"\b(conf (lo|hi)|ci (lower|upper)|detection|stderr|std (err|error|dev)|stdev|variance|z ?scores?"
    r"|n ?beads|n ?arrays|(min|max) signal|standard (deviation|error)|quartile variation|iso pct"
    r"|stranded (first|second)|uq unstranded|unique (gene|counts?)|exon reads)\b|^(posterior mean|pme (tpm|fpkm))",
    ANNOTATION: r"^(gene |exon |exonic |tx |transcript |effective ?|eff |cds )?"
    r"(length|len|width|size|start|end|stop)( position| pos| bp| kb)?$"
    r"|^(chr|chrom|chromosome( name)?|seqnames|strand|gc|tss|version|index|unnamed \d+|row|no|taxon|region|locus)$"
    r"|entrez|\b(id|gc content)$|^(geneid|copies|basepairs|(num )?exons|(exon|transcript) count)$"
    r"|^(gene|exon) (chr|strand)$|^(rep|replicate|time|timepoint|hours?|day|donor|batch|dose)$",
    STATISTIC: r"log ?(2|10)? ?(fc|fold|ratio)|fold ?change|\b(l2?fc|lfc ?se|fdr|stat|bonferroni|pct [12])\b"
    r"|\b(adj )?[pq] ?(val|value|adj|adjust|adjusted)s?\b|^(dispersion|disp (gene est|fit|map)|max cooks)$",
    # A number after the word makes it a replicate's name.
    SUMMARY: r"base ?mean|ave ?expr|^log ?cpm$|^value [12]$|\b(means?|average|avg|median)\b(?! signal| \d+$)",
}
_PATTERNS = {role: re.compile(pattern) for role, pattern in _NAMED.items()}
_OVERALL = re.compile(r"((base|row|max group) ?)?(means?|average|avg|median)( expr\w*)?|ave ?expr|log ?cpm")
# These name samples too, and count only beside what confirms them.
_SHORT_STATISTIC = re.compile(r"[tbfzpq]|lr|fc|se")
_SPREAD = re.compile(r"\b(sd|se|sem|std|cv|var)\b")
_TOTAL = re.compile(r"\b(totals?|sums?|max|min|all)\b")
MOST_COMPARED = 400
_EDGE = 40


@dataclass(frozen=True)
class Layout:
    names: list[str]
    """Each sample's heading, without its unit if there are several."""
    units: dict[str, list[int]]
    """For each unit, the column of each sample."""
    left_out: dict[int, str]
    are_means: bool = False


@lru_cache(maxsize=4096)
def named_role(name: str) -> str | None:
    spelled = words(name)
    return next((role for role, pattern in _PATTERNS.items() if pattern.search(spelled)), None)


def lay_out(names: dict[int, str], numbers: Numbers, usual: np.ndarray) -> Layout:
    """Sort numeric columns by their headings, and by their first `numbers`, whose genes have this `usual` abundance."""
    roles = _named_roles(names, numbers, usual)
    tested = STATISTIC in roles.values()
    means = [at for at, role in roles.items() if role == SUMMARY]
    groups = [at for at in means if not _OVERALL.fullmatch(words(names[at]))]
    # Means serve where they are all there is. Beside a test, one column alone is its overall level.
    if are_means := len(names) - len(roles) <= tested and len(groups if tested else means) > tested:
        roles = {at: role for at, role in roles.items() if at not in (groups or means)}
        means = []
    rest = {at: name for at, name in names.items() if at not in roles}
    by_unit = units.named_units(rest, numbers) or {"": {("", at): at for at in rest}}
    widest = max(by_unit.values(), key=len)
    if 1 < len(widest) <= MOST_COMPARED:
        roles = _hidden_roles([*widest.values(), *means], names, numbers, usual, tested) | roles
    samples = [sample for sample, at in widest.items() if at not in roles]
    complete = [unit for unit, own in by_unit.items() if all(sample in own for sample in samples)]
    if len(by_unit) > 1:
        columns = {
            unit: [by_unit[unit][name] for name in samples] for unit in sorted(complete, key=units.by_preference)
        }
        headings = [names[at] for at in columns["plain"]] if "plain" in columns else None
        headings = headings or [unit_of(names[widest[sample]], doubtful=True)[1] for sample in samples]
    else:
        kept = [widest[sample] for sample in samples]
        columns = (4 <= len(kept) <= MOST_COMPARED and units.unnamed_units(kept, numbers(kept))) or {"table": kept}
        headings = [names[at] for at in min(columns.values())]
    used = {at for own in columns.values() for at in own}
    return Layout(headings, columns, {at: roles.get(at, REPEAT) for at in names if at not in used}, are_means)


def _named_roles(names: dict[int, str], numbers: Numbers, usual: np.ndarray) -> dict[int, str]:
    """By the headings, unless the numbers show a sample with an unlucky name, such as siSTAT or Start."""
    order = list(names)
    if len(order) > MOST_COMPARED and not any(named_role(names[at]) for at in order[_EDGE : 2 * _EDGE]):
        order = order[:_EDGE] + order[-_EDGE:]  # In a wide table, other columns stand at its edges or recur.
    roles = {at: role for at in order if (role := named_role(names[at]))}
    spelled = {at: words(names[at]) for at in order if at not in roles}
    if STATISTIC in roles.values():
        roles |= {at: STATISTIC for at, name in spelled.items() if _SHORT_STATISTIC.fullmatch(name)}
    if doubted := [at for at, role in roles.items() if role in (ANNOTATION, STATISTIC)]:
        others = [at for at in order if roles.get(at, SUMMARY) == SUMMARY][:10]
        for at in np.array(doubted)[are_expression(numbers(doubted + others), usual, len(doubted))].tolist():
            del roles[at]
    # A spread is named after its group, as the group's mean or its replicates are.
    means = (_PATTERNS[SUMMARY].sub("", words(names[at])) for at, role in roles.items() if role == SUMMARY)
    groups = {"", *map(words, means), *map(_stem, spelled.values())} - {None}
    spreads = [at for at, name in spelled.items() if _SPREAD.search(name) and words(_SPREAD.sub("", name)) in groups]
    return dict.fromkeys(spreads, BY_PRODUCT) | roles if len(spreads) < len(names) else roles


def are_expression(values: np.ndarray, usual: np.ndarray, first: int) -> np.ndarray:
    """For the `first` columns: whether they order genes by abundance nearly as well as the best column does."""
    step = max(1, np.isfinite(usual).sum() // 2000)
    likeness = np.nan_to_num(resemblance(values[::step].T, usual[::step]))
    # Cells say less, and are known by their many zeros among whole numbers.
    counts = (values == values.round()).all(axis=0) & (values.min(axis=0) == 0) & ((values == 0).mean(axis=0) > 0.5)
    shallow = counts & (values.max(axis=0) > 1) & counts[first:].any()
    return ((likeness >= max(2 * LEAST_RESEMBLANCE, 0.85 * likeness.max())) | shallow)[:first]


def _stem(spelled: str) -> str | None:
    """The group of a replicate that is named by it: wt for wt 1, or wt rep2."""
    found = re.fullmatch(r"(.+?) ?(rep|r|replicate)? ?(?<!\d)\d+", spelled)
    return found and found[1]


def _hidden_roles(
    columns: list[int], names: dict[int, str], numbers: Numbers, usual: np.ndarray, tested: bool
) -> dict[int, str]:
    """By the numbers. A blend of others may be a mixture made on purpose, and goes only if more speaks for it."""
    values = numbers(columns)
    unlike = derived.unlike_samples(values, usual, tested)
    roles = dict.fromkeys(np.array(columns)[unlike].tolist(), UNLIKE)
    spelled = {at: words(unit_of(names[at])[1]) for at in columns if at not in roles}
    stems = set(map(_stem, spelled.values()))
    suspects = {at for at, name in spelled.items() if tested or roles or name in stems or _TOTAL.search(name)}
    # Named means give their groups' spreads away, and hide a sum that is only a multiple of one.
    unnamed = [at for at in spelled if named_role(names[at]) != SUMMARY]
    for compared in {tuple(spelled), tuple(unnamed)} if suspects and unnamed else ():
        found = derived.summaries(values[:, [columns.index(at) for at in compared]])
        roles |= {compared[at]: SUMMARY for at in found if compared[at] in suspects}
    return roles
