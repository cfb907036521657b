"""The commands that score expression."""

from pathlib import Path
from typing import Any

import click

import macstate
from macstate.cli.shared import checkpoints, design, expression, finish, output, parallel, progress, seed


@click.command()
@output("macstate-profile")
@design
@click.option("--covariates", metavar="LIST", multiple=True, help="Columns or genes to adjust the comparisons for.")
@click.option("--correlate", metavar="LIST", multiple=True, help="Numeric columns to correlate the scores with.")
@click.option("--pool", metavar="COLUMN", help="Also call each cluster or sample, with its cells added up.")
@click.option(
    "--methods",
    metavar="LIST",
    default="state,smart,macidr,macspectrum",
    show_default=True,
    help="Any of these, and comparison for four older signatures.",
)
@click.option("--gene-sets", metavar="FILE", help="Your own gene lists, to score too: a GMT file or a table.")
@click.option("--explore", is_flag=True, help="Add the papers' gene heatmaps, markers and pseudotime.")
@click.option("--pathways", metavar="FILE", help="Explore, and test the gene lists found against these sets.")
@click.option("--gene-table", metavar="FILE", help="Explore, and intersect the markers with this table's genes.")
@click.option("--fold-change", type=float, default=1.5, show_default=True, help="The change that counts in exploring.")
@click.option("--model", metavar="FILE", help="A model from `train`, `meta-analysis` or `boolean-network`.")
@click.option("--macspectrum-reference", metavar="DIR", help="Your copy of MacSpectrum's own reference.")
@parallel
@expression
def profile(out: Path, report: bool, **options: Any) -> None:
    """Call the state of each sample or cell.

    INPUT is a text table, a workbook, an h5ad, loom, 10x or R file, or a folder of them.
    """
    finish(macstate.profile(progress=progress(), checkpoints=checkpoints(out), **options), out, report)


@click.command()
@click.argument("scores", metavar="SCORES")
@output("macstate-survival")
@click.option("--samples", metavar="FILE", required=True, help="Sheet with each patient's outcome.")
@click.option(
    "--time", metavar="COLUMN", required=True, help="Column of follow-up times; or several, as died_at,last_seen."
)
@click.option("--event", metavar="COLUMN[=VALUE]", required=True, help="Column of status, and its value for an event.")
@click.option("--score", metavar="LIST", multiple=True, default=["polarity"], show_default=True, help="Scores to test.")
@click.option("--covariates", metavar="LIST", multiple=True, help="Columns to adjust for.")
@click.option("--within", metavar="COLUMN", help="Column of strata.")
@click.option("--pair", metavar="COLUMN", help="Column of patients, to check that none appears twice.")
@click.option("--subset", metavar="COLUMN=VALUES", multiple=True, help="Use only these patients.")
@click.option("--horizon", type=float, help="Censor everyone at this time.")
@click.option("--noise-margin", type=float, help="Also cut this far on each side of the StepMiner threshold.")
@click.option("--permutations", default=1000, show_default=True, help="For correcting the search over cuts.")
@seed
def survival(out: Path, report: bool, **options: Any) -> None:
    """Test scores against outcome.

    SCORES is the folder or the scores.csv of `macstate profile`.
    """
    finish(macstate.survival(**options), out, report)


@click.command()
@click.argument("name", metavar="[METHOD | GENE]", required=False)
@output(None)
def signatures(out: Path | None, report: bool, **options: Any) -> None:
    """List the shipped signatures, or look a gene up in them."""
    result = macstate.signatures(**options)
    if len(table := next(iter(result.tables.values()))):
        click.echo(table.reset_index().dropna(axis=1, how="all").to_string(index=False, na_rep="") + "\n")
    finish(result, out, report)


@click.command()
@output("macstate-demo")
@click.option("--kind", default="expression", show_default=True, help="expression, traces or movie.")
def demo(out: Path, report: bool, kind: str) -> None:
    """Analyse simulated data."""
    finish(macstate.demo(kind), out, report)


COMMANDS: list[click.Command] = [profile, survival, signatures, demo]
