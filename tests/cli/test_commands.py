import json
import subprocess
import sys

import pandas as pd
import pytest


def run(*arguments, folder=None):
    return subprocess.run(
        [sys.executable, "-m", "macstate", *map(str, arguments)], capture_output=True, text=True, cwd=folder
    )


def test_the_template_can_be_filled_in_where_it_lies(tmp_path, counts):
    counts.to_csv(tmp_path / "counts.csv")
    first = run("profile", "counts.csv", "-o", "out", folder=tmp_path)
    assert first.stdout.startswith("Of 8 human samples") and not first.stderr
    sheet = tmp_path / "out/samples_template.csv"
    pd.read_csv(sheet).assign(group=["no"] * 2 + ["yes"] * 6).to_csv(sheet, index=False)
    assert (
        run("profile", "counts.csv", "-o", "out", "--samples", sheet, "--control", "no", folder=tmp_path).returncode
        == 0
    )
    assert pd.read_csv(sheet)["group"].iloc[0] == "no"
    scores = pd.read_csv(tmp_path / "out/scores.csv")
    assert scores["sample"].tolist() == list(counts) and scores["response"].iloc[-1] == "IL4"
    assert json.loads((tmp_path / "out/summary.json").read_text())["states"]["IL4"] == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", None, "no such file"),
        ("a.csv", b"", "is empty"),
        ("a.csv", b"gene,a,b\n", "no table of numbers"),
        ("a.csv", b"city,\x1b[31mpeople\nOslo,1\nRome,2\n", "no human or mouse genes"),
        ("a.h5ad", b"not HDF5", "damaged"),
        ("a.xlsx", b"PK\3\4 cut", "damaged"),
        ("a.rds", b"not R", "damaged"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    done = run("profile", name, "-o", "out", folder=tmp_path)
    assert done.returncode == 2 and not (tmp_path / "out").exists()
    assert done.stderr.startswith(f"Error: {name}") and cause in done.stderr
    assert done.stderr.count("\n") == 1 and "\x1b" not in done.stderr


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [
        ("sys.argv.append('--help'); cli.main()", ["numpy", "pandas"]),
        ("cli.commands(['demo', '--no-report'])", ["anndata", "jinja2", "plotly", "rdata", "scipy.stats"]),
    ],
)
def test_slow_imports_stay_deferred(tmp_path, call, unwanted):
    code = (
        f"import sys\nfrom macstate import cli\ntry: {call}\nfinally: print([name for name in {unwanted} if name "
        "in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=tmp_path)
    assert done.stdout.endswith("[]\n")


@pytest.mark.parametrize(("kind", "table"), [("traces", "groups.csv"), ("movie", "traces.csv")])
def test_the_other_demos(tmp_path, kind, table):
    done = run("demo", "--kind", kind, "-o", tmp_path)
    assert done.stdout.startswith("Simulated data") and len(pd.read_csv(tmp_path / table)) > 5
