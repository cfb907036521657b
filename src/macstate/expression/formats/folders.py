"""Folders of inputs: which files to read, what to call them, and which repeat each other."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from macstate.core.errors import listing
from macstate.core.files import entries
from macstate.core.result import Check, Status
from macstate.expression.formats.units import by_preference, unit_of, words
from macstate.expression.source import Matrix, Source

PACKED = r"(\.(gz|bz2|xz|zst))"
ARCHIVE = re.compile(rf"(?i).*\.(zip|tgz|tar{PACKED}?|(h5|h5ad|hdf5|loom){PACKED})")
# A tool's own files, found at any depth. The first kind that a folder has is the one read.
_TOOL_FILES = [
    r".*\.mtx",
    r".*bc_matri\w+\.h5",
    r".*quant\.sf",
    r".*abundance\.tsv",
    r".*ReadsPerGene\.out\.tab",
    r".*\.genes\.results",
    r".*genes\.fpkm_tracking",
    r".*-expr\.txt",
]
_ENDINGS = r"csv|tsv|txt|tab|tabular|out|sf|results|fpkm_tracking|gct|xls[xmb]?|ods|h5|h5ad|hdf5|loom|rds|rda|rdata"
_DATA_FILE = rf"(?i).*(\.({_ENDINGS}|htseq|cnts?|dat)|counts?|[fr]pkm|tpm)"
_ALL_ENDINGS = re.compile(rf"(?i)(\.(gz|bz2|xz|zst|zip|tar|tgz|mtx|zarr|counts?|{_ENDINGS}))+$")
_BY_TOOLS = re.compile(
    r"[._-]?(ReadsPerGene|(sample_)?(filtered|raw)_(feature|gene)_bc_matri\w+|matrix)$"
    r"|(^|[._-])(quant(\.genes)?|abundance|genes|isoforms|transcripts)$|^(outs|counts?|hg19|mm10|GRCh38|Gene|filtered)$"
)
_NAMES_COMPARED = 1000


def is_zarr(folder: Path) -> bool:
    return (folder / ".zgroup").exists() or (folder / "zarr.json").exists()


def files_in(folder: Path) -> list[Path]:
    """The inputs that a folder holds."""
    files: list[Path] = []
    level = [folder]
    for _ in range(5):
        found = [path for parent in level for path in entries(parent)]
        files += [path for path in found if path.is_file() or is_zarr(path)]
        level = [path for path in found if path.is_dir() and not is_zarr(path)]
    for pattern in _TOOL_FILES:
        if found := [file for file in files if re.fullmatch(rf"{pattern}(\.txt)?{PACKED}?", file.name)]:
            # STARsolo counts the same cells in several ways, and like Cell Ranger writes every barcode beside them.
            for wanted in (r"(^|/)Gene/", r"(^|/)GeneFull\w*/", r"(?<!un)filtered"):
                found = [file for file in found if re.search(wanted, file.relative_to(folder).as_posix())] or found
            return found
    found = [file for file in files if re.fullmatch(rf"{_DATA_FILE}{PACKED}?", file.name) or file.is_dir()]
    found = found or [file for file in files if ARCHIVE.fullmatch(file.name)]
    return [file for file in found if len(file.parts) == len(found[0].parts)]


def file_label(path: Path) -> str:
    """What a user calls this input: its name without endings, or its folder if the name is a tool's."""
    return next(filter(None, map(_bare, reversed(path.absolute().parts))), path.name)


def _bare(name: str) -> str:
    return _BY_TOOLS.sub("", _ALL_ENDINGS.sub("", name))


def without_repeats(sources: Sequence[Source], places: Sequence[str]) -> list[Source]:
    """Sources with the same samples, whose `places` (files, sheets or titles) differ only in a unit, become one."""
    groups = defaultdict(list)
    for source, place in zip(sources, places, strict=True):
        several = len(source.samples) > 1
        parts = [unit_of(_bare(part), doubtful=several) for part in place.split("/")]
        unit = next((unit for unit, _ in reversed(parts) if unit != "plain"), "plain")
        samples = frozenset(_spelled(source) if several or source.samples[0] != source.label else ())
        # Signs and letter case stay: LPS+ and LPS- are two samples.
        groups[tuple(re.sub(r"[\s_.]+", "_", rest) for _, rest in parts), samples, len(source.samples)].append(
            _Copy(source, place, unit)
        )
    ordered = [sorted(group, key=lambda copy: by_preference(copy.unit)) for group in groups.values()]
    merged = [group[0].source if len(group) == 1 else _merged(group) for group in ordered]
    if group := next((group for group in ordered if len(group) > 1), None):
        plain = [copy for copy in group if copy.unit == "plain" and not re.search("isoform|transcript", copy.place)]
        status: Status = "warn" if len(plain) > 1 else "pass"
        named = listing(copy.place or "a table" for copy in group)
        merged[0].checks.append(Check("Repeats", status, f"{named} hold the same samples. One is read: see --layer."))
    return merged


class _Copy(NamedTuple):
    source: Source
    place: str
    unit: str


def _spelled(source: Source) -> list[str]:
    return [words(unit_of(name)[1]) for name in source.samples[:_NAMES_COMPARED]]


def _merged(group: list[_Copy]) -> Source:
    first, by_unit = group[0].source, len({copy.unit for copy in group}) == len(group)
    matrices: dict[str, Callable[[], Matrix]] = {}
    for at, (source, place, unit) in enumerate(group):
        if len(first.samples) == 1 or _spelled(source) == _spelled(first):  # In the same order.
            own = unit if by_unit else place or f"table {at + 1}"
            alone = len(source.matrices) == 1
            matrices |= {own if alone else f"{own}: {name}": load for name, load in source.matrices.items()}
    return replace(
        first,
        samples=[unit_of(name)[1] or name for name in first.samples],
        matrices=matrices,
        label=unit_of(first.label)[1] or first.label,
        scratch=sum((copy.source.scratch for copy in group), ()),
    )
