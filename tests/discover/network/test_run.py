import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import macstate
from macstate import InputError, boolean_network
from macstate.cli import commands
from macstate.discover.network import levels, tables
from macstate.discover.network.implications import RELATIONS
from macstate.expression import genes
from macstate.expression.methods.smart import OwnPath


def oracle(colon, name):
    return pd.read_csv(colon / f"{name}.tsv.gz", sep="\t", keep_default_na=False)


def partition(labels):
    return {frozenset(members) for members in labels.groupby(labels).groups.values()}


def checks(result):
    return {check.name: check for check in result.checks}


def test_every_pair_of_the_first_genes_matches_the_authors(colon, first1500):
    found = boolean_network(first1500, relations=True)["relations"]
    expected = oracle(colon, "oracle_first1500_relations")
    assert found[["a", "b"]].to_numpy().tolist() == expected[["a", "b"]].to_numpy().tolist()
    assert found["relation"].tolist() == np.array(RELATIONS)[expected["code"]].tolist()


def test_the_whole_colon_set_matches_the_authors(colon):
    result = boolean_network(colon / "colon-bv.txt.gz")
    summary, expected = result.summary(), json.loads((colon / "oracle_counts.json").read_text())["full"]
    assert (summary["genes_kept"], summary["relations"]) == (expected["kept"], expected["ordered_pair_counts"])
    assert list(summary["genes_left_out"].values()) == [value for name, value in expected.items() if "dropped" in name]
    per_gene = oracle(colon, "oracle_full_per_gene").set_index("AID").drop(columns="norel")
    np.testing.assert_array_equal(result["genes"].loc[per_gene.index, per_gene.columns].astype(int), per_gene)
    components = oracle(colon, "reference_full_components").set_index("gene")["component"]
    assert partition(result["clusters"]["cluster"]) == partition(components)
    assert summary["clusters"] == result["cluster_sizes"].query("jaccard == 0.5")["clusters"].sum() == 4303
    assert 0 < summary["fdr"] < 1e-5


def test_members_are_ranked_by_their_equivalences_inside(first1500):
    result = boolean_network(first1500, relations=True)
    clusters, pairs = result["clusters"], result["relations"].query("relation == 'eqv'")[["a", "b"]].astype(str)
    inside = pairs[clusters["cluster"][pairs["a"]].to_numpy() == clusters["cluster"][pairs["b"]].to_numpy()]
    assert clusters["equivalences"].equals(inside.stack().value_counts().reindex(clusters.index, fill_value=0))
    assert (clusters.groupby("cluster")["equivalences"].diff().dropna() <= 0).all()
    assert clusters["rank"].equals(clusters.groupby("cluster").cumcount() + 1)
    assert clusters["size"].is_monotonic_decreasing


def test_the_order_of_genes_and_samples_changes_nothing(first1500, tmp_path):
    rng, (header, *rows) = np.random.default_rng(0), first1500.read_text().splitlines()
    order = rng.permutation(228)
    rows = [row[:-228] + "".join(np.array(list(row[-228:]))[order]) for row in rng.permutation(rows)]
    (tmp_path / "mixed-bv.txt").write_text("\n".join([header, *rows]))
    plain, mixed = boolean_network(first1500), boolean_network(tmp_path / "mixed-bv.txt")
    for name in ("clusters", "edges", "paths", "signature"):
        pd.testing.assert_frame_equal(plain[name], mixed[name])


def test_planted_clusters_and_their_graph_are_found(planted):
    values, _, kinds = planted
    before = values.copy()
    result = boolean_network(values)
    assert partition(result["clusters"]["cluster"]) == partition(kinds[kinds != "flat"])
    edges = result["edges"][["source", "target", "relation"]].to_numpy().tolist()
    assert edges == [[2, 3, "hilo"], [2, 4, "hilo"], [3, 4, "lolo"]]
    assert set(kinds[result["signature"].index]) == {"other"}
    steered = boolean_network(values, genes=kinds.index[0].lower())["signature"]
    assert steered.groupby(kinds)["weight"].unique().map(list).to_dict() == {"early": [1], "late": [-1], "latest": [-2]}
    pd.testing.assert_frame_equal(values, before)


