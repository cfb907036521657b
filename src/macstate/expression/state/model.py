"""The state model's parameters, the prior that they start from, and their file."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.errors import InputError
from macstate.core.modelfile import ModelFile
from macstate.expression import genes
from macstate.expression.state.depth import FLOOR
from macstate.resources import RESOURCES

KIND = "state"
REST = "M0"
FAMILIES = dict.fromkeys(("LPS_early", "LPS_late", "LPS_IFNg", "IFNg"), "M1-like")
FAMILIES |= dict.fromkeys(("IL4", "IL10", "dex"), "M2-like")
_STIMULI = {"LPS_early": ["LPS"], "LPS_late": ["LPS"], "LPS_IFNg": ["LPS", "IFNg"]}
POLARITY = {"LPS": 1, "IFNg": 1, "IL4": -1, "IL10": -1, "dex": -1}
# The SD, between experiments, of four things that come with a stimulus: the cells' own type I interferon,
# their own IL-10, the time since the stimulus, and the IFNg programme, which type I interferon also starts.
_COMPANIONS = {
    "LPS_early": (0.28, 0.15, 0.15, 0),
    "LPS_late": (0.28, 0.3, 0.15, 0),
    "LPS_IFNg": (0.25, 0.2, 0.3, 0),
    "IFNg": (0.15, 0.1, 0, 0),
    "IFNb": (0, 0.2, 0, 0.18),
    "IL4": (0, 0.12, 0, 0),
    "dex": (0, 0.12, 0, 0),
}
EFFECT_PRIOR_STUDIES = 8.0
REST_PRIOR, LEAST_SD = 0.35, 0.05
VARIANCE_PRIOR_STUDIES = 10.0


def family(state: str) -> str:
    """A shipped state's coarse class. M0 and IFNb are each their own."""
    return FAMILIES.get(state, state)


@dataclass(frozen=True, eq=False)
class StateModel:
    """One species' model. Levels and effects are in log2 units; the last axis is always `markers`.

    Each `*_weight` is the evidence so far, in studies, so that training can go on from any model.
    """

    species: str
    states: list[str]
    """The stimulated states. M0 is implied."""
    families: list[str]
    """Each stimulated state's coarse class."""
    markers: list[str]
    modules: list[str]
    origins: list[str]
    sizes: np.ndarray
    """Modules x markers: the change at a loading of 1."""
    loadings: np.ndarray
    """States x modules."""
    effects: np.ndarray
    effect_weight: np.ndarray
    observed: np.ndarray
    """States x markers: the mean change that the studies show, without the prior. NaN if none measured it."""
    observed_studies: np.ndarray
    baselines: np.ndarray
    """Origins x markers. The first origin is the usual culture."""
    is_tone: np.ndarray
    """Which origins are the usual culture with a raised inflammatory or interferon tone."""
    baseline_weight: np.ndarray
    origin_priors: np.ndarray
    """2 x origins: the prior for a bulk sample, and for a cell."""
    resting_sd: np.ndarray
    """Origins x modules: how far each module wanders at rest."""
    variance: np.ndarray
    """How far a marker's baseline differs between studies."""
    variance_weight: np.ndarray
    companions: np.ndarray
    """States x factors: how far each state's response varies along each of `companion_effects`."""
    companion_effects: np.ndarray
    residuals: np.ndarray
    """Studies x markers: each training study's departure from its origin's baseline."""
    rest_prior: float = REST_PRIOR
    least_sd: float = LEAST_SD
    """For bulk samples: the prior probability of M0, and the least SD of a coordinate."""
    resembles: dict[str, str] = field(default_factory=dict)
    """For a user's state that is a form of a shipped one: that state, whose activities it adds to."""

    @property
    def labels(self) -> list[str]:
        return [REST, *self.states]

    @property
    def responds(self) -> np.ndarray:
        """Which modules are responses to a stimulus. The others, named n_*, are nuisances of origin."""
        return np.array([not name.startswith("n_") for name in self.modules])

    @cached_property
    def genes(self) -> np.ndarray:
        return genes.by_symbol(self.markers, self.species)

    @cached_property
    def stimuli(self) -> dict[str, np.ndarray]:
        """For each activity, which states' coordinates add up to it."""
        known = [self.resembles.get(state, state) for state in self.states]
        parts = [_STIMULI.get(state, [state]) for state in known]
        names = dict.fromkeys(name for names in parts for name in names)
        return {name: np.array([name in own for own in parts], float) for name in names}


