"""The `movie track` command."""

from pathlib import Path
from typing import Any

import click

import macstate
from macstate.cli.shared import checkpoints, finish, output, parallel, progress


@click.command()
@click.argument("movies", metavar="MOVIE...", nargs=-1, required=True)
@output("macstate-track")
@click.option("--samples", metavar="FILE", help="Sample sheet, keyed by movie, file or well.")
@click.option("--channel", metavar="CH", help="Channel that shows the cells, by name or counted from 0.")
@click.option("--nuclear", metavar="CH", help="Channel of a nuclear marker.")
@click.option("--reporter", metavar="CH", help="Channel of the NF-κB reporter. Adds traces.csv.")
@click.option("--labels", metavar="FILE", multiple=True, help="Label images from another segmenter, or their folder.")
@click.option("--keep-ids", is_flag=True, help="The labels' numbers are the tracks, as in corrected masks.")
@click.option("--axes", metavar="LETTERS", help="The order of the axes, such as TCYX, if not as the file says.")
@click.option("--pixel-um", type=float, help="Width of a pixel in µm, if not as the file says.")
@click.option("--frame-minutes", type=float, help="Minutes between frames, if not as the file says.")
@click.option("--diameter", metavar="PX", type=float, help="Typical size of what is tracked, if not as estimated.")
@click.option("--model", metavar="FILE", help="A segmentation model from `movie finetune`.")
@click.option("--max-step", metavar="PX", type=float, help="The longest step, if not as learnt from the movie.")
@click.option("--max-gap", default=3, show_default=True, help="Frames in a row in which a cell may be missed.")
@click.option("--divisions/--no-divisions", default=True, help="Whether to look for dividing cells.")
@click.option("--masks", is_flag=True, help="Also write each movie's outlines, numbered by track.")
@click.option("--stimulus-frame", type=int, help="Frame of the stimulus, from 0. Frames up to it give the baseline.")
@click.option("--dark", metavar="COUNTS", type=float, help="The camera's reading without light.")
@click.option("--flat-field", metavar="FILE", help="Image of an even fluorescent layer in the reporter's channel.")
@click.option("--bleaching/--no-bleaching", default=True, help="Whether to correct the reporter for bleaching.")
@click.option("--denoise/--no-denoise", default=True, help="Whether to smooth traces as far as pixel noise calls for.")
@click.option(
    "--filters",
    type=click.Choice(["tracking", "published", "none"], case_sensitive=False),
    default="tracking",
    show_default=True,
    help="Which tracks give no trace: badly tracked ones, all that Singh et al. drop, or none.",
)
@parallel
def track(out: Path, report: bool, **options: Any) -> None:
    """Follow cells through movies: tracks, shapes and NF-κB traces."""
    finish(macstate.movie.track(**options, checkpoints=checkpoints(out), progress=progress()), out, report)


COMMANDS: list[click.Command] = [track]
