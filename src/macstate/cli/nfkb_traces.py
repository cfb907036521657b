"""The commands that measure NF-κB traces."""

from pathlib import Path
from typing import Any

import click

import macstate
from macstate.cli.shared import design, finish, options, output, seed

traces = options(
    click.argument("data", metavar="TRACES...", nargs=-1, required=True),
    click.option("--samples", metavar="FILE", help="Sample sheet, keyed by file, well or cell."),
    click.option("--subset", metavar="COLUMN=VALUES", multiple=True, help="Use only these cells."),
    click.option("--signal", metavar="NAME", help="Which measurement is NF-κB, where there are several."),
    click.option("--frame-minutes", type=float, help="Minutes between frames, where the file has no clock (5)."),
    click.option(
        "--stimulus-frame",
        type=click.IntRange(0),
        help="The frame at t = 0, counted from 0. If above 0, it and the frames before it are the baseline.",
    ),
    click.option("--time-unit", metavar="NAME", help="s, min, h or frame, if not as detected."),
    click.option("--baseline", metavar="NAME", help="subtracted or first-frame, if not as detected."),
    click.option("--gain", metavar="FACTOR", help="Multiply the values by this to get background SDs; or auto."),
)

_hours = click.option("--hours", type=float, help="Take features of the whole trace over this time, if not 8 hours.")
_published = click.option("--published-peaks", is_flag=True, help="Repeat the slips of the authors' peak search.")
_replicate = click.option(
    "--replicate", metavar="COLUMN", help="Column of experiments, if not replicate, donor or well."
)


@click.command()
@output("macstate-nfkb-features")
@design
@_hours
@_published
@traces
def features(out: Path, report: bool, **options: Any) -> None:
    """Measure each cell's features and signalling codons.

    TRACES are text tables, workbooks or .mat files, or a folder of them.
    """
    finish(macstate.nfkb.features(**options), out, report)


@click.command()
@output("macstate-nfkb-qc")
@click.option("--group", metavar="COLUMN", help="Column of conditions.")
@click.option("--within", metavar="COLUMN", help="A second column of conditions.")
@_replicate
@click.option("--field", metavar="COLUMN", help="Column of fields of view, to move late ones into step.")
@click.option("--least-area", type=float, help="Smallest median area to keep: 90, or 60% of the usual if that is less.")
@click.option("--all-cells", is_flag=True, help="Compare replicates on non-responders too.")
@_published
@click.option("--permutations", default=200, show_default=True, help="Shuffles of the cells, for the null.")
@seed
@traces
def qc(out: Path, report: bool, **options: Any) -> None:
    """Filter tracks, call responders and test whether replicates agree."""
    finish(macstate.nfkb.qc(**options), out, report)


@click.command()
@output("macstate-nfkb-genes")
@click.option("--expression", metavar="FILE", required=True, help="Genes by samples, named as M0_LPS_3h.")
@click.option("--expression-samples", metavar="FILE", help="Sheet with each such sample's state, ligand and time.")
@click.option("--accessibility", metavar="FILE", help="Genes by states: the ATAC signal at each promoter.")
@click.option("--group", metavar="COLUMN", help="Column of states, if not named state.")
@click.option("--within", metavar="COLUMN", help="Column of ligands, if not named ligand.")
@_replicate
@click.option(
    "--feature", metavar="NAME", default="total_activity", show_default=True, help="What stands for activity."
)
@_hours
@click.option("--permutations", default=2000, show_default=True, help="Most orders of the states to try.")
@seed
@traces
def genes(out: Path, report: bool, **options: Any) -> None:
    """Find the genes whose induction follows NF-κB activity."""
    finish(macstate.nfkb.genes(**options), out, report)


COMMANDS: list[click.Command] = [features, qc, genes]
