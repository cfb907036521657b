"""Which of the things that were measured in each cell is NF-κB."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from macstate.core.errors import InputError, choose, listing

_NFKB = r"nf.?[kκ].?b|rela(?!t)|p65|reporter"
SIGNAL = re.compile(rf"(?i).*({_NFKB}).*|time.?series|mean|x|value|signal|trace|(.*\W|.*_)?ratio")
CHANNELS = {
    "cytoplasm": re.compile(r"(?i)cyto(plasm(ic)?)?([\W_]*(mean|intensity|signal))?"),
    "stain": re.compile(r"(?i)((nuclear|nuc)[\W_]*)?(stain|hoechst|dapi|h2b)([\W_]*(mean|intensity))?"),
    "area": re.compile(r"(?i)((nuclear|nucleus|nuc)[\W_]*)?area([\W_]*(px|pixels))?"),
}
KIND = re.compile(r"(?i)(channel|variable|measure(ment)?|compartment|marker|fluorophore|readout)([\W_]*name)?")
"""The heading of a column that names what each row measures."""
_LIGHT = re.compile(r"(?i)intens|fluor|nuc(?!\w*[xy]$)|[gyrc]fp|venus|cherry")
_NOT_THE_SIGNAL = re.compile(r"(?i)aspect|axis|shape|location|position|centroid|^(?!.*(nuc|ratio)).*cyto")
_WORD = re.compile(
    rf"(?i)(?<![a-z])({_NFKB}|area|mean|ratio|raw|norm(ali[sz]ed)?|intensity|nuc(lear|leus)?|cyto(plasm(ic)?)?|h2b"
    r"|hoechst|dapi|stain|e?[gyrc]fp|m?cherry|m?venus|green|red|ch(annel)?.?\d(?!\d)|[xy])(?![a-z])"
)
_IMAGEJ = re.compile(r"(.+?)(\d+|\(.+\))")


def pick(names: Sequence[str], signal: str | None, source: str) -> str:
    """The one that the caller named, or else the only one that can be NF-κB."""
    if signal is not None:
        return choose(signal, names, f"measurement in {source} named")
    plausible = [name for name in names if not any(role.fullmatch(name) for role in CHANNELS.values())] or names
    places = {"x", "y"} if "y" in map(str.casefold, names) else set()
    possible = [name for name in plausible if name.casefold() not in places and not _NOT_THE_SIGNAL.search(name)]
    found = list(filter(SIGNAL.fullmatch, possible)) or list(filter(_LIGHT.search, possible)) or plausible
    if len(found) != 1:
        raise InputError(f"{source} has several measurements: {listing(names)}. Name NF-κB's with --signal.")
    return found[0]


def is_measurement(name: str) -> bool:
    """Whether a name, such as a worksheet's, says nothing but what was measured."""
    kind, rest = _by_words(name)
    return bool(kind) and not rest


def from_imagej(names: Sequence[str]) -> bool:
    """Multi Measure heads the columns of named regions Mean(name)."""
    return sum(name.startswith("Mean(") for name in names) > 1


def among_cells(names: Sequence[str], signal: str | None, source: str) -> tuple[list[str], str]:
    """Of columns such as `Nuc 1, Cyto 1, Nuc 2, Cyto 2`: NF-κB's, and its name. With one for each cell, all."""
    imagej = _alike(names, _as_imagej)
    if kinds := imagej if "mean" in imagej else _alike(names, _by_words):
        kind = pick(list(kinds), signal, source)
        return kinds[kind], kind
    if signal is None:
        return list(names), ""
    if not (named := [name for name in names if signal.casefold() in name.casefold()]):
        raise InputError(f"{source} has a column for each cell ({listing(names, 3)}), and none is {signal!r}.")
    return named, signal


def _as_imagej(name: str) -> tuple[str, str]:
    found = _IMAGEJ.fullmatch(name)
    return (found[1].casefold(), found[2]) if found else (name, "")


def _by_words(name: str) -> tuple[str, str]:
    kind = " ".join(found[0] for found in _WORD.finditer(name)).casefold()
    return kind, re.sub(r"[\W_]+", " ", _WORD.sub("", name)).strip()


def _alike(names: Sequence[str], split: Callable[[str], tuple[str, str]]) -> dict[str, list[str]]:
    """The columns of each measurement, if most columns belong to several that were taken of the same cells."""
    kinds: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        kind, cell = split(name)
        kinds[kind or "value"][cell] = name
    of_cells: dict[frozenset[str], dict[str, list[str]]] = defaultdict(dict)
    for kind, columns in kinds.items():
        of_cells[frozenset(columns)][kind] = list(columns.values())
    found = (own for cells, own in of_cells.items() if len(own) > 1 and len(own) * len(cells) > len(names) / 2)
    return next(found, {})
