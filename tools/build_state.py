"""Rebuild the shipped state models, by the code behind `macstate train`."""

from state_training import PUBLISHED, build
from studies import LABELLED
from tune_state import tuned

from macstate.expression import genes
from macstate.expression.state.model import to_file
from macstate.resources import RESOURCES


def model_file(species):
    provenance = {
        "built_by": "macstate tools/build_state.py",
        "prior": "model-labelled markers",
        "studies": sorted({study.name for study in LABELLED if study.species == species}),
        "fold_changes": sorted({file.partition("/")[0] for file, *_ in PUBLISHED[species]}),
    }
    return to_file(build(species, (), tuned()), provenance)


if __name__ == "__main__":
    for name in genes.SPECIES:
        model_file(name).save(RESOURCES / "state" / f"{name}.npz")
