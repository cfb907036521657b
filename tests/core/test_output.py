import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from macstate import InputError, Result
from macstate.core.tables import read_frame


def result(value=1, command="profile", **more):
    tables = {"scores": pd.DataFrame({"x": [value]}), "samples_template": pd.DataFrame({"group": [""]})}
    return Result(command=command, answer="", tables=tables, **{"page": lambda _: "page"} | more)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_second_run_replaces_the_first_and_keeps_everything_else(tmp_path):
    result(1).write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "samples_template.csv").write_text("filled in")
    result(2).write(tmp_path, report=False)
    found = contents(tmp_path)
    assert found.pop("scores.csv").split() == [b'"x"', b"2"]
    assert list(json.loads(found.pop("summary.json"))["files"]) == ["scores.csv"]
    assert found == {"notes.txt": b"mine", "samples_template.csv": b"filled in"}


@pytest.mark.parametrize("earlier_run", [False, True])
def test_a_file_that_is_not_ours_is_never_replaced(tmp_path, earlier_run):
    if earlier_run:
        result().write(tmp_path)
    (tmp_path / "scores.csv").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="scores"):
        result().write(tmp_path)
    assert contents(tmp_path) == before


def test_another_command_s_results_are_kept(tmp_path):
    result().write(tmp_path)
    with pytest.raises(InputError, match="macstate profile"):
        result(command="train").write(tmp_path)


def full_disk(*_):
    raise OSError(28, "No space left on device")


def test_a_failed_write_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="No space"):
        result(page=full_disk).write(tmp_path / "new" / "out")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("failing", range(8))
def test_an_interrupted_swap_restores_the_earlier_run(tmp_path, monkeypatch, failing):
    result(1).write(tmp_path)
    before, moves, replace = contents(tmp_path), iter(range(99)), Path.replace

    def interrupted(source, target):
        if next(moves) == failing:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        result(2).write(tmp_path)
    assert contents(tmp_path) == before


def test_formulas_are_defused_and_read_back(tmp_path):
    names = ["=1+1", "-x", "@a", "'=b", "'plain", 'a,"b"']
    table = pd.DataFrame({"+kind": pd.Categorical(names), "value": -1.5}, pd.Index(names, name="sample"))
    Result(command="profile", answer="", tables={"scores": table}).write(tmp_path)
    raw = pd.read_csv(tmp_path / "scores.csv")
    assert list(raw.columns) == ["sample", "'+kind", "value"]
    assert raw["sample"].tolist() == raw["'+kind"].tolist() == ["'=1+1", "'-x", "'@a", "''=b", "'plain", 'a,"b"']
    assert read_frame(tmp_path / "scores.csv").to_dict("list") == {
        "sample": names,
        "+kind": names,
        "value": ["-1.5"] * 6,
    }


@pytest.mark.parametrize("earlier_run", [False, True])
def test_runs_into_one_folder_never_mix(tmp_path, earlier_run):
    def run(value):
        tables = {name: pd.DataFrame({"x": [value]}) for name in "abcdef"}
        Result(command="profile", answer=str(value), tables=tables).write(tmp_path / "out")

    if earlier_run:
        run(0)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(16)))
    found = contents(tmp_path / "out")
    winner = json.loads(found.pop("summary.json"))["answer"]
    assert [text.split()[1].decode() for text in found.values()] == [winner] * 6
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_file_saved_during_the_write_is_kept(tmp_path):
    def page(_):
        (tmp_path / "scores.csv").write_text("mine")
        return ""

    result().write(tmp_path)
    with pytest.raises(InputError, match="changed since"):
        result(2, page=page).write(tmp_path)
    assert (tmp_path / "scores.csv").read_text() == "mine"


def test_whatever_a_user_s_frame_holds_is_written(tmp_path):
    mixed = [1, "=a", None]
    frame = pd.DataFrame({"dose": mixed, "kind": pd.Categorical(mixed), "tags": [["a"], [], None]})
    frame = pd.concat([frame, frame["dose"]], axis=1).rename_axis("dose")
    Result(command="profile", answer="", tables={"scores": frame}).write(tmp_path)
    assert (tmp_path / "scores.csv").read_text(encoding="utf-8").replace('"', "").splitlines() == [
        "dose,dose,kind,tags,dose",
        "0,1,1,['a'],1",
        "1,'=a,'=a,[],'=a",
        "2,,,,",
    ]


def test_numpy_options_paths_and_undecodable_file_names_reach_the_summary(tmp_path):
    decisions = {"seed": np.int64(3), "doses": np.arange(2), "model": Path("model")}
    result(decisions=decisions, inputs=["caf\udce9.csv"], page=lambda own: own.inputs[0]).write(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))
    assert summary["decisions"] == {"seed": 3, "doses": [0, 1], "model": "model"}
    assert summary["inputs"] == ["caf\udce9.csv"]
