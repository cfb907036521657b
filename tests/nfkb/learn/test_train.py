import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from planted_responses import experiments, responses, table

from macstate import InputError, nfkb
from macstate.cli import commands
from macstate.nfkb.learn import elimination, importance
from macstate.nfkb.learn.jobs import Jobs
from macstate.nfkb.learn.study import Study
from macstate.nfkb.traces import read_traces

HOSTILE = "=<img src=x onerror=alert(1)>"


def study(cells, label="ligand", **options):
    return Study.of(read_traces(cells), label, method="xgboost", **options)


def evaluated(study):
    return Jobs().run(study.judging())[0]


def warnings(checks):
    return " ".join(check.message for check in checks if check.status == "warn")


@pytest.fixture(scope="module")
def messy():
    cells = experiments(replicates=3).replace({"LPS": HOSTILE})
    cells.iloc[0, :98], cells.iloc[1, :98], cells.iloc[2, 50:98] = np.nan, 2.0, np.nan
    cells.iloc[3, [0, 20, 97]], cells.iloc[5, :98], cells.loc[6, "ligand"] = np.nan, cells.iloc[4, :98], ""
    return cells


@pytest.fixture(scope="module")
def trained(messy):
    before = messy.copy()
    result = nfkb.train(messy, label="Ligand")
    pd.testing.assert_frame_equal(messy, before)
    return result


def test_planted_ligands_are_learned_and_tested_on_whole_replicates(trained, show):
    found = trained.headline
    assert found["macro_f1"] > 0.95 and found["macro_f1_grouped"] > 0.95 and found["p"] < 0.05
    assert found["experiments_named"] == found["experiments"] == 9
    assert found["null_macro_f1"] == pytest.approx(1 / 3, abs=0.12)
    assert trained["codons"]["importance"].sum() == pytest.approx(trained["importance"]["importance"].sum())
    np.testing.assert_allclose(trained["confusion"].groupby(["split", "class"])["fraction"].sum(), 1)
    assert HOSTILE in show(trained).inner_text("main")


def test_every_row_is_kept_and_those_left_out_say_why(trained, messy):
    calls = trained["calls"]
    assert len(calls) == len(messy)
    reasons = ["no_data", "constant", "many_gaps;incomplete", "", "", "duplicate", "no_label"]
    assert calls["flags"][:7].tolist() == reasons
    assert calls["call"][:7].notna().tolist() == [not reason for reason in reasons]


def test_a_saved_model_calls_new_cells_without_torch_or_xgboost(trained, tmp_path):
    new = experiments(replicates=1, seed=1).replace({"LPS": HOSTILE})
    new.to_csv(tmp_path / "new.csv", index=False)
    trained.write(tmp_path / "trained", report=False)
    code = "import sys; sys.modules.update(torch=None, xgboost=None); from macstate.cli import main; main()"
    command = [sys.executable, "-c", code, "nfkb", "predict", "new.csv", "--model", "trained/model", "-o", "out"]
    subprocess.run(command, cwd=tmp_path, check=True)
    calls = pd.read_csv(tmp_path / "out/calls.csv")
    assert (calls["call"].str.lstrip("'") == new["ligand"]).mean() > 0.95
    in_memory = nfkb.predict(new[::-1], model=trained.model)["calls"][::-1]
    np.testing.assert_allclose(calls["p_TNF"], in_memory["p_TNF"], atol=1e-4)


def test_the_default_trains_without_torch_and_the_lstm_names_its_extra(monkeypatch):
    cells = experiments(10, 1, ligands=("TNF", "LPS"))
    with monkeypatch.context() as patch:
        patch.setattr("macstate.core.errors.importlib.import_module", lambda name: __import__("no_" + name))
        assert evaluated(Study.of(read_traces(cells), "ligand", hours=1)).headline()["macro_f1"] > 0.8
        with pytest.raises(InputError, match=r"\[deep\]"):
            evaluated(Study.of(read_traces(cells), "ligand", method="lstm"))


def test_a_dish_s_quirks_flatter_random_cells_and_do_not_pass_for_a_class():
    rng = np.random.default_rng(0)
    onsets = {"a": (0.1, 0.7, 1.3, 1.9), "b": (0.4, 1.0, 1.6, 2.2)}
    dishes = [
        table(responses(25, own[at], 0, rng), drug=name, rep=at) for name, own in onsets.items() for at in range(4)
    ]
    judged = evaluated(study(pd.concat(dishes), "drug"))
    found = judged.headline()
    assert found["macro_f1"] > 0.75 and found["macro_f1_grouped"] < 0.6 and found["p"] > 0.05
    assert judged.strictest.probabilities.max(axis=1).mean() < 0.6
    assert "too few replicates" in warnings(judged.checks())


