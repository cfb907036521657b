"""The report of `train --method macspectrum`."""

from macstate._version import __version__
from macstate.core.result import Report, Result, Section
from macstate.discover.labelled import Labelled
from macstate.discover.macspectrum.recipe import GROUPS
from macstate.expression.methods import macspectrum
from macstate.expression.methods.macspectrum import REGIONS
from macstate.report import estimates, figures


def report(labelled: Labelled, result: Result) -> Report:
    scores, table = result["scores"], result["reference"]
    axis, made = result.headline["axis"], result.decisions["model"]
    colours = dict(zip(GROUPS, ("#8D97A3", "#A3192B", "#1F6FB5"), strict=True))
    views = {"Coloured by group": scores["group"]} | ({"Coloured by study": scores["study"]} if labelled.study else {})
    held_out = scores["mpi_held_out"].notna().all()
    plane = scores[["mpi_held_out", "amdi_held_out"] if held_out else ["mpi", "amdi"]].set_axis(["MPI", "AMDI"], axis=1)
    corners = {(at % 2, at // 2): region for at, region in enumerate(REGIONS)}
    cosines = scores[["r1", "r2"]].set_axis(["r1: likeness to M1", "r2: likeness to M2"], axis=1)
    titles = {"m1": "M1, for MPI", "m2": "M2, for MPI", "m0": "M0, for AMDI"}
    heaviest = {title: estimates.signed(table[vector]) for vector, title in titles.items()}
    sections = [
        Section(
            "The spectrum",
            f"Each {labelled.dataset.unit}, scored by a reference built {'without' if held_out else 'with'} it.",
            [figures.scatter("macspectrum", plane, views, colours, corners)],
        ),
        Section(
            "The polarisation axis",
            f"The line through M1 and M2 is {axis['a']:.3f} r1 + r2 {axis['c']:+.3f} = 0 (R² {axis['r_squared']:.3f}).",
            [figures.scatter("axis", cosines, views, colours)],
        ),
        Section(
            "Genes",
            "The vectors are on a linear scale, so a few abundant genes carry them. All are in reference.csv.",
            [figures.bars("genes", heaviest, "Mean, less the mean of the three groups", estimates.SIGNS)],
        ),
    ]
    chosen = (
        "Fixed gene lists were used."
        if made["fixed_genes"]
        else f"Genes were screened by Welch's test between cells and ranked by fold change (pseudocount "
        f"{made['pseudocount']:g}); differentiation genes had to be among the top genes of "
        f"{'M1 or M2' if made['either_list'] else 'both M1 and M2'}, and move the same way in both."
    )
    methods = (
        f"A MacSpectrum reference (Li et al. 2019) was built with macstate {__version__} from the mean "
        f"{'raw counts' if made['raw_counts'] else 'normalised expression'} of each group. {chosen} {result.answer}"
    )
    return Report("Your own MacSpectrum reference", sections, methods, [macspectrum.MacSpectrum.citation])