def test_labels_choose_the_planted_path_and_profile_scores_it(planted, tmp_path):
    values, sheet, kinds = planted
    result = boolean_network(values, samples=sheet, label="stage", study="study")
    assert result["signature"].groupby(kinds)["weight"].first().to_dict() in (
        {"early": -1, "late": 1, "latest": 2},
        {"early": 1, "late": -1, "latest": -2},
    )
    summary = result.summary()
    assert summary["auc"] == summary["auc_grouped"] == summary["macro_f1"] == summary["macro_f1_grouped"] == 1
    assert summary["macro_f1_null_95"] < 0.4
    result.write(tmp_path, report=False)
    scores = macstate.profile(values, model=tmp_path / "model", methods=[]).scores
    np.testing.assert_allclose(scores["network_path"], result["calls"]["score_training"], atol=2e-3)
    np.testing.assert_allclose(scores.filter(regex="path_").sum(axis=1), scores["network_path"], atol=1e-4)
    assert not any(name.startswith("smart") for name in scores)


def test_the_model_reaches_mouse_genes_and_other_processes(planted):
    model = boolean_network(planted[0]).model
    method = pickle.loads(pickle.dumps(OwnPath("mouse", model)))
    mouse = set(map(str.upper, genes.symbols("mouse")[method.genes]))
    assert len(mouse & set(model.settings["steps"][0]["genes"])) > 25


def test_meaningless_labels_look_good_only_in_training(first1500, tmp_path):
    rows = [row.split("\t") for row in first1500.read_text().splitlines()[1:]]
    rng = np.random.default_rng(0)
    table = pd.DataFrame([2.0 * np.array(list(row[2]), int) for row in rows], [row[0] for row in rows]).add_prefix("s")
    table = (table + rng.normal(0, 0.1, table.shape)).rename_axis("ProbeID")
    table.insert(0, "Name", table.index)
    table.to_csv(tmp_path / "colon-expr.txt", sep="\t")
    training, held_out, warned = [], [], 0
    for _ in range(5):
        sheet = pd.DataFrame({"label": ["a", "b"] * 15}, rng.permutation(table.columns[1:])[:30])
        result = boolean_network(tmp_path / "colon-expr.txt", samples=sheet, label="label")
        training.append(result["paths"]["auc_training"].iloc[0])
        held_out.append(result.headline["auc"])
        warned += "Chance" in checks(result)
    assert np.mean(training) > 0.65 and np.mean(held_out) < 0.55 and warned >= 4


def test_relations_that_studies_make_are_said_to_be_so(planted):
    values, sheet, kinds = planted
    sheet["batch"] = values.loc[kinds == "other"].mean() > values.loc[kinds == "other"].mean().mean()
    result = boolean_network(values[kinds.isin(["other", "flat"])], samples=sheet, study="batch")
    assert result.headline["fdr"] < 0.01 and result.headline["fdr_within_studies"] == 1
    assert "differences between studies" in result.answer


def test_files_are_taken_for_batches(planted):
    values, _, kinds = planted
    high = values.loc[kinds == "other"].mean() > values.loc[kinds == "other"].mean().mean()
    values = values[kinds.isin(["other", "flat"])]
    assert boolean_network([values.loc[:, high], values.loc[:, ~high]]).headline["fdr_within_studies"] == 1


def test_an_empty_sample_sets_no_threshold(planted):
    values = planted[0].iloc[:, :60]
    result = boolean_network(values.assign(failed=0.0))
    assert "Left out, as empty: 'failed'" in repr(result)
    pd.testing.assert_frame_equal(result["genes"], boolean_network(values)["genes"])


def test_studies_too_small_to_hold_out_give_no_figure(planted):
    values, sheet, _ = planted
    sheet = sheet.assign(study=np.arange(240) % 2, late=sheet["place"] > 0.45)
    result = boolean_network(values.iloc[:, :64], samples=sheet, label="late", study="study")
    assert result.headline["macro_f1_grouped"] is None and "could not be measured" in result.answer
    assert checks(result)["Cross-validation"].status == "fail"