def test_a_class_in_one_replicate_is_named_and_not_scored_across_replicates():
    cells = experiments().query("not (ligand == 'TNF' and replicate == 2)")
    judged = evaluated(study(cells))
    assert "In one replicate only, and so left out of the held-out-replicate score: 'TNF'" in warnings(judged.checks())
    assert set(judged.experiments["label"]) == {"LPS", "poly(I:C)"} and judged.headline()["macro_f1_grouped"] > 0.8


def test_wells_of_one_class_each_are_spread_so_that_every_fold_has_every_class():
    cells = experiments(10, 3)
    labels = study(cells.assign(well=cells["ligand"] + cells.pop("replicate").astype(str))).labels
    assert labels.columns["replicate"] == "well"
    assert (pd.crosstab(labels.grouped_folds, labels.codes).to_numpy() == np.full((3, 3), 10)).all()


def test_the_length_of_a_recording_cannot_give_its_class_away():
    cells = experiments(ligands=("TNF", "LPS"))
    own = study([cells[:40], cells[40:].drop(columns=[f"x{at}" for at in range(49, 98)])])
    assert own.cells.x.shape == (80, 49) and "cut to the shortest recording, 4 h" in warnings(own.checks())
    assert own.cells.library["time_series_60"].isna().all() and own.cells.library["oscpower"].notna().all()


def test_the_source_follows_from_the_ligand():
    assert study(experiments(), "source").labels.classes == ["host", "bacterial", "viral"]


def test_the_command_gives_the_same_in_workers_and_no_p_without_replicates(tmp_path):
    cells = experiments(15, 1)
    cells.to_csv(tmp_path / "cells.csv", index=False)
    options = ["--label", "ligand", "--method", "xgboost", "--workers", "1", "--no-report", "-o", str(tmp_path / "out")]
    done = CliRunner().invoke(commands, ["nfkb", "train", str(tmp_path / "cells.csv"), *options])
    assert done.exit_code == 0 and "no replicates to hold out" in done.output
    summary = json.loads((tmp_path / "out/summary.json").read_text("utf-8"))
    assert summary["macro_f1_grouped"] is None and summary["p"] is None
    nfkb.train(tmp_path / "cells.csv", label="ligand", method="xgboost").write(tmp_path / "again", report=False)
    for name in ("model", "calls.csv", "importance.csv"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "again" / name).read_bytes()


@pytest.mark.parametrize(
    "change, options, message",
    [
        (lambda cells: cells, {"label": "state"}, "two classes or more.*'M0'"),
        (lambda cells: cells, {"label": "ligan"}, "no column 'ligan'.*'ligand'"),
        (lambda cells: cells[:85], {}, r"needs 10 usable cells.*poly\(I:C\) \(5\)"),
        (lambda cells: cells.assign(ligand=range(120)), {}, "120 different labels"),
        (lambda cells: cells.assign(ligand=""), {}, "No cell has both"),
        (lambda cells: cells.replace({"TNF": "uncertain"}), {}, "cannot be a class"),
        (
            lambda cells: cells.assign(x=cells.pop("x97")).replace({"TNF": "IL1"}),
            {"label": "source"},
            "source of 'IL1'",
        ),
        (lambda cells: cells.iloc[:, np.r_[:8, 98:101]], {}, "needs 1 h after the stimulus"),
        (lambda cells: cells.iloc[:, np.r_[:30, 98:101]], {"hours": 8}, "No labelled cell has 8 h"),
        (lambda cells: pd.concat([cells, cells[:20].assign(ligand="CpG")]), {}, "class 'CpG'.*repeat an earlier cell"),
        (lambda cells: cells, {"hours": np.nan}, "--hours must be"),
        (lambda cells: cells, {"replicate": "ligand"}, "is the label"),
        (lambda cells: cells.assign(id=range(120)), {"replicate": "id"}, "single cells, which are not replicates"),
        (lambda cells: cells, {"reference": "M0"}, "level of --within"),
        (lambda cells: cells, {"within": "state"}, "two levels of 'state'"),
        (lambda cells: cells, {"method": "svm"}, "no method 'svm'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        nfkb.train(change(experiments()), **{"label": "ligand"} | options)


def test_elimination_keeps_the_planted_features_and_never_sees_its_test_cells(monkeypatch):
    monkeypatch.setattr(elimination, "START", 4)
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    library = pd.DataFrame(rng.normal(size=(300, 6)) + 4 * np.eye(3, 6, -1)[labels], columns=list("abcdef"))
    found = elimination.eliminate(library, labels, list("xyz"), 0, Jobs())
    assert found["size"].tolist() == [6, 4, 3, 2, 1]
    (chosen,) = found[found["selected"]].itertuples()
    assert set(chosen.features.split(";")) == {"a", "b"} and chosen.macro_f1 > 0.9

    library[importance.samplings(labels, 0)[0]] = rng.normal(size=(60, 6))
    again = elimination.eliminate(library, labels, list("xyz"), 0, Jobs())
    pd.testing.assert_frame_equal(again.drop(columns="macro_f1"), found.drop(columns="macro_f1"))
    assert again["macro_f1"].max() < 0.5
