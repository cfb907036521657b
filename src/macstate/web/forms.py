"""The page's forms, read off the commands, and the command and Python line that a filled-in form stands for."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from macstate.cli import commands
from macstate.core.errors import InputError, choose

OFFERED = {
    "expression": ["profile", "meta-analysis", "train", "boolean-network"],
    "traces": ["nfkb features", "nfkb qc", "nfkb predict", "nfkb map", "nfkb train", "nfkb fit", "nfkb genes"],
    "movie": ["movie track", "movie segment", "movie finetune"],
    "tracks": ["movie motility"],
    "scores": ["survival"],
    "simulation": ["nfkb simulate"],
    "demo": ["demo"],
}
# The page chooses where results go, and work never leaves this machine.
_WITHHELD = {"out", "report", "scheduler", "workers"}


def offered(name: str) -> str:
    return choose(name, [name for names in OFFERED.values() for name in names], "analysis")


def _command(name: str) -> click.Command:
    found: Any = commands
    for word in name.split():
        found = found.commands[word]
    return found


def _control(option: click.Option) -> str:
    if option.is_flag:
        return "flag"
    metavar = option.metavar or ""
    if metavar.startswith(("FILE", "DIR")) or isinstance(option.type, click.Path):
        return "file"
    return {"COLUMN": "column", "VALUE": "level"}.get(metavar, "text")


def _options(command: click.Command) -> dict[str, click.Option]:
    options = (option for option in command.params if isinstance(option, click.Option))
    return {str(option.name): option for option in options if option.name not in _WITHHELD}


def form(name: str) -> dict[str, Any]:
    command = _command(name)
    fields = [
        {
            "name": key,
            "label": option.opts[-1].removeprefix("--").replace("-", " "),
            "help": option.help,
            "control": _control(option),
            "folder": option.metavar == "DIR",
            "choices": list(getattr(option.type, "choices", ())),
            "required": option.required,
            "default": option.default if isinstance(option.default, str | int | float) else None,
        }
        for key, option in _options(command).items()
    ]
    return {"name": name, "help": command.get_short_help_str(200), "fields": fields}


def arguments(name: str, values: Mapping[str, Any], files: Mapping[str, Sequence[str]]) -> list[str]:
    """The words after the command's name. An option that takes a file takes only one that was uploaded."""
    command = _command(name)
    words = list(files.get("data", ())) if any(isinstance(part, click.Argument) for part in command.params) else []
    for key, option in _options(command).items():
        value, control = values.get(key), _control(option)
        if control == "file":
            words += [f"{option.opts[-1]}={file}" for file in files.get(key, ())]
        elif control == "flag":
            if value is not None and bool(value) != (option.default is True):
                words += (option.opts if value else option.secondary_opts)[-1:]
        elif value not in (None, ""):
            words.append(f"{option.opts[-1]}={value}")
    return words


def _given(name: str, words: Sequence[str]) -> dict[str, Any]:
    """What the command would hand to its Python function, without the defaults."""
    try:
        context = _command(name).make_context(name, list(words))
    except click.UsageError as error:
        raise InputError(error.format_message()) from error
    return {
        key: list(value) if isinstance(value, tuple) else os.fspath(value) if isinstance(value, Path) else value
        for key, value in context.params.items()
        if context.get_parameter_source(key) is ParameterSource.COMMANDLINE
    }


def corrections(kind: str, values: Mapping[str, Any], files: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The options that a form holds, with the types that the kind's first command gives them."""
    name = OFFERED[kind][0]
    options = _options(_command(name))
    if any(option.required for option in options.values()):  # They are still to be chosen, and none is a correction.
        return {}
    return {key: value for key, value in _given(name, arguments(name, values, files)).items() if key in options}


def repeat(name: str, words: Sequence[str]) -> dict[str, str]:
    """How to do the same from a terminal and from Python, in the folder that holds the files."""
    options = _given(name, words)
    inputs = [options.pop(str(part.name)) for part in _command(name).params if isinstance(part, click.Argument)]
    call = [repr(paths[0] if isinstance(paths, list) and len(paths) == 1 else paths) for paths in inputs]
    call += [f"{key}={value!r}" for key, value in options.items()]
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    function = name.replace("-", "_").replace(" ", ".")
    return {
        "shell": join(["macstate", *name.split(), *words, "-o", "out"]),
        "python": f"import macstate; macstate.{function}({', '.join(call)}).write('out')",
    }
