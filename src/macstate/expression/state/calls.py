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
    families = np.array([REST, *model.families])
    classes = probabilities @ (families[:, None] == families)  # Each state's whole class.
    leading = classes.argmax(axis=1)
    state = np.where((families[:, None] == families)[leading], probabilities * tilt, -1).argmax(axis=1)
    sure = classes[np.arange(len(classes)), leading] >= LEAST_PROBABILITY
    return np.where(sure, state, names(model).index(UNCERTAIN))


def decide(model: StateModel, readings: Readings, shallow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's call, as a place in `names`, and its flags as bits in the order of FLAGS."""
    code, identity = {name: at for at, name in enumerate(names(model))}, readings.identity
    call = best_state(model, readings.probabilities)
    mixed, even = _second_response(model, readings)
    # A strong response bends the scale for all of its markers, and leaves more behind.
    unexplained = readings.leftover > _UNEXPLAINED_SDS * readings.activities.max(axis=1, initial=1)
    call[even | unexplained | _hollow(model, readings.coordinates, call)] = code[UNCERTAIN]
    ambiguous = (call < code[UNCERTAIN]) & (readings.probabilities.max(axis=1) < LEAST_PROBABILITY)
    call[identity.is_tissue] = code[TISSUE]
    call[identity.is_other] = code[NOT_MACROPHAGE]
    call[shallow] = code[UNCERTAIN]

    judged = ~(identity.is_other | identity.is_tissue | shallow)
    dendritic = identity.like_dendritic | (np.array(model.origins) == _DENDRITIC)[readings.origin]
    flags = {
        "low_depth": shallow,
        "ambiguous": ambiguous & judged,
        "mixed": mixed & judged,
        "unexplained": unexplained & judged,
        "dendritic_markers": dendritic & judged,
        "neutrophil_markers": identity.like_neutrophil & ~shallow,
    }
    return call.astype(np.int16), np.packbits([flags[name] for name in FLAGS], axis=0, bitorder="little")[0]


def _second_response(model: StateModel, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
    """Which samples have a response beside that of their likeliest state, and in which it is about as large."""
    strong = readings.activities > _MIXED_SURPLUS
    second = strong & (readings.surplus > np.maximum(_MIXED_SURPLUS, _MIXED_SDS * readings.sd))
    # Cells make their own type I interferon, so that alone does not unseat another state.
    even = second & (readings.surplus > _EVEN_SURPLUS) & np.array([name != "IFNb" for name in model.stimuli])
    return second.any(axis=1) & (strong.sum(axis=1) > 1), even.any(axis=1)


def _hollow(model: StateModel, coordinates: np.ndarray, call: np.ndarray) -> np.ndarray:
    """Calls of a stimulus with several states, whose activity as a whole is missing.

    Handling raises the early genes of LPS without the others, so the early and late coordinates cancel.
    """
    stimuli = np.array(list(model.stimuli.values())).T
    brought = np.zeros((len(names(model)), stimuli.shape[1]), bool)
    brought[1 : len(model.labels)] = stimuli * (stimuli.sum(axis=0) > 1)
    return brought[call].any(axis=1) & ~(brought[call] & (coordinates @ stimuli >= _LEAST_ACTIVITY)).any(axis=1)


def flagged(scores: pd.DataFrame, flag: str) -> np.ndarray:
    flags = scores["flags"].array
    return np.asarray(flags.categories.str.contains(flag), bool)[flags.codes]


def spell_flags(bits: np.ndarray) -> pd.Categorical:
    occurs = np.bincount(bits) > 0
    spelled = [";".join(name for at, name in enumerate(FLAGS) if value >> at & 1) for value in np.flatnonzero(occurs)]
    return pd.Categorical.from_codes((occurs.cumsum() - 1).astype(np.int8)[bits], spelled)
