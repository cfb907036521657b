"""What the scores say: the answer in words, and the checks that need the scores."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import listing
from macstate.core.result import Check
from macstate.expression.dataset import Dataset
from macstate.expression.methods import Method
from macstate.expression.methods.macidr import TrainedMacidr
from macstate.expression.state.calls import FLAGS, NO_CALLS, NOT_MACROPHAGE, TISSUE, UNCERTAIN, flagged

_MOST_CORRELATED = 5000
_FOLLOWS_DEPTH = 0.4
_NEARLY_ALL = 0.9


def tallies(scores: pd.DataFrame) -> dict[str, dict[str, int]]:
    found = {
        key: scores[name].value_counts()
        for key, name in (("states", "state"), ("responses", "response"))
        if name in scores
    }
    return {key: {str(name): int(count) for name, count in counts.items() if count} for key, counts in found.items()}


def _count(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"


def _shares(calls: pd.Series) -> str:
    counts = calls.value_counts(sort=False).sort_values(ascending=False, kind="stable")
    counts = counts[counts > 0]
    shown = counts if len(calls) < 200 else counts[counts >= 0.02 * len(calls)]
    parts = [
        f"{count} {name}" if len(calls) < 200 else f"{count / len(calls):.0%} {name}" for name, count in shown.items()
    ]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def answer(scores: pd.DataFrame, design: Design, species: str, unit: str, macrophages: np.ndarray) -> str:
    whole = _count(len(scores), f"{species} {unit}")
    if "state" not in scores:
        left_out = int(scores[~macrophages].drop(columns="file", errors="ignore").isna().all(axis=1).sum())
        rest = f" {left_out:,} are of another cell type or too shallow, and have no scores." if left_out else ""
        return f"Scored {whole} by the methods asked for.{rest} No state was called."
    state, shallow = scores["state"], flagged(scores, "low_depth")
    called = ~state.isin([NOT_MACROPHAGE, TISSUE]) & ~shallow
    if shallow.all():
        sentences = [f"Too few genes were detected for a call in {'each of ' * (len(scores) > 1)}{whole}."]
    elif not called.any():
        sentences = [f"No pure macrophages were found in {whole}."]
    elif len(scores) == 1:
        sentences = [f"The {species} {unit} is {state.iloc[0]}."]
    elif called.all():
        sentences = [f"Of {whole}: {_shares(state)}."]
    else:
        look = f"{called.sum():,} look{'s' * int(called.sum() == 1)} like macrophages or monocytes"
        sentences = [f"Of {whole}, {look}: {_shares(state[called])}."]
        rest_of = {"of another cell type": (state == NOT_MACROPHAGE).sum(), "too shallow to call": shallow.sum()}
        if parts := [f"{count:,} {'is' if count == 1 else 'are'} {kind}" for kind, count in rest_of.items() if count]:
            sentences.append(f"{' and '.join(parts)}.")
    if tissue := int((state == TISSUE).sum()):
        sentences.append(
            f"{_count(tissue, unit)} of mixed tissue got scores and no state; the scores mix abundance with state."
        )
    if (mixed := int(flagged(scores, "mixed").sum())) > 0.02 * called.sum():
        sentences.append(f"A mixed response shows in {_count(mixed, unit)}: read the activities.")
    return " ".join(filter(None, [*sentences, _responses(scores, design, macrophages)]))


def _responses(scores: pd.DataFrame, design: Design, macrophages: np.ndarray) -> str:
    if "response" not in scores:
        return ""
    treated = macrophages & ~design.controls() & scores["response"].notna()
    if (scores["response"] != scores["state"])[treated].any():
        return f"Responses against {design.control} (M0 is no change): {_shares(scores['response'][treated])}."
    return f"Comparing with {design.control} gives the same calls." if treated.any() else ""


def trained(scores: pd.DataFrame, methods: Sequence[Method]) -> str:
    """What the user's own classifier says."""
    own = any(isinstance(method, TrainedMacidr) for method in methods) and scores["macidr_state"].count()
    return f"Your model calls {_shares(scores['macidr_state'].dropna())}." if own else ""


