"""The command line: options in, one call to the public API, a short summary out."""

import gc
import io
import os
import sys
from typing import Any

import click

import macstate
from macstate.cli import (
    discover,
    expression,
    movie_motility,
    movie_segment,
    movie_track,
    network,
    nfkb_learning,
    nfkb_model,
    nfkb_traces,
    serve,
)
from macstate.cli.shared import printable
from macstate.core.running import OBJECTS_BETWEEN_COLLECTIONS


def main() -> None:
    # Our own threads use the cores; starting BLAS's too costs time and gains none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # In huge pages, Arrow's allocator holds 50 MB that it never uses.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        commands()
    finally:
        gc.freeze()  # Spares a last collection at exit.


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except macstate.InputError as error:
            raise _Refusal(printable(str(error))) from error
        except MemoryError as error:
            raise _Refusal(
                f"This needs more memory than is free ({error or 'size unknown'}). Nothing was written. "
                "Close other programs, or give fewer cells or frames at once."
            ) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(macstate.__version__, prog_name="macstate")
def commands() -> None:
    """What state are these macrophages in? Start with: macstate profile FILE -o out"""


for _command in (
    *expression.COMMANDS,
    *discover.COMMANDS,
    *network.COMMANDS,
    *serve.COMMANDS,
    click.Group(
        "nfkb", [*nfkb_traces.COMMANDS, *nfkb_learning.COMMANDS, *nfkb_model.COMMANDS], help="Single-cell NF-κB traces."
    ),
    click.Group(
        "movie",
        [*movie_segment.COMMANDS, *movie_track.COMMANDS, *movie_motility.COMMANDS],
        help="Time-lapse movies and tracks.",
    ),
):
    commands.add_command(_command)
