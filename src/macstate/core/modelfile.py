"""The model file: an `.npz` archive of arrays with one JSON member that says what they are."""

import json
import tokenize
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from macstate.core.errors import InputError, reading

FORMAT_VERSION = 1
_DESCRIPTION = "model.json"


@dataclass(frozen=True)
class ModelFile:
    kind: str
    settings: dict[str, Any]
    arrays: dict[str, np.ndarray]
    provenance: dict[str, Any]

    def save(self, path: Path) -> None:
        """The same model always gives the same bytes."""
        description = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "provenance": self.provenance,
            "settings": self.settings,
        }
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(_member(_DESCRIPTION), json.dumps(description, indent=1))
            for name, array in self.arrays.items():
                with archive.open(_member(f"{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        """`path` may be the folder of the command that wrote it."""
        path = path / "model" if (path / "model").is_file() else path
        if path.is_dir():
            raise _no_model(path)
        with reading(path, ValueError, SyntaxError, tokenize.TokenError, MemoryError, OverflowError):
            try:
                with zipfile.ZipFile(path) as archive:
                    description = json.loads(archive.read(_DESCRIPTION))
                    if (version := description["format_version"]) > FORMAT_VERSION:
                        raise InputError(
                            f"{path} has model format {version}, and this macstate reads formats up to "
                            f"{FORMAT_VERSION}. Upgrade macstate."
                        )
                    arrays = {
                        name.removesuffix(".npy"): np.load(archive.open(name), allow_pickle=False)
                        for name in archive.namelist()
                        if name.endswith(".npy")
                    }
                return cls(description["kind"], {**description["settings"]}, arrays, {**description["provenance"]})
            except (zipfile.BadZipFile, KeyError, TypeError, RuntimeError) as error:
                raise _no_model(path) from error


def _no_model(path: Path) -> InputError:
    return InputError(
        f"{path} is not a whole macstate model. Give the file named 'model' that a training command "
        "wrote, such as `macstate train`, `nfkb train` or `movie finetune`."
    )


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)  # Its date is fixed, at 1980.
    member.compress_type = zipfile.ZIP_DEFLATED
    return member
