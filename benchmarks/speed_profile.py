"""Wall time and peak memory of `profile` and `survival`, beside the peers in the same run.

python benchmarks/speed_profile.py SCRATCH_FOLDER [--long] [--only TEXT]

The inputs are kept for the next run. `--long` adds other layouts, slow peers and a million cells, in 20 GB.
"""

import argparse
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from speed import measure, prepared

READ = """
import scanpy as sc, sys
cells = sc.read_10x_mtx(sys.argv[1]) if sys.argv[1].endswith("tenx") else sc.read(sys.argv[1])
cells = cells.T if sys.argv[1].endswith(".csv") else cells
"""
LOGS = READ + "sc.pp.normalize_total(cells, target_sum=1e4)\nsc.pp.log1p(cells)\n"
SCANPY = LOGS + "sc.tl.score_genes(cells, cells.var_names[::100])"
SETS = "sets = {name: genes for name, _, *genes in map(str.split, open(sys.argv[2]))}\n"
# UCell works on ranks, and so needs no normalising. ULM is decoupler's quickest method, and the one that it advises.
SET_PEERS = {
    "decoupler": LOGS + "import decoupler as dc\ndc.mt.ulm(cells, dc.pp.read_gmt(sys.argv[2]))",
    "pyucell": READ + SETS + "import pyucell\npyucell.compute_ucell_scores(cells, signatures=sets)",
    "scanpy": LOGS + SETS + "for name, genes in sets.items(): sc.tl.score_genes(cells, genes, score_name=name)",
}
COMMAND = [sys.executable, "-m", "macstate"]
PYTHON = "import macstate, sys; macstate.profile(sys.argv[1], methods='state')"
STATE = ["--methods", "state", "--no-report"]
GROUPS = ["--group", "stimulus", "--reference", "M0", "--pair", "donor"]
JOBS = {
    "10,000 cells, state only": ("cells_10000.h5ad", STATE),
    "100,000 cells, state only": ("cells.h5ad", STATE),
    "the same from Python, nothing written": ("cells.h5ad", PYTHON),
    "100,000 cells, four methods and report": ("cells.h5ad", []),
    "the same, with groups tested": ("cells.h5ad", GROUPS),
    "24 bulk samples, CSV, four methods and report": ("bulk.csv", []),
    "24 bulk samples, Excel, four methods and report": ("bulk.xlsx", []),
}
LONG_JOBS = {
    "100,000 cells, gzipped, state only": ("cells_gzip.h5ad", STATE),
    "100,000 cells, CSC, state only": ("cells_csc.h5ad", STATE),
    "20,000 cells, dense h5ad, state only": ("cells_dense.h5ad", STATE),
    "20,000 cells, 10x folder, state only": ("tenx", STATE),
    "5,000 cells, CSV, state only": ("cells.csv", STATE),
    "1,000,000 cells, state only": ("million.h5ad", STATE),
    "1,000,000 cells, four methods and report": ("million.h5ad", []),
}
WITHOUT_PEER = ("million.h5ad", "bulk.xlsx")


@cache
def peer(code, *arguments, repeats=3):
    return measure([sys.executable, "-c", code, *arguments], repeats)


def row(title, ours, theirs=None, *between):
    against = [f"{theirs[0]:.1f}", f"{theirs[1]:,.0f}", f"{theirs[0] / ours[0]:.1f}"] if theirs else [""] * 3
    print(f"| {' | '.join([title, f'{ours[0]:.2f}', f'{ours[1]:,.0f}', *between, *against])} |", flush=True)


def jobs(folder, only, long):
    print("| job | seconds | MB | scanpy, seconds | scanpy, MB | times faster |\n|---|---|---|---|---|---|")
    command = [*COMMAND, "profile", "-o", str(folder / "out")]
    for title, (name, options) in (JOBS | LONG_JOBS if long else JOBS).items():
        if only in title:
            path = prepared(folder, name)
            ours = [sys.executable, "-c", PYTHON, path] if options == PYTHON else [*command, path, *options]
            row(title, measure(ours), None if name in WITHOUT_PEER else peer(SCANPY, path))
    if not only:
        with tempfile.TemporaryDirectory() as empty:
            first = measure([*command, prepared(folder, "bulk.csv")], 1, NUMBA_CACHE_DIR=empty)
        row("24 bulk samples, CSV, on the first run after installing", first)
        row("`--help`", measure([*COMMAND, "--help"]))


def gene_sets(folder, only, long):
    """Ours calls the state as well, which the peers do not."""
    print("| job | seconds | MB | peer | its seconds | its MB | times faster |\n|---|---|---|---|---|---|---|")
    for cells, name in {"10,000": "cells_10000.h5ad", **({"100,000": "cells.h5ad"} if long else {})}.items():
        if only in (title := f"50 gene sets of 200 genes, {cells} cells"):
            path, sets = prepared(folder, name), prepared(folder, "sets.gmt")
            ours = measure([*COMMAND, "profile", path, "-o", str(folder / "out"), *STATE, "--gene-sets", sets])
            for package, code in SET_PEERS.items():
                if (package, name) == ("decoupler", "cells.h5ad"):
                    row(title, ours, None, "decoupler: not run, as it needs over 24 GB")
                elif find_spec(package):
                    row(title, ours, peer(code, path, sets, repeats=1 if long else 2), package)
                else:
                    row(title, ours, None, f"{package}: NOT INSTALLED")


def cut_search():
    import numpy as np

    from macstate.stats.time_to_event import search_cuts

    score, follow_up, draw = np.random.default_rng(0).random((3, 1000))
    start = time.perf_counter()
    search_cuts(score, follow_up, draw < 0.6, 1000)
    print(f"1,000 permutations of the cut search on 1,000 patients: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    for table in (jobs, gene_sets):
        table(arguments.folder, arguments.only, arguments.long)
        print()
    cut_search()
