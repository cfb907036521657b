"""The `movie motility` command."""

from pathlib import Path
from typing import Any

import click

import macstate
from macstate.cli.shared import design, finish, output, progress, seed


@click.command()
@click.argument("tracks", metavar="TRACKS...", nargs=-1, required=True)
@output("macstate-motility")
@click.option("--samples", metavar="FILE", help="Sample sheet, keyed by movie or file.")
@design
@click.option("--subset", metavar="COLUMN=VALUES", multiple=True, help="Use only these movies or cells.")
@click.option("--pixel-um", type=float, help="Size of a pixel in µm, in place of the tracks' or the sheet's.")
@click.option("--frame-minutes", type=float, help="Minutes between frames, in place of the tracks' or the sheet's.")
@click.option("--columns", metavar="ROLE=HEADING,...", help="Headings that are not recognised: cell=spot,frame=T.")
@click.option("--shapes", metavar="FILE", help="Table of one shape for each cell, if the tracks have none.")
@click.option("--min-frames", default=11, show_default=True, help="The fewest points that a track needs.")
@click.option("--step-minutes", type=float, help="Time between the points used. Default: the least that suits all.")
@click.option(
    "--drift",
    type=click.Choice(["auto", "none", "all"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="Shared movement to take out: what is shown to be the stage's; none; or all, chemotaxis included.",
)
@click.option("--shape-classes", default=4, show_default=True, help="Number of k-means classes of shape.")
@click.option(
    "--classifier",
    type=click.Choice(["lda", "qda", "svm"], case_sensitive=False),
    default="lda",
    show_default=True,
    help="What tells the groups apart. svm is the paper's SMOTE and SVM, and its null takes about a minute.",
)
@click.option("--features", metavar="NAMES", help="Columns of cells.csv for the classifier. Default: all compared.")
@click.option("--permutations", default=199, show_default=True, help="Shuffles of the labels, for the null.")
@seed
def motility(out: Path, report: bool, **options: Any) -> None:
    """Shape, motility and their link to state, from any tracker's tracks."""
    finish(macstate.movie.motility(**options, progress=progress()), out, report)


COMMANDS: list[click.Command] = [motility]
