import pytest

import macstate


def test_every_method_is_listed_with_its_source():
    table = macstate.signatures()["signatures"]
    assert set(table.index) == {"state", "smart", "comparison", "macidr", "macspectrum"}
    assert table.loc["state", "source"].str.contains("model-labelled").all()
    markers = macstate.signatures("state")["genes"]
    assert set(markers["support"]) == {"supported", "weak", "not measured", "dropped"}
    assert (markers.loc[markers["support"] == "dropped", "weight"] == 0).all()


@pytest.mark.parametrize(
    ("gene", "prediction"),
    [
        ("TAP1", "cluster 13: losing it favours tolerance"),
        ("Ccdc88a", "cluster 14: losing it favours reactivity"),
        ("ALB", "predicts nothing"),
    ],
)
def test_smart_s_prediction_for_a_gene(gene, prediction):
    assert prediction in macstate.signatures(gene).answer
