"""Wall time of each expression reader, from the path to every value in memory, beside the usual reader.

python benchmarks/speed_readers.py SCRATCH_FOLDER [--only TEXT]
"""

import argparse
import subprocess
import sys
from pathlib import Path

from speed import ENVIRONMENT, prepared

# The gene tables are read once a process, like an import. Each repeat matches the file's genes anew.
OURS = """
from macstate.core.chunks import map_chunks
from macstate.expression import identifiers
from macstate.expression.formats import open_input, rfiles
def read():
    identifiers._match_column.cache_clear()
    for source in open_input(path):
        rows = next(iter(source.matrices.values()))().rows
        list(map_chunks(rows.read, rows.spans))
"""
READERS = {
    "Zarr, 100,000 cells": ("cells.zarr", "anndata.read_zarr", "(path)"),
    "loom, 5,000 cells": ("cells.loom", "anndata.io.read_loom", "(path)"),
    "CSV, 5,000 cells": ("cells.csv", "pandas.read_csv", "(path, index_col=0)"),
    "GCT, 240 samples": ("bulk.gct", "pandas.read_table", "(path, skiprows=2, index_col=0)"),
    "GEO series matrix, 240 samples": ("series_matrix.txt", "pandas.read_table", "(path, comment='!', index_col=0)"),
    "48 htseq-count files": (
        "per_sample",
        "pandas.concat",
        "([pandas.read_table(file, header=None, index_col=0) for file in glob.glob(path + '/*')], axis=1)",
    ),
    "rds, 240 samples": ("bulk.rds", "rdata.read_rds", "(path)"),
    "Excel, 24 samples": ("bulk.xlsx", "pandas.read_excel", "(path, index_col=0)"),
}


def seconds(code, path):
    """The best of three calls of `read`, in a process of its own."""
    code = f"import glob, timeit\npath = {path!r}\n{code}\nprint(min(timeit.repeat(read, number=1, repeat=3)))"
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code], capture_output=True, check=True, env=ENVIRONMENT
    )
    return float(done.stdout)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    print("| format | seconds | usual reader | its seconds | times faster |\n|---|---|---|---|---|")
    for title, (name, peer, call) in READERS.items():
        if arguments.only in title:
            path = prepared(arguments.folder, name)
            ours = seconds(OURS, path)
            theirs = seconds(f"import {peer.partition('.')[0]}\ndef read(): {peer}{call}", path)
            print(f"| {title} | {ours:.2f} | `{peer}` | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)