def checks(scores: pd.DataFrame, design: Design, dataset: Dataset, methods: Sequence[Method]) -> list[Check]:
    found = []
    if "state" in scores:
        found += [_calls(scores, dataset.unit), *_tissue(scores), *_uncontrolled(scores, design)]
        found += _depth(scores, methods) if dataset.unit == "cell" else []
    if relative := " and ".join(method.title for method in methods if method.relative and not method.left_empty):
        message = f"{relative} scores are relative to this cohort, and change when samples are added or removed."
        doubts = ""
        if "state" in scores and _one_state(scores["state"]):
            doubts += " Here nearly all have one state, so they rank small differences: low is not M2, nor high M1."
        if len({str(part.scale) for part in dataset.parts}) > 1:
            doubts += " The inputs are on different scales, which these scores will pick up."
        found.append(Check("Cohort", "warn" if doubts else "pass", message + doubts))
    return found


def _one_state(state: pd.Series) -> bool:
    counts = state.value_counts()
    return not counts[TISSUE] and counts.drop(list(NO_CALLS)).max() > _NEARLY_ALL * counts.drop(list(NO_CALLS)).sum()


def _tissue(scores: pd.DataFrame) -> list[Check]:
    """Each sample is called by itself, so a biopsy that is rich in macrophages can pass for a culture."""
    called = ~scores["state"].isin(NO_CALLS)
    if not 0 < called.sum() < (scores["state"] == TISSUE).sum():
        return []
    message = (
        f"Most samples are tissue. A biopsy that is rich in macrophages can pass for a culture: if that is true of "
        f"{listing(scores.index[called], 3)}, read the activities and not the state."
    )
    return [Check("Tissue", "warn", message)]


def _uncontrolled(scores: pd.DataFrame, design: Design) -> list[Check]:
    if "response" not in scores or not len(bare := design.strata()[scores["response"].isna()].dropna().unique()):
        return []
    message = f"No controls are macrophages in {design.within} {listing(bare)}, so `response` is left empty there."
    return [Check("Controls", "warn", message)]


def _calls(scores: pd.DataFrame, unit: str) -> Check:
    uncertain = int((scores["state"] == UNCERTAIN).sum())
    counts = {flag: int(flagged(scores, flag).sum()) for flag in FLAGS}
    message = f"{uncertain:,} of {_count(len(scores), unit)} are uncertain."
    message += "".join(f" {count:,} flagged {flag}: {FLAGS[flag]}." for flag, count in counts.items() if count)
    quarter = (scores["state"] != NOT_MACROPHAGE).sum() / 4
    many = max(uncertain, *(count for flag, count in counts.items() if flag != "ambiguous")) > quarter
    if uncertain > quarter and unit == "cell":
        message += " --pool gives a surer call for each cluster or sample."
    return Check("Calls", "warn" if many else "pass", message)


def _depth(scores: pd.DataFrame, methods: Sequence[Method]) -> list[Check]:
    usable = np.flatnonzero(scores["polarity"].notna() & ~flagged(scores, "low_depth"))
    if len(usable) < 30:
        return []
    ours = [name for name in scores if name == "polarity" or name.startswith("activity_")]
    others = [name for method in methods for name in method.columns[:20] if name not in method.categories]
    ranks = scores.iloc[usable[:: len(usable) // _MOST_CORRELATED + 1]][["genes_detected", *ours, *others]].rank()
    with np.errstate(invalid="ignore", divide="ignore"):
        following = ranks.corr()["genes_detected"].iloc[1:].dropna()
    listed = ", ".join(f"{name} {value:+.2f}" for name, value in following.items())
    message = f"Rank correlation with the genes detected in a cell: {listed}."
    if not len(strong := following.index[following.abs() > _FOLLOWS_DEPTH]):
        return [Check("Depth", "pass", message)]
    # The published scores follow depth in any cells. That is warned of where groups differ in it.
    unusual = strong.isin(ours).any() or strong.str.startswith(("set_", "signature_")).any()
    advice = f"Compare {', '.join(strong)} only between cells of like depth."
    return [Check("Depth", "warn" if unusual else "pass", f"{advice} {message}")]
