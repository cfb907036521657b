"""The commands of the NF-κB network model."""

from pathlib import Path
from typing import Any

import click

import macstate
from macstate.cli.nfkb_traces import traces
from macstate.cli.shared import checkpoints, design, finish, output, parallel, progress, seed

_set = click.option(
    "--set", metavar="NAME=VALUE", multiple=True, help="Change a parameter or constant: ikba_delay=20, k7=0.5x."
)


@click.command()
@output("macstate-nfkb-simulate")
@click.option(
    "--ligand",
    metavar="NAME[=DOSE][@START-END]",
    multiple=True,
    help="TNF, LPS, Pam3CSK (the default), polyIC or CpG. TNF=1ng@0-15 is a pulse, and TNF+LPS gives both at once. "
    "Repeat the option for separate conditions.",
)
@click.option("--dose", metavar="DOSE", multiple=True, help="Such as 10ng or 100nM. Repeat it for a series.")
@_set
@click.option("--species", metavar="LIST", multiple=True, help="Species to write to species.csv, or all.")
@click.option("--minutes", default=485.0, show_default=True, help="How long to simulate.")
@click.option("--frame-minutes", default=5.0, show_default=True, help="Minutes between the frames written.")
@click.option("--cells", default=1, show_default=True, help="Cells in each condition, with parameters drawn at random.")
@click.option("--spread", default=1.0, show_default=True, help="How much they vary: 1 is as in the published fits.")
@click.option("--population", metavar="FILE", help="Simulate the cells of this table of parameters, such as fits.csv.")
@click.option("--sensitivity", is_flag=True, help="Move one parameter at a time across its range.")
@click.option(
    "--parameters", metavar="NAME[=LOWER:UPPER]", multiple=True, help="Which to vary, if not the paper's; or all."
)
@click.option("--solver", metavar="NAME", help="accurate (the default for one cell) or fast (for more).")
@seed
def simulate(out: Path, report: bool, **options: Any) -> None:
    """Simulate the NF-κB network, and export it as SBML."""
    finish(macstate.nfkb.simulate(progress=progress(), **options), out, report)


@click.command()
@output("macstate-nfkb-fit")
@click.option(
    "--ligand",
    metavar="NAME[=DOSE][@START-END]",
    help="TNF, LPS, Pam3CSK, polyIC or CpG. Default: as the file's columns say, or else Pam3CSK.",
)
@click.option(
    "--dose", metavar="DOSE", help="Such as 10ng, or a column. Default: the file's dose column, or the paper's dose."
)
@click.option("--um-per-unit", type=float, help="µM of nuclear NF-κB for one unit of the file (0.0313); 1 if it is µM.")
@click.option("--parameters", metavar="NAME[=LOWER:UPPER]", multiple=True, help="Which to fit, if not the paper's.")
@_set
@click.option("--penalty", default=0.1, show_default=True, help="Weight of the pull towards the baseline.")
@click.option("--intervals", is_flag=True, help="Add a 90% interval for each cell and parameter.")
@click.option("--map", is_flag=True, help="Add a UMAP of the cells, and write their dissimilarities.")
@design
@traces
@parallel
@seed
def fit(out: Path, report: bool, **options: Any) -> None:
    """Fit the network's parameters to each cell.

    TRACES are tables or workbooks of nuclear NF-κB over time, or a folder of them.
    """
    finish(macstate.nfkb.fit(progress=progress(), checkpoints=checkpoints(out), **options), out, report)


COMMANDS: list[click.Command] = [simulate, fit]
