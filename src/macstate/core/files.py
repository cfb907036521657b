"""What a user's folder holds."""

from pathlib import Path

from macstate.core.errors import reading


def entries(folder: Path) -> list[Path]:
    """Without hidden files and Office's lock files, in one order on every system: Windows sorts paths otherwise."""
    with reading(folder):
        return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "~"))), key=str)
