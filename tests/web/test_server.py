import inspect
import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from planted_responses import experiments
from skimage.morphology import disk
from tifffile import imwrite

import macstate
from macstate.expression.dataset import open_dataset
from macstate.nfkb.traces import Reading
from macstate.web import forms


@pytest.fixture
def table(counts):
    return counts.to_csv().encode()


def test_it_listens_on_loopback_alone(server):
    assert {place.laddr.ip for place in server.process.net_connections() if place.status == "LISTEN"} == {"127.0.0.1"}


def test_it_needs_the_token_its_own_host_name_and_its_own_origin(server):
    assert server.call("GET", "runs")[0] == 200
    assert [server.call("GET", path)[0] for path in ("/", "/runs/", "/wrong/runs", "/%C3%A9/runs")] == [403] * 4
    assert server.call("GET", "runs", headers={"Host": "other.example"})[0] == 400
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert server.call("POST", "runs", headers={"Origin": origin})[0] == 403


@pytest.mark.parametrize("names", [["../../a.csv"], ["..", "..", "a.csv"], ["/a"], ["C:\\a"], ["-o"], ["NUL"], [""]])
def test_names_never_become_paths_or_options(server, names):
    run = server.new()
    before = set(server.folder.parent.rglob("*"))
    (stored,) = server.put(run, names, b"x")[1]["files"]["data"]
    added = set(server.folder.parent.rglob("*")) - before
    assert added and all(path.is_relative_to(server.folder / run / "files") for path in added)
    assert stored[0] != "-" and not {"/", "\\", ":"} & set(stored)


def test_an_option_takes_no_file_but_an_uploaded_one():
    values = {"samples": "/etc/hosts", "out": "/", "scheduler": "tcp://a", "group": "--out=/"}
    assert forms.arguments("profile", values, {"data": ["a.csv"]}) == ["a.csv", "--group=--out=/"]


@pytest.mark.parametrize("name", [name for names in forms.OFFERED.values() for name in names])
def test_each_field_is_an_argument_of_the_python_function(name):
    function = reduce(getattr, name.replace("-", "_").split(), macstate)
    parameters = inspect.get_annotations(function)
    if "reading" in parameters:
        parameters |= inspect.get_annotations(Reading if name.startswith("nfkb") else open_dataset)
    for field in forms.form(name)["fields"]:
        assert field["help"] and field["name"] in parameters, field
        takes_path = any(word in str(parameters[field["name"]]) for word in ("PathLike", "Sheet"))
        assert field["control"] == "file" or not takes_path, field


def test_uploads_come_in_pieces_under_the_limit(server):
    run = server.new()
    assert "0.05 GB" in server.put(run, "big.csv", b"x", size=10**8)[1]["error"]
    assert server.put(run, "a.csv", b"ab", size=4)[1]["files"] == {}
    assert "interrupted" in server.put(run, "a.csv", b"d", size=4, offset=3)[1]["error"]
    assert server.put(run, "a.csv", b"cd", size=4, offset=2)[1]["files"] == {"data": ["a.csv"]}
    assert (server.folder / run / "files/a.csv").read_bytes() == b"abcd"
    assert "already has" in server.put(run, "a.csv", b"x", role="samples")[1]["error"]
    assert "grew" in server.put(run, "b.csv", b"xyz", size=1)[1]["error"]


def test_an_uploaded_module_is_not_imported(server, table):
    run = server.new({"counts.csv": table})
    server.put(run, "numpy.py", b"raise SystemExit(9)", role="unused")
    assert server.run(run)["status"] == "done"


def test_ten_users_at_once_get_their_own_results(server, counts):
    def use(user):
        run = server.new({"counts.csv": counts.add_prefix(f"user{user} ").to_csv().encode()})
        assert server.run(run, methods="state")["status"] == "done"
        return pd.read_csv(io.BytesIO(server.call("GET", f"runs/{run}/out/scores.csv")[1]))["sample"].tolist()

    with ThreadPoolExecutor(10) as users:
        assert list(users.map(use, range(10))) == [[f"user{user} {name}" for name in counts] for user in range(10)]


def test_the_lines_shown_repeat_the_run(server, table, tmp_path):
    run = server.new({"my 'counts'.csv": table})
    record = server.run(run, methods="state,smart", explore=True, fold_change="2")
    expected = server.call("GET", f"runs/{run}/out/scores.csv")[1]
    shell = ["bash", "-c", f'macstate() {{ "{sys.executable}" -m macstate "$@"; }}; {record["shell"]}']
    commands = {"python": [sys.executable, "-c", record["python"]]} | ({"shell": shell} if os.name == "posix" else {})
    for name, command in commands.items():
        (folder := tmp_path / name).mkdir()
        (folder / "my 'counts'.csv").write_bytes(table)
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        assert (folder / "out/scores.csv").read_bytes() == expected


def test_a_killed_job_leaves_the_page_working(server, table):
    run = server.new({"counts.csv": table})
    server.call("POST", f"runs/{run}/start", {"analysis": "profile"})
    server.wait(run, ["waiting"])
    for child in server.process.children():  # The job, and the process that waits for the next.
        child.kill()
    assert "lack of memory" in server.wait(run)["message"]
    assert server.run(run)["status"] == "done"


@pytest.mark.skipif(os.name != "posix", reason="needs a signal that asks a process to stop")
def test_runs_survive_a_restart_and_can_be_deleted(server, table):
    finished, cut = server.new({"counts.csv": table}), server.new({"counts.csv": table})
    server.run(finished)
    server.call("POST", f"runs/{cut}/start", {"analysis": "profile"})
    server.wait(cut, ["waiting"])
    old, jobs = server.address, server.process.children()
    server.stop()
    assert jobs and not any(job.is_running() for job in jobs)
    server.start()
    assert server.call("GET", f"/{old.split('/')[3]}/runs")[0] == 403
    assert server.call("GET", f"runs/{finished}/out/report.html")[0] == 200
    assert server.call("GET", f"runs/{cut}")[1]["status"] == "cancelled"
    server.call("DELETE", f"runs/{finished}")
    assert server.call("GET", f"runs/{finished}")[0] == 404 and not list(server.folder.glob(f"*{finished}"))


def test_one_server_for_a_folder(server):
    with pytest.raises(macstate.InputError, match="Another"):
        macstate.serve(server.folder, browser=False)


def test_analyses_that_need_a_second_file(server):
    def saved(write, *what):
        write(file := io.BytesIO(), *what)
        return file.getvalue()

    cells = experiments(cells=10, replicates=1, states={"M0": 1, "IFNg": 0.5, "IL4": 0})
    names = (cells["state"] + "_" + cells["ligand"]).unique()
    induced = pd.DataFrame(np.random.default_rng(0).lognormal(3, 1, (30, len(names))), columns=names)
    labels = np.pad(np.kron(np.arange(1, 10).reshape(3, 3), np.pad(disk(10), 10)), 4).astype(np.uint16)
    image = np.random.default_rng(0).poisson(50 + 100 * (labels > 0)).astype(np.uint16)
    traces, expression = saved(cells.to_csv), saved(induced.add_prefix("g", axis=0).to_csv)
    for analysis, suffix, first, role, second, values, output in (
        ("nfkb genes", "csv", traces, "expression", expression, {}, "genes.csv"),
        ("movie finetune", "tif", saved(imwrite, image), "labels", saved(imwrite, labels), {"steps": "2"}, "model"),
    ):
        run = server.new({f"first.{suffix}": first})
        server.put(run, f"second.{suffix}", second, role)
        record = server.run(run, analysis, **values)
        assert (record["status"], record["message"]) == ("done", "") and output in record["results"]