def prior_table(name: str, species: str) -> pd.DataFrame:
    table = pd.read_csv(RESOURCES / "state" / f"{name}.csv")
    return table[table.pop("species") == species]


def prior(species: str) -> StateModel:
    """The model before any labelled sample: the model-labelled tables, on the genes' usual abundance."""
    modules = prior_table("modules", species).set_index("module")
    sizes = prior_table("markers", species).pivot(index="module", columns="gene", values="size")
    sizes = sizes.reindex(modules.index).fillna(0)
    loadings = modules.drop(columns="resting_sd").T
    origins = prior_table("origins", species)
    priors = origins.groupby("origin", sort=False)[["prior_bulk", "prior_cells"]].first()
    shifts, resting_sd = (
        origins.pivot(index="origin", columns="module", values=name).reindex(index=priors.index, columns=modules.index)
        for name in ("shift", "resting_sd")
    )
    effects = (loadings @ sizes).to_numpy()
    by_state = dict(zip(loadings.index, effects, strict=True))
    usual = genes.abundance(species)[genes.by_symbol(sizes.columns.to_numpy(), species)]
    return StateModel(
        species=species,
        states=list(loadings.index),
        families=[family(state) for state in loadings.index],
        markers=list(sizes.columns),
        modules=list(modules.index),
        origins=list(priors.index),
        sizes=sizes.to_numpy(),
        loadings=loadings.to_numpy(),
        effects=effects,
        effect_weight=np.full(effects.shape, EFFECT_PRIOR_STUDIES),
        observed=np.full(effects.shape, np.nan),
        observed_studies=np.zeros(effects.shape),
        baselines=np.maximum(usual + (shifts.fillna(0) @ sizes).to_numpy(), FLOOR),
        is_tone=shifts.filter(regex="^n_").isna().all(axis=1).to_numpy(),
        baseline_weight=np.zeros((len(priors), len(usual))),
        origin_priors=priors.to_numpy().T,
        resting_sd=resting_sd.fillna(modules["resting_sd"]).to_numpy(),
        variance=prior_variance(effects),
        variance_weight=np.full(len(usual), VARIANCE_PRIOR_STUDIES),
        companions=np.array([_COMPANIONS.get(state, (0, 0, 0, 0)) for state in by_state]),
        companion_effects=np.array(
            [by_state["IFNb"], by_state["IL10"], by_state["LPS_early"] - by_state["LPS_late"], by_state["IFNg"]]
        ),
        residuals=np.zeros((0, len(usual))),
    )


def prior_variance(effects: np.ndarray) -> np.ndarray:
    """Genes that respond strongly also differ more between resting cultures."""
    return 1.7**2 + (0.45 * np.abs(effects).max(axis=0)) ** 2


def to_file(model: StateModel, provenance: dict[str, Any]) -> ModelFile:
    values = {part.name: getattr(model, part.name) for part in fields(model)}
    arrays = {name: values.pop(name) for name in list(values) if isinstance(values[name], np.ndarray)}
    arrays = {name: array.astype(np.float32) if array.dtype == float else array for name, array in arrays.items()}
    return ModelFile(KIND, values, arrays, provenance)


def from_file(file: ModelFile) -> StateModel:
    if file.kind != KIND:
        raise InputError(f"This is a {file.kind!r} model, where a {KIND!r} model is needed.")
    arrays = {name: array.astype(float) if array.dtype == np.float32 else array for name, array in file.arrays.items()}
    values: dict[str, Any] = {**file.settings, **arrays}
    return StateModel(**values)


def shipped_file(species: str) -> ModelFile:
    return ModelFile.load(RESOURCES / "state" / f"{species}.npz")
