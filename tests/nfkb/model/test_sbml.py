import libsbml
import numpy as np
import pytest

from macstate import nfkb
from macstate.nfkb.model import accurate
from macstate.nfkb.model.network import load


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    out = tmp_path_factory.mktemp("sbml") / "out"
    nfkb.simulate("TNF=5.2ng@0-15+LPS@60", set="ikba_delay=20", minutes=5).write(out, report=False)
    return libsbml.readSBMLFromString((out / "model.xml").read_text(encoding="utf-8"))


def test_libsbml_finds_nothing_to_say_even_of_units(document):
    document.checkInternalConsistency()
    document.checkConsistency()
    assert [document.getError(at).getMessage() for at in range(document.getNumErrors())] == []


def test_it_holds_the_settings_and_the_stimulus(document):
    model = document.getModel()
    assert (model.getNumSpecies(), model.getNumReactions(), model.getParameter("delay6").getValue()) == (48, 95, 20)
    assert model.getSpecies("TNF").getInitialConcentration() == pytest.approx(1e-3)
    assert model.getSpecies("NFkBn").getInitialConcentration() == pytest.approx(0.0219173, rel=1e-5)
    events = [
        (event.getTrigger().getMath().getChild(1).getValue(), change.getVariable(), change.getMath().getValue())
        for event in model.getListOfEvents()
        for change in event.getListOfEventAssignments()
    ]
    assert events == [(15, "TNF", 0), (60, "LPS", pytest.approx(10 / 24000))]


def test_read_by_sbml_s_rules_it_gives_our_slopes(document):
    model, network = document.getModel(), load()
    now, before = np.random.default_rng(0).uniform(0.001, 0.1, (2, 48))
    values = dict(zip(network.species, now, strict=True))
    earlier = {level: before[at] for at, level in enumerate(now)}
    values |= {own.getId(): own.getValue() for own in model.getListOfParameters()}
    values |= {own.getId(): own.getSize() for own in model.getListOfCompartments()}
    slopes = dict.fromkeys(network.species, 0.0)
    for reaction in model.getListOfReactions():
        formula = libsbml.formulaToString(reaction.getKineticLaw().getMath())
        amount = eval(formula, {"delay": lambda level, _: earlier[level]}, values)
        for sign, side in ((-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())):
            for name in (own.getSpecies() for own in side):
                slopes[name] += sign * amount / values[model.getSpecies(name).getCompartment()]
    np.testing.assert_allclose(list(slopes.values()), accurate._Rates(network).slopes(now, lambda _: before), rtol=1e-9)
