"""The files that lie beside the expression table of a Hegemon set, and describe its samples."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from macstate.core.errors import InputError
from macstate.core.files import entries
from macstate.core.tables import read_frame

MEMBER = re.compile(r"(?i)(.*)-(expr|bv|thr|idx|ih|survival)\.txt(\.(gz|bz2|xz|zst))?")


def sibling(path: Path, kind: str) -> Path | None:
    own = MEMBER.fullmatch(path.name)
    others = ((file, MEMBER.fullmatch(file.name)) for file in entries(path.parent))
    return next((file for file, its in others if own and its and (its[1], its[2].lower()) == (own[1], kind)), None)


def hegemon_samples(path: Path, headers: Sequence[str] | None, count: int) -> pd.DataFrame | None:
    """The samples by their ids in `-ih.txt`, with the columns of `-survival.txt`. None if nothing names them."""
    own = None if headers is None else pd.DataFrame(index=pd.Index(headers, name="sample", dtype=object))
    if (file := sibling(path, "ih")) and (listed := read_frame(file)).shape[1] > 1:
        if headers is None and len(listed) != count:
            raise InputError(f"{file} lists {len(listed):,} samples, and {path} has calls for {count:,}.")
        spelled = dict(zip(listed.iloc[:, 1], listed.iloc[:, 0], strict=True))
        headers = listed.iloc[:, 1].tolist() if headers is None else headers
        own = pd.DataFrame(index=pd.Index([spelled.get(name, name) for name in headers], name="sample", dtype=object))
        own = own if list(own.index) == headers else own.assign(header=headers)
    if own is not None and (file := sibling(path, "survival")):
        sheet = read_frame(file).rename(columns=lambda name: re.sub("^[cn] ", "", name))
        sheet = sheet.loc[:, (sheet != "").any() & ~sheet.columns.duplicated()]
        sheet = sheet.drop_duplicates(sheet.columns[0]).set_index(sheet.columns[0])
        own = pd.concat([sheet.reindex(own.index), own.drop(columns=sheet.columns, errors="ignore")], axis=1)
    return own
