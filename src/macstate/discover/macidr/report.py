"""The report of `train --method macidr`."""

from macstate._version import __version__
from macstate.core.result import Report, Result, Section
from macstate.discover.judging import Judgement
from macstate.expression.methods import macidr
from macstate.report import estimates, figures


def report(judged: Judgement, result: Result) -> Report:
    terms, curve, made = result["coefficients"], result["path"], result.decisions["model"]
    by_state = terms[terms["gene"] != macidr.INTERCEPT].groupby(level=0, sort=False)
    views = {str(state): estimates.signed(own.set_index("gene")["coefficient"]) for state, own in by_state}
    tuning = *(curve[name] for name in ("penalty", "deviance", "standard_error")), curve["times_chosen"] > 0
    sections = [
        judged.section(),
        Section(
            "Genes",
            "Each state's largest coefficients; all are in coefficients.csv. Of several genes that move together the "
            "model keeps few, so another set of samples would give a partly different list.",
            [figures.bars("coefficients", views, "Log odds for each doubling of the gene", estimates.SIGNS)],
        ),
        Section(
            "Choice of the penalty",
            "The held-out deviance with its standard error, as the penalty weakens. Red marks what the repeats chose.",
            [estimates.tuning_curve("path", *tuning)],
        ),
    ]
    values = "log2 values as given" if made["as_published"] else "each sample's ranks, mapped to a log2 scale"
    methods = (
        f"A multinomial elastic net (alpha {made['alpha']:g}) was trained with macstate {__version__} on "
        f"{result.decisions['candidate_genes']:,} genes of {made['trained_on']}, using {values}. The penalty of least "
        f"deviance was chosen in each of {made['repeats']} cross-validations of {made['folds']} folds"
        f"{', which held whole studies' if made['studies'] > 1 else ''}; coefficients that were non-zero in more "
        "than half of them were kept at their median, as in Chen et al. (2019). Accuracy was measured by nested "
        f"cross-validation. {judged.sentence}"
    )
    return Report("Your own macIDR model", sections, methods, [macidr.Macidr.citation])
