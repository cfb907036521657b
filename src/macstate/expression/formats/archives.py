"""Archives, and gzipped HDF5 files, which cannot be read as streams and so are unpacked."""

import errno
import re
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from pathlib import Path, PureWindowsPath

from xopen import xopen

from macstate.core.errors import reading
from macstate.core.grid import refuse_expansion
from macstate.expression.spool import no_room


class Unpacked:
    """An archive's files, in a temporary `folder` that lasts as long as this object."""

    def __init__(self, path: Path) -> None:
        scratch = tempfile.mkdtemp(prefix="macstate-")
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.folder = Path(scratch) / path.name
        unpack = (
            _unzip
            if path.suffix.lower() == ".zip"
            else _untar
            if re.search(r"(?i)\.t(ar|gz)\b", path.name)
            else _inflate
        )
        with reading(path, zipfile.BadZipFile, tarfile.TarError, RuntimeError):
            try:
                self.folder.mkdir()
                unpack(path, self.folder)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EFBIG):
                    raise no_room(error) from error
                raise


def _unzip(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        refuse_expansion(path, sum(member.file_size for member in archive.infolist()))
        archive.extractall(folder)  # It keeps every name inside the folder.


def _untar(path: Path, folder: Path) -> None:
    """Only plain files, and only inside the folder: tarfile's own filter needs Python 3.11.4."""
    unpacked = 0
    with xopen(path, "rb", threads=0) as file, tarfile.open(fileobj=file, mode="r|*") as archive:
        for member in archive:
            refuse_expansion(path, unpacked := unpacked + member.size + tarfile.BLOCKSIZE)
            name = PureWindowsPath(member.name)  # The stricter reading: it knows drives, and both slashes.
            if member.isfile() and not name.anchor and ".." not in name.parts:
                (target := folder.joinpath(*name.parts)).parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as plain:
                    shutil.copyfileobj(archive.extractfile(member), plain)  # type: ignore[arg-type]


def _inflate(path: Path, folder: Path) -> None:
    with xopen(path, "rb", threads=0) as file, (folder / path.stem).open("wb") as plain:
        while data := file.read(1 << 24):
            refuse_expansion(path, plain.tell())
            plain.write(data)
