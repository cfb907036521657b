"""The commands that find new signatures and models."""

from pathlib import Path
from typing import Any

import click

import macstate
from macstate.cli.shared import checkpoints, expression, finish, output, parallel, progress, seed

_label = click.option("--label", metavar="COLUMN", required=True, help="Column of states.")
_control = click.option("--control", metavar="VALUE", default="M0", show_default=True, help="Label of resting samples.")


@click.command()
@output("macstate-train")
@_label
@click.option("--study", metavar="COLUMN", help="Column of studies or donors, held out whole to measure accuracy.")
@click.option("--method", metavar="NAME", default="state", show_default=True, help="state, macidr or macspectrum.")
@_control
@click.option("--model", metavar="FILE", help="state: start from this model, not from the shipped one.")
@click.option("--fresh", is_flag=True, help="state: start from the prior alone, with only your states.")
@click.option("--repeats", default=10, show_default=True, help="macidr: cross-validations; the paper ran 500.")
@click.option("--folds", default=10, show_default=True, help="macidr: folds in each cross-validation.")
@click.option("--alpha", default=0.8, show_default=True, help="macidr: the lasso's share of the penalty.")
@click.option("--as-published", is_flag=True, help="macidr: train on log2 values as they are, not on ranks.")
@click.option("--m1", metavar="LIST", multiple=True, help="macspectrum: label of M1, if not M1 or LPS_IFNg.")
@click.option("--m2", metavar="LIST", multiple=True, help="macspectrum: label of M2, if not M2 or IL4.")
@click.option("--gene-sets", metavar="FILE.gmt", help="macspectrum: fixed lists PSG and AMDSG, or 'published'.")
@click.option("--pseudocount", default=0.01, show_default=True, help="macspectrum: added to means in fold changes.")
@click.option("--raw-counts", is_flag=True, help="macspectrum: do not normalise each cell's counts.")
@click.option("--either-list", is_flag=True, help="macspectrum: an AMDSG may be a top gene of M1 or M2 alone.")
@seed
@parallel
@expression
def train(out: Path, report: bool, **options: Any) -> None:
    """Train a model on your own labelled samples or cells.

    Give the file `model` that it writes to `macstate profile --model`.
    """
    finish(macstate.train(progress=progress(), checkpoints=checkpoints(out), **options), out, report)


@click.command("meta-analysis")
@output("macstate-meta-analysis")
@_label
@click.option("--study", metavar="COLUMN", default="file", show_default=True, help="Column of studies.")
@_control
@click.option("--pair", metavar="COLUMN", help="Column of donors.")
@click.option("--replicate", metavar="COLUMN", help="Column that says which cells form one sample.")
@click.option("--min-studies", default=2, show_default=True, help="Pool a gene only if this many studies measure it.")
@click.option("--genes", metavar="LIST", multiple=True, help="Genes to draw forest plots of, beside the strongest.")
@click.option("--as-published", is_flag=True, help="The paper's numbers: logs as given, and its g for 2 or 3 samples.")
@expression
def meta_analysis(out: Path, report: bool, **options: Any) -> None:
    """Find the genes that respond alike across studies.

    The studies may be in one file or several, on any platforms. Each needs its own controls.
    """
    finish(macstate.meta_analysis(**options), out, report)


COMMANDS: list[click.Command] = [train, meta_analysis]
