"""The report of `nfkb simulate`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from macstate._version import __version__
from macstate.core.result import Report, Result, Section
from macstate.nfkb.model.network import CITATIONS
from macstate.nfkb.model.parameters import Parameter
from macstate.nfkb.model.simulation import TOLERANCE
from macstate.report import curves, figures, plotting

_NUCLEAR = "Nuclear NF-κB"
_MOST_SWEEPS = 30


def report(
    result: Result,
    levels: np.ndarray,
    times: np.ndarray,
    species: Sequence[str],
    sweeps: dict[str, tuple[np.ndarray, np.ndarray]],
    swept: Sequence[Parameter],
) -> Report:
    stimuli, shown = result.decisions["stimuli"], slice(None, None, len(times) // 1000 + 1)
    levels, times, many = levels[..., shown], times[shown], len(levels) > len(stimuli)
    views = {
        name: dict(zip(stimuli, np.split(levels[:, at], len(stimuli)), strict=True))
        for at, name in enumerate([_NUCLEAR, *species])
    }
    items: list = [curves.mean_curves("simulated", views, times, "µM")]
    text = "These curves are simulated, not measured. Nuclear NF-κB counts the free and the IκBα-bound form."
    if many:
        items.append(curves.trace_heatmaps("cells", {"": views[_NUCLEAR]}, times, "µM"))
        text += " Lines are means, and bands hold the middle half of the cells."
    sections = [Section("Response", text, items)]
    if sweeps:
        sections.append(_sensitivity(result["sensitivity"], sweeps, swept, times, shown))
    if changed := result.decisions["set"]:
        table = result["constants"].set_index("constant").loc[list(changed)]
        sections.append(Section("Changed constants", "All are in constants.csv.", [table.astype({"value": str})]))
    solvers = {
        "accurate": "LSODA at a relative tolerance of 1e-10",
        "fast": f"a third-order implicit method, whose step was halved until the result moved by under {TOLERANCE:.1%}",
    }
    methods = (
        f"The NF-κB network of Adelaja et al., with the constants of Singh et al., was brought to rest and stimulated "
        f"with {', '.join(stimuli)} (times in minutes). Its delay differential equations were solved by "
        f"{solvers[result.decisions['solver']]} (macstate {__version__})."
    )
    return Report("NF-κB simulation", sections, methods, CITATIONS)


def _sensitivity(
    table: pd.DataFrame, sweeps: dict, swept: Sequence[Parameter], times: np.ndarray, shown: slice
) -> Section:
    ranked = {name: own.set_index("parameter")["rms_change"] for name, own in table.groupby("stimulus", sort=False)}
    bars = {name: pd.DataFrame({"value": own, "kind": "change"}) for name, own in ranked.items()}
    place, views = {own.name: at for at, own in enumerate(swept)}, {}
    for stimulus, name in table.nlargest(_MOST_SWEEPS, "rms_change")[["stimulus", "parameter"]].to_numpy():
        own, steps = swept[place[name]], sweeps[stimulus][1][place[name], ::5, shown]
        values = np.geomspace(own.lower, own.upper, len(steps))
        title = name if len(sweeps) == 1 else f"{name}, {stimulus}"
        views[title] = {f"{name} = {value:.3g}": curve[None] for value, curve in zip(values, steps, strict=True)}
    text = (
        "Each parameter moves across its range with the others at baseline. A bar is the largest root mean square "
        "change in the response, so it depends on how wide that range is."
    )
    ranking = figures.bars("sensitivity", bars, "Largest change (µM)", {"change": plotting.PALETTE[0]})
    return Section("Sensitivity", text, [ranking, curves.mean_curves("sweeps", views, times, f"{_NUCLEAR} (µM)")])
