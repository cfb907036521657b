"""Which ligand cells were given, going by what people call it in options, columns and file names."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from macstate.core.design import Design
from macstate.core.errors import InputError, listing
from macstate.core.result import Check

SOURCE, HOST, UNSTIMULATED = "source", "host", "unstimulated"
MICROBIAL = ("viral", "bacterial")
# Those of Singh et al.: how each is spelt, and its source.
_LIGANDS = {
    "TNF": (r"[mh]?tnf(?:[-_ ]?(?:alpha|a|α))?", HOST),
    "polyIC": (r"poly[-_ (]*i[-_ :.]?c\)?|(?-i:[pP]IC)", "viral"),
    "R848": (r"r-?848?|resiquimod", "viral"),
    "Pam3CSK": (r"pam[-_ ]?3(?:[-_ ]?csk(?:-?4)?)?|p3(?:csk4?|c4|k)", "bacterial"),
    "CpG": (r"cpg", "bacterial"),
    "flagellin": (r"fla(?:gellin)?", "bacterial"),
    "FSL1": (r"fsl(?:-?1)?", "bacterial"),
    "LPS": (r"lps", "bacterial"),
}
_NOTHING = r"(?i)none|ust|un-?stim(ulated)?|untreated|control|ctrl|mock|medi(um|a)|vehicle|pbs"
_DOSE = r"\d*[.,]?\d+ ?[pnuµμm][gm](?: ?/ ?ml)?"
_HEADED = re.compile(r"(?i)ligands?")
_LIKELY = re.compile(r"(?i)stim(ulus|uli|ulation)?|agonist|treatment|condition")
_TELLING = re.compile(rf"{_LIKELY.pattern}|group|sample|experiment|file|sheet")


def split(label: str) -> tuple[str, str] | None:
    """The usual name and the dose, or "", of a label that says no more than "poly(I:C)" or "10 ng/mL LPS"."""
    for name, (spelling, _) in _LIGANDS.items():
        after, before = rf"(?:{spelling})(?:[-_ ,(]*({_DOSE})\)?)?", rf"({_DOSE})[-_ ]*(?:{spelling})"
        if found := re.fullmatch(f"(?i){after}|{before}", label.strip()):
            return name, found[1] or found[2] or ""
    return None


def together(label: str) -> list[str]:
    """The parts of TNF+LPS. The plus of 1e+3 joins nothing."""
    return re.split(r"(?<!\de)\+", label)


def usual_name(label: str) -> str:
    """One spelling for each ligand of Singh et al., and for none at all. Any other label keeps its own."""
    if found := split(label):
        return found[0]
    return UNSTIMULATED if re.fullmatch(_NOTHING, label.strip()) else label.strip()


def names(label: str) -> list[str]:
    """The usual names in a label such as TNF=1ng@0-15+LPS, which `simulate` writes."""
    return [usual_name(re.split("[=@]", part)[0]) for part in together(label)]


def source_of(label: str) -> str | None:
    name = usual_name(label)
    return _LIGANDS[name][1] if name in _LIGANDS else name if name == UNSTIMULATED else None


def sources(ligands: pd.Categorical) -> pd.Categorical:
    if unknown := [name for name in ligands.categories if not source_of(name)]:
        raise InputError(f"The source of {listing(unknown)} is not known. Add a column named {SOURCE}.")
    codes, found = pd.factorize(np.array(list(map(source_of, ligands.categories)), object))
    return pd.Categorical.from_codes(np.r_[codes, -1][ligands.codes], found)


def mentioned(text: str) -> set[str]:
    """The ligands that occur as words in any text, such as "TNF_rep2"."""
    return {name for name, (own, _) in _LIGANDS.items() if re.search(rf"(?i)(?<![a-z])(?:{own})(?![a-z])", text)}


def ligand_column(design: Design) -> str | None:
    """One headed ligand; or one headed like stimulus or condition, if any of its levels is a ligand."""
    for name in _headed(design, _HEADED):
        if len(design.labels(name).categories):
            return name
    for name in _headed(design, _LIKELY):
        if any(own in _LIGANDS for label in design.labels(name).categories for own in names(label)):
            return name
    return None


def given_ligands(design: Design, stated: str | None) -> list[str]:
    """All that the option and the ligand column say the cells were given.

    The option overrules a column such as condition, whose LPS may have polarised the cells the day before.
    """
    column = ligand_column(design)
    labels = [stated] if stated else []
    if column and (not stated or _HEADED.fullmatch(column.strip())):
        labels += list(design.labels(column).categories)
    found = ["+".join(dict.fromkeys(names(label))) for label in labels]
    return list({name.casefold(): name for name in found}.values())


def contradiction(design: Design, inputs: Iterable[str], ligands: Collection[str]) -> str | None:
    """A column's level or a file's name that names other ligands and none of these, in words."""
    texts = {f"column {name!r} holds": design.labels(name).categories for name in _headed(design, _HEADED, _TELLING)}
    if "file" not in design.columns:
        texts["the file is named"] = pd.Index([Path(name).name for name in inputs])
    for where, labels in texts.items():
        if others := [label for label in labels if (named := mentioned(label)) and named.isdisjoint(ligands)]:
            return f"{where} {listing(others, 3)}"
    return None


def contradiction_checks(design: Design, inputs: Iterable[str], ligands: Collection[str]) -> list[Check]:
    if not (found := contradiction(design, inputs, ligands)):
        return []
    message = f"Every cell was taken as given {' and '.join(ligands)}, though {found}."
    return [Check("Stimulus", "warn", f"{message} If that is what some were given, leave them out with --subset.")]


def _headed(design: Design, *headings: re.Pattern[str]) -> list[str]:
    return [name for heading in headings for name in design.columns if heading.fullmatch(name.strip())]