def test_blanks_and_unlabelled_samples_are_borne(planted):
    values, sheet, kinds = planted
    values = values.mask(np.random.default_rng(0).random(values.shape) < 0.05)
    sheet.loc[sheet["study"] == "lab0", "stage"] = ""
    result = boolean_network(values, samples=sheet, label="stage", study="study")
    assert partition(result["clusters"]["cluster"]) == partition(kinds[kinds != "flat"])
    assert result.headline["auc_grouped"] > 0.99
    assert result["calls"]["call"].isna().tolist() == (sheet["stage"] == "").tolist()


def test_unrelated_genes_give_a_result_without_a_path(planted, show):
    values = planted[0] + 3 * (np.random.default_rng(0).random(planted[0].shape) < 0.5)
    result = boolean_network(values[planted[2] == "flat"], samples=planted[1], label="stage", relations=True)
    assert "No two of them" in result.answer and result.model is None and result["relations"].empty
    assert checks(result)["Cluster graph"].status == "fail"
    assert "no Boolean relation" in show(result).inner_text("#relation")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda values: values.iloc[:, :20], {}, "fewer than 36, and there are 20.*--min-statistic 2"),
        (lambda values: values.iloc[100:], {}, "0 of 300 are .*mostly intermediate"),
        (lambda values: [values.iloc[:, :99], 2 ** values.iloc[:, 99:]], {}, "different scales"),
        (None, {"min_statistic": 0.5}, "must be 1 or more"),
        (None, {"jaccard": float("nan")}, "--jaccard from 0"),
        (None, {"genes": "NOSUCH"}, "no gene 'NOSUCH'"),
        (None, {"label": "place"}, "2 to 20 labels; column 'place' has 240"),
        (None, {"label": "rare"}, "'odd' has 1"),
        (None, {"label": "stage", "study": "stage"}, "No study has 'M.*beside another label"),
        (None, {"study": "gap"}, "'gap' is blank for 's0'"),
    ],
)
def test_bad_input_is_named(planted, change, options, message):
    values, sheet, _ = planted
    sheet = sheet.assign(rare=["odd"] + ["usual"] * 239, gap=[""] + ["a"] * 239)
    with pytest.raises(InputError, match=message):
        boolean_network(change(values) if change else values, samples=sheet, **options)


def test_a_query_gene_that_does_not_vary_is_refused(planted):
    with pytest.raises(InputError, match="the filter leaves out"):
        boolean_network(planted[0], genes=planted[0].index[-1])


def test_limits_are_refused_with_their_size(planted, first1500, monkeypatch):
    monkeypatch.setattr(tables, "MOST_LISTED_PAIRS", 1000)
    with pytest.raises(InputError, match="118,873 related pairs"):
        boolean_network(first1500, relations=True)
    monkeypatch.setattr(levels, "MOST_GENES", 399)
    for data in (planted[0], first1500):
        with pytest.raises(InputError, match=r"samples would take .* GB"):
            boolean_network(data)


def test_the_command_writes_graphml_that_matches_its_tables(first1500, tmp_path):
    done = CliRunner().invoke(commands, ["boolean-network", str(first1500), "-o", str(tmp_path), "--no-report"])
    assert done.exit_code == 0, done.output
    root = ElementTree.parse(tmp_path / "network.graphml").getroot()
    assert {data.get("key") for data in root.iterfind(".//{*}data")} == {
        key.get("id") for key in root.iterfind("{*}key")
    }
    edges = [(edge.get("source"), edge.get("target"), edge[0].text) for edge in root.iterfind(".//{*}edge")]
    assert edges == [(f"C{a}", f"C{b}", kind) for a, b, kind, *_ in pd.read_csv(tmp_path / "edges.csv").to_numpy()]
    members = pd.read_csv(tmp_path / "clusters.csv").query("size > 1").groupby("cluster")["gene"].agg(", ".join)
    assert [node[-1].text for node in root.iterfind(".//{*}node")] == members.tolist()
