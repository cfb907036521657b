"""From the model's readings to a call and its flags."""

import numpy as np
import pandas as pd

from macstate.expression.state.model import REST, StateModel
from macstate.expression.state.scorer import Readings

UNCERTAIN, NOT_MACROPHAGE, TISSUE = "uncertain", "not_macrophage", "tissue"
NO_CALLS = (UNCERTAIN, NOT_MACROPHAGE, TISSUE)
FLAGS = {
    "low_depth": "too few genes were detected for a call",
    "ambiguous": "the coarse class is clear, and the state within it is not",
    "mixed": "a second response is present that the called state does not bring",
    "unexplained": "a group of markers is raised that no state accounts for",
    "dendritic_markers": "dendritic-cell markers are high",
    "neutrophil_markers": "neutrophil markers are high",
}
LEAST_PROBABILITY = 0.6
_MIXED_SURPLUS, _MIXED_SDS, _EVEN_SURPLUS = 0.4, 2.5, 0.6
_UNEXPLAINED_SDS = 3.3
_LEAST_ACTIVITY = 0.2
_DENDRITIC = "dendritic cell"


def names(model: StateModel) -> list[str]:
    """What `decide`'s codes stand for."""
    return [*model.labels, *NO_CALLS]


def best_state(model: StateModel, probabilities: np.ndarray, tilt: np.ndarray | float = 1.0) -> np.ndarray:
    """The likeliest state of the likeliest coarse class, or `uncertain` if no class is likely enough.

    `tilt` is further evidence, which only weighs in the choice within the class.
    """
    family = pd.factorize(np.array([REST, *model.families]))[0]
    classes = probabilities @ (family[:, None] == np.unique(family))
    state = np.where(family == classes.argmax(axis=1)[:, None], probabilities * tilt, -1).argmax(axis=1)
    return np.where(classes.max(axis=1) < LEAST_PROBABILITY, names(model).index(UNCERTAIN), state)


def decide(model: StateModel, readings: Readings, shallow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's call, as a place in `names`, and its flags as bits in the order of FLAGS."""
    code = {name: at for at, name in enumerate(names(model))}
    call = best_state(model, readings["probabilities"])
    second = (readings["surplus"] > _MIXED_SURPLUS) & (readings["surplus_in_sd"] > _MIXED_SDS)
    strong = readings["activities"] > _MIXED_SURPLUS
    second &= strong
    # Cells make their own type I interferon, so that alone does not unseat another state.
    even = second & (readings["surplus"] > _EVEN_SURPLUS) & np.array([name != "IFNb" for name in model.stimuli])
    # A strong response bends the scale for all of its markers, and leaves more behind.
    unexplained = readings["leftover"] > _UNEXPLAINED_SDS * np.maximum(1, readings["activities"].max(axis=1))
    # Handling raises the early genes of LPS without the others, so the early and late coordinates cancel.
    # A stimulus with several states therefore needs its activity as a whole.
    stimuli = np.array(list(model.stimuli.values())).T
    brought = np.pad(stimuli * (stimuli.sum(axis=0) > 1), ((1, len(NO_CALLS)), (0, 0)))[call]
    hollow = brought.any(axis=1) & ((brought * (readings["coordinates"] @ stimuli)).max(axis=1) < _LEAST_ACTIVITY)
    call[even.any(axis=1) | unexplained | hollow] = code[UNCERTAIN]
    ambiguous = (call < code[UNCERTAIN]) & (readings["probabilities"].max(axis=1) < LEAST_PROBABILITY)
    call[readings["is_tissue"]] = code[TISSUE]
    call[readings["is_other"]] = code[NOT_MACROPHAGE]
    call[shallow] = code[UNCERTAIN]

    judged = ~(readings["is_other"] | readings["is_tissue"] | shallow)
    flags = {
        "low_depth": shallow,
        "ambiguous": ambiguous & judged,
        "mixed": second.any(axis=1) & (strong.sum(axis=1) > 1) & judged,
        "unexplained": unexplained & judged,
        "dendritic_markers": (readings["like_dendritic"] | (np.array(model.origins) == _DENDRITIC)[readings["origin"]])
        & judged,
        "neutrophil_markers": readings["like_neutrophil"] & ~shallow,
    }
    return call.astype(np.int16), np.packbits([flags[name] for name in FLAGS], axis=0, bitorder="little")[0]


def spell_flags(bits: np.ndarray) -> pd.Categorical:
    spelled = [";".join(name for at, name in enumerate(FLAGS) if value >> at & 1) for value in range(1 << len(FLAGS))]
    return pd.Categorical.from_codes(bits, spelled).remove_unused_categories()
