"""`nfkb predict`: a class for each cell, and a call for each experiment."""

from typing import Any, Unpack

from macstate.core.result import Report, Result
from macstate.core.running import command
from macstate.nfkb.learn import sections
from macstate.nfkb.learn.calling import Called
from macstate.nfkb.learn.classifier import ModelSource, classifier_for
from macstate.nfkb.traces import Reading, read_traces
from macstate.report.page import render


@command
def predict(
    data: Any,
    *,
    model: ModelSource = None,
    ligand: str | None = None,
    group: str | None = None,
    control: str | None = None,
    reference: str | None = None,
    within: str | None = None,
    replicate: str | None = None,
    pair: str | None = None,
    **reading: Unpack[Reading],
) -> Result:
    """Call each cell, and each experiment, from its NF-κB traces.

    Parameters
    ----------
    data, **reading
        The traces, and how to read them: see `macstate.nfkb.traces.Reading`.
    model
        From `train` or `map`: the result's `model`, its file or its folder. By default the shipped one, which tells
        M0, IFNb, IFNg, IL10, IL13 and IL4 apart by their response to 100 ng/mL Pam3CSK.
    ligand
        What the cells were given. The shipped model needs this, or a column such as ligand or stimulus that says so.
    group, control, reference, within, replicate, pair
        Which cells form one experiment, and which groups' probabilities to compare.

    Returns
    -------
    `result["calls"]` has a row for each input cell, and `result["experiments"]` the far surer call for each
    experiment. Both say where the traces are unlike any that the model was trained on.
    """
    traces = read_traces(data, **reading)
    design = traces.design(
        group=group, control=control, reference=reference, within=within, replicate=replicate, pair=pair
    )
    called = Called.of(traces, classifier_for(traces, model, ligand), design)
    result = called.result("nfkb predict", {"calls": called.spread(called.table)})
    result.page = lambda result: render(result, _report(called))
    return result


def _report(called: Called) -> Report:
    return Report(
        "Calls from NF-κB traces", sections.calls(called), sections.calling_methods(called), sections.CITATIONS
    )
