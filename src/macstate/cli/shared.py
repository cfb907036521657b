"""The options that mean the same in every command, and how a command ends."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import click

import macstate

_QUIET_SECONDS = 2.0


def options(*parts: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(parts):
            command = option(command)
        return command

    return decorate


def output(default: str | None) -> Callable:
    return options(
        click.option(
            "-o",
            "--out",
            metavar="DIR",
            type=click.Path(file_okay=False, path_type=Path),
            default=default,
            show_default=True,
            help="Folder for the results.",
        ),
        click.option("--report/--no-report", default=True, help="Whether to write report.html."),
    )


expression = options(
    click.argument("data", metavar="INPUT...", nargs=-1, required=True),
    click.option("--samples", metavar="FILE", help="Sample sheet, keyed by sample, cell or file."),
    click.option("--subset", metavar="COLUMN=VALUES", multiple=True, help="Use only these samples or cells."),
    click.option("--platform", metavar="FILE", help="Table that gives the gene of each probe."),
    click.option("--species", metavar="NAME", help="human or mouse, if not as detected, or of two genomes."),
    click.option("--scale", metavar="NAME", help="counts, linear, log2, ln or log10, if not as detected."),
    click.option("--layer", metavar="NAME", help="Which matrix or sheet to use, such as X, raw or counts."),
    click.option("--assay", metavar="NAME", help="Which assay or object of an R file."),
)


design = options(
    click.option("--group", metavar="COLUMN", help="Column of conditions to compare."),
    click.option("--control", metavar="VALUE", help="The untreated condition, to compare the others with."),
    click.option("--reference", metavar="VALUE", help="A comparator that is not untreated, such as wild type."),
    click.option("--within", metavar="COLUMN", help="Take controls and compare inside each level of this column."),
    click.option("--replicate", metavar="COLUMN", help="Column that says which cells form one sample."),
    click.option("--pair", metavar="COLUMN", help="Column of donors."),
)


parallel = options(
    click.option("--workers", type=click.IntRange(1), help="Run in this many processes on this machine."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, whose workers see your files."),
)
seed = click.option("--seed", default=0, show_default=True, type=click.IntRange(0), help="For the random draws.")


def checkpoints(out: Path) -> Path:
    """Where a long run keeps its finished chunks, until `finish` has written the results."""
    out = out.resolve()
    return out / ".macstate-resume" if out.is_dir() else out.parent / f".{out.name}.macstate-resume"


def finish(result: "macstate.Result", out: Path | None, report: bool) -> None:
    if out:
        finished = checkpoints(out)
        result.write(out, report=report)
        shutil.rmtree(finished, ignore_errors=True)
    click.echo(printable("\n".join(result.lines())))
    if out:
        click.echo(f"Open {out / 'report.html'}" if report else f"Results are in {out}")


def printable(text: str) -> str:
    """Names from users' files must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def progress() -> Callable[[int, int], None]:
    due = time.monotonic() + _QUIET_SECONDS

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() > due and done < total:
            due = time.monotonic() + _QUIET_SECONDS
            click.echo(f"{done / total:.0%} done", err=True)

    return show
