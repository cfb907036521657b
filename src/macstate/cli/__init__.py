"""The command line: options in, one call to the public API, a short summary out."""

import gc
import io
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import macstate

_QUIET_SECONDS = 2.0


def main() -> None:
    # Our own threads use the cores; starting BLAS's too costs time and gains none.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # In huge pages, Arrow's allocator holds 50 MB that it never uses.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Imports make many objects and no garbage. Collecting during them, and at exit, takes a fifth of a run.
    gc.set_threshold(1_000_000)
    try:
        commands()
    finally:
        gc.freeze()


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except macstate.InputError as error:
            raise _Refusal(_printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(macstate.__version__, prog_name="macstate")
def commands() -> None:
    """What state are these macrophages in? Start with: macstate profile FILE -o out"""


def _options(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _output(default: str | None) -> Callable:
    return _options(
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


_expression = _options(
    click.argument("data", metavar="INPUT...", nargs=-1, required=True),
    click.option("--samples", metavar="FILE", help="Sample sheet, keyed by sample, cell or file."),
    click.option("--subset", metavar="COLUMN=VALUES", multiple=True, help="Use only these samples or cells."),
    click.option("--platform", metavar="FILE", help="Table that gives the gene of each probe."),
    click.option("--species", metavar="NAME", help="human or mouse, if not as detected."),
    click.option("--scale", metavar="NAME", help="counts, linear, log2, ln or log10, if not as detected."),
    click.option("--layer", metavar="NAME", help="Which matrix or sheet to use, such as X, raw or counts."),
    click.option("--assay", metavar="NAME", help="Which assay or object of an R file to use."),
)


_design = _options(
    click.option("--group", metavar="COLUMN", help="Column of conditions to compare."),
    click.option("--control", metavar="VALUE", help="The untreated condition. Adds each sample's response."),
    click.option("--reference", metavar="VALUE", help="A comparator that is not untreated, such as wild type."),
    click.option("--within", metavar="COLUMN", help="Take controls and compare inside each level of this column."),
    click.option("--replicate", metavar="COLUMN", help="Column that says which cells form one sample."),
    click.option("--pair", metavar="COLUMN", help="Column of donors."),
)


@commands.command()
@_output("macstate-profile")
@_design
@click.option("--covariates", metavar="LIST", multiple=True, help="Columns or genes to adjust the comparisons for.")
@click.option("--correlate", metavar="LIST", multiple=True, help="Numeric columns to correlate the scores with.")
@click.option("--pool", metavar="COLUMN", help="Also call each cluster or sample, with its cells added up.")
@click.option("--methods", metavar="LIST", default="state,smart,macidr,macspectrum", show_default=True)
@click.option("--gene-sets", metavar="FILE.gmt", help="Your own gene lists, to score too.")
@click.option("--explore", is_flag=True, help="Add the papers' gene heatmaps, markers and pseudotime.")
@click.option("--pathways", metavar="FILE.gmt", help="Explore, and test the gene lists found against these sets.")
@click.option("--gene-table", metavar="FILE", help="Explore, and intersect the markers with this table's genes.")
@click.option("--fold-change", type=float, default=1.5, show_default=True, help="The change that counts in exploring.")
@click.option("--model", metavar="FILE", help="A model from `macstate train`.")
@click.option("--macspectrum-reference", metavar="DIR", help="Your copy of MacSpectrum's own reference.")
@_expression
def profile(out: Path, report: bool, **options: Any) -> None:
    """Call the state of each sample or cell.

    INPUT is a text table, a workbook, an h5ad, loom, 10x or R file, or a folder of them.
    """
    _finish(macstate.profile(progress=_progress(), **options), out, report)


@commands.command()
@click.argument("scores", metavar="SCORES")
@_output("macstate-survival")
@click.option("--samples", metavar="FILE", required=True, help="Sheet with each patient's outcome.")
@click.option("--time", metavar="COLUMN", required=True, help="Column of follow-up times.")
@click.option("--event", metavar="COLUMN[=VALUE]", required=True, help="Column of status, and its value for an event.")
@click.option("--score", metavar="LIST", multiple=True, default=["polarity"], show_default=True, help="Scores to test.")
@click.option("--covariates", metavar="LIST", multiple=True, help="Columns to adjust for.")
@click.option("--within", metavar="COLUMN", help="Column of strata.")
@click.option("--pair", metavar="COLUMN", help="Column of patients, to check that none appears twice.")
@click.option("--subset", metavar="COLUMN=VALUES", multiple=True, help="Use only these patients.")
@click.option("--horizon", type=float, help="Censor everyone at this time.")
@click.option("--noise-margin", type=float, help="Also cut this far on each side of the StepMiner threshold.")
@click.option("--permutations", default=1000, show_default=True, help="For correcting the search over cuts.")
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0))
def survival(out: Path, report: bool, **options: Any) -> None:
    """Test scores against outcome.

    SCORES is the folder or the scores.csv of `macstate profile`.
    """
    _finish(macstate.survival(**options), out, report)


@commands.command()
@_output("macstate-train")
@click.option("--label", metavar="COLUMN", required=True, help="Column of states.")
@click.option("--study", metavar="COLUMN", help="Column of studies, left out in turn to measure accuracy.")
@click.option("--control", metavar="VALUE", default="M0", show_default=True, help="Label of resting samples.")
@click.option("--method", metavar="NAME", default="state", show_default=True, help="The kind of model.")
@click.option("--model", metavar="FILE", help="Start from this model, not from the shipped one.")
@click.option("--fresh", is_flag=True, help="Start from the prior alone, with only your states.")
@_expression
def train(out: Path, report: bool, **options: Any) -> None:
    """Add your own states and baseline to the model."""
    _finish(macstate.train(**options), out, report)


@commands.command()
@click.argument("name", metavar="[METHOD | GENE]", required=False)
@click.option("--gene", metavar="GENE", help="Show where one gene appears.")
@_output(None)
def signatures(out: Path | None, report: bool, **options: Any) -> None:
    """List the shipped signatures, or look a gene up in them."""
    result = macstate.signatures(**options)
    if len(table := next(iter(result.tables.values()))):
        click.echo(table.reset_index().dropna(axis=1, how="all").to_string(index=False, na_rep="") + "\n")
    _finish(result, out, report)


@commands.command()
@_output("macstate-demo")
def demo(out: Path, report: bool) -> None:
    """Profile a simulated experiment."""
    _finish(macstate.demo(), out, report)


def _finish(result: "macstate.Result", out: Path | None, report: bool) -> None:
    if out:
        result.write(out, report=report)
    click.echo(_printable("\n".join(result.lines())))
    if out:
        click.echo(f"Open {out / 'report.html'}" if report else f"Results are in {out}")


def _printable(text: str) -> str:
    """Names from users' files must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def _progress() -> Callable[[int, int], None]:
    due = time.monotonic() + _QUIET_SECONDS

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() > due and done < total:
            due = time.monotonic() + _QUIET_SECONDS
            click.echo(f"{done / total:.0%} done", err=True)

    return show
