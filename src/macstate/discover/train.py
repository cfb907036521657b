"""`train`: a lab's labelled samples in, its own model out, with an honest estimate of its accuracy."""

import inspect
import os
from collections.abc import Callable, Iterable
from typing import Any

from macstate.core.chunks import Progress
from macstate.core.design import Conditions, Sheet
from macstate.core.errors import InputError, choose
from macstate.core.modelfile import ModelFile
from macstate.core.result import Result
from macstate.core.running import command
from macstate.core.workers import Scheduler
from macstate.discover.labelled import Labelled
from macstate.discover.macidr.train import train_macidr
from macstate.discover.macspectrum.train import train_macspectrum
from macstate.discover.train_state import train_state
from macstate.expression.methods.gene_sets import GeneLists
from macstate.expression.state.model import REST

METHODS: dict[str, Callable[..., Result]] = {
    "state": train_state,
    "macidr": train_macidr,
    "macspectrum": train_macspectrum,
}
# A method that has no use for one of these loses nothing that the user asked for.
_HARMLESS = "control", "checkpoints", "progress"


@command
def train(
    data: Any,
    *,
    label: str,
    samples: Sheet | None = None,
    study: str | None = None,
    method: str = "state",
    control: str = REST,
    model: str | os.PathLike[str] | ModelFile | None = None,
    fresh: bool = False,
    repeats: int = 10,
    folds: int = 10,
    alpha: float = 0.8,
    as_published: bool = False,
    m1: str | Iterable[str] = (),
    m2: str | Iterable[str] = (),
    gene_sets: GeneLists | None = None,
    pseudocount: float = 0.01,
    raw_counts: bool = False,
    either_list: bool = False,
    seed: int = 0,
    subset: Conditions | None = None,
    workers: int | None = None,
    scheduler: Scheduler = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Result:
    """Train a model on your own labelled samples or cells, for `profile(model=...)`.

    Parameters
    ----------
    data, samples, subset
        As for `profile`, and so are `species`, `scale`, `layer`, `assay` and `platform`.
    label
        The column of states. A blank leaves the sample out.
    study
        The column of studies, experiments or donors, which are held out whole to measure accuracy.
    method
        `state` adds your states and your baseline to macstate's own model: a shipped state's name updates that
        state, and another name adds one, in the place of a shipped state that it resembles. `macidr` trains a sparse
        classifier of any labels. `macspectrum` builds the reference behind MPI and AMDI from resting, M1 and M2.
    control
        The label of resting samples, for `state` and `macspectrum`.
    model, fresh
        For `state`: start from this model instead of the shipped one, or from the prior with only your states.
    repeats, folds, alpha
        For `macidr`: the cross-validations that choose the penalty, and the lasso's share of it.
    as_published
        For `macidr`: train on log2 values as they are, and not on each sample's ranks.
    m1, m2
        For `macspectrum`: the labels of each. By default M1 or LPS_IFNg, and M2 or IL4.
    gene_sets
        For `macspectrum`: fixed lists named PSG and AMDSG, in a GMT file or by name, or "published" for the paper's.
        Without them genes are chosen from your cells, and bulk samples use the paper's.
    pseudocount, raw_counts, either_list
        For `macspectrum`, what its paper leaves open: the number added to each mean in a fold change; whether to use
        counts without normalising; and whether a differentiation gene may be among the top genes of M1 or M2 alone.
    seed
        For the random folds.
    workers, scheduler, checkpoints, progress
        For the repeats of `macidr`, as for `profile`.

    Returns
    -------
    `result.model` goes to `profile(model=...)`; `result.write(folder)` saves it as `model`.
    """
    given, declared = locals(), inspect.signature(train).parameters
    takes = {name: inspect.getfullargspec(function).kwonlyargs for name, function in METHODS.items()}
    method = choose(method, METHODS, "training method")
    for other, names in takes.items():
        for name in names:
            if name not in (*takes[method], *_HARMLESS) and given[name] != declared[name].default:
                raise InputError(f"--{name.replace('_', '-')} belongs to --method {other}, and this is {method}.")
    labelled = Labelled.read(data, samples, label, study, subset, **reading)
    return METHODS[method](labelled, **{name: given[name] for name in takes[method]})
