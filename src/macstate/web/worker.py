"""Run as a process of its own: loads the libraries, waits for one piece of work, and does it."""

import json
import os
import sys
from typing import Any

import macstate
from macstate import cli
from macstate.core.design import Design
from macstate.detection import Detection
from macstate.stats.cohort import read_scores


def _detect(data: list[str], kind: str | None, **options: Any) -> Detection:
    """Scores are never guessed: to the readers they look like any table of numbers."""
    if kind != "scores":
        return macstate.detect(data, kind=kind, **options)
    table = read_scores(data[0]).table
    design = Design.build(table[[]], options.get("samples"))
    facts = [f"Scores of {len(table):,} samples.", *(check.message for check in design.checks)]
    return Detection(kind, facts, {name: [] for name in design.columns})


def _work(folder: str, words: list[str] | None = None, detect: dict[str, Any] | None = None) -> None:
    os.chdir(folder)
    if detect is None:
        sys.argv = ["macstate", *(words or ())]
        cli.main()
        return
    try:
        print(json.dumps(vars(_detect(**detect))))
    except macstate.InputError as error:
        print(f"Error: {error}")
        sys.exit(2)


if __name__ == "__main__":
    macstate.profile  # noqa: B018 - loads what most jobs need, while the user is still choosing.
    if asked := sys.stdin.read():
        _work(**json.loads(asked))
