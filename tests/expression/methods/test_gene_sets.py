from helpers import state

import macstate


def test_a_gmt_file_in_any_ids(tmp_path, counts):
    lines = [
        "human\t\tCXCL9\tGBP5\tIRF1",
        "mixed\tna\tCxcl9\tENSG00000154451\t3659\tnothing",
        "tiny\tna\tTNF",
    ]
    (path := tmp_path / "sets.gmt").write_text("\r\n".join(lines))
    result = macstate.profile(counts, gene_sets=path)
    assert result.scores["set_human"].equals(result.scores["set_mixed"])
    assert result.scores.loc["IFNg_1", "set_human"] > result.scores.loc["M0_1", "set_human"] + 3
    assert result.scores["set_tiny"].isna().all()
    assert result.decisions["coverage"]["Gene sets"]["mixed"]["missing"] == ["nothing"]
    assert state(counts, gene_sets={"human": ["CXCL9", "GBP5", "IRF1"]})["set_human"].equals(result.scores["set_human"])
