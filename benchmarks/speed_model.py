"""Speed of `nfkb simulate` and `nfkb fit`, beside SciPy's LSODA.

python benchmarks/speed_model.py SCRATCH_FOLDER [--long] [--cells 1800]

--long adds a fit of 68,000 cells: the 5,799 deposited ones over and over, with fresh noise.
"""

import argparse
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from speed import ENVIRONMENT, measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

LIGANDS = ["Pam3CSK", "TNF", "LPS", "polyIC", "CpG"]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"} if platform.machine() == "x86_64" else {}
KERNEL = """
import sys, time, timeit, numpy as np
from macstate.nfkb.model import fast, network, parameters, stimulus
constants = network.load().constants
for ligand in sys.argv[1:]:
    space = parameters.Space(parameters.ranges(parameters.usual([ligand], constants), constants))
    solver = fast.FastSolver(constants, stimulus.parse(ligand).events, space.constants)
    values = space.values(np.random.default_rng(0).uniform(space.lower, space.upper, (2048, 7)))[:, space.owners]
    print(min(timeit.repeat(lambda: solver(values), timer=time.process_time, number=1, repeat=5)) / len(values))
"""
LSODA = """
import timeit, numpy as np
from macstate.nfkb.model import accurate, network, stimulus
accurate._RELATIVE, accurate._ABSOLUTE = 1e-6, 1e-8
whole, events = network.load(), stimulus.parse("Pam3CSK").events
resting = accurate.rest(whole)
accurate.rest = lambda _: resting
print(min(timeit.repeat(lambda: accurate.solve(whole, events, 5.0 * np.arange(98)), number=1, repeat=5)))
"""


def seconds(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, env=ENVIRONMENT | environment, capture_output=True, text=True, check=True)
    return list(map(float, done.stdout.split()))


def _write(path, cells):
    import nfkb_fits as paper
    import numpy as np
    import pandas as pd

    x = paper.traces()[:cells]
    if cells > len(x):
        keys = paper.cells()[["state", "replicate"]].drop_duplicates().to_numpy()
        x = np.resize(np.vstack([paper.experiment(*key) for key in keys]), (cells, 98))
        x = x + np.random.default_rng(0).normal(0, 0.05, x.shape)
    pd.DataFrame(x).add_prefix("x").to_csv(path, index=False, float_format="%.10g")


def traces(folder, cells):
    """Written by another process, since a child's peak memory starts at its parent's."""
    if not (path := folder / f"model_cells_{cells}.csv").exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, path, cells).result()
    return str(path)


def kernels(peer):
    print("| one simulation, one thread | µs | AVX2 only | target | times faster than LSODA |\n|---|---|---|---|---|")
    print(f"| SciPy LSODA, 48 species, rtol 1e-6, NumPy rates, rest not counted | {peer * 1e6:,.0f} | | | |")
    for ligand, native, narrow in zip(
        LIGANDS, seconds(KERNEL, *LIGANDS), seconds(KERNEL, *LIGANDS, **AVX2), strict=True
    ):
        target = 25 if ligand == "Pam3CSK" else 75
        print(
            f"| {ligand}, rest included | {native * 1e6:.1f} | {narrow * 1e6:.1f} | {target} | {peer / native:,.0f} |"
        )


def jobs(folder, cells, long):
    def command(name, *options):
        return [sys.executable, "-m", "macstate", "nfkb", name, *options, "-o", str(folder / f"model_{name}")]

    def python(call):
        return [sys.executable, "-c", f"from macstate import nfkb; nfkb.{call}"]

    def row(title, line, target="", repeats=1, **environment):
        took, memory = measure(line, repeats, **environment)
        print(f"| {title} | {took:.1f} | {memory:.0f} | {target} |", flush=True)

    print("\n| job | seconds | MB | target |\n|---|---|---|---|")
    few = traces(folder, 10)
    with tempfile.TemporaryDirectory() as empty:
        cold = {"NUMBA_CACHE_DIR": empty, "XDG_CACHE_HOME": empty}
        row("first fit, 10 cells, compiling all", command("fit", few, "--no-report"), "30 s", **cold)
    measure(command("fit", few, "--no-report"), 1)
    row("simulate one cell", command("simulate", "--no-report"))
    for count in (cells, 10 * cells):
        row(f"simulate {count:,} cells", command("simulate", "--cells", str(count), "--no-report"))
        row("the same from Python", python(f"simulate(cells={count})"))
    for count in (cells // 10, cells):
        path = traces(folder, count)
        row(f"fit {count:,} cells", command("fit", path, "--no-report"), "10 s" * (count == 1800), repeats=2)
        row("the same from Python", python(f"fit({path!r})"))
    row("the same with intervals and the report", command("fit", path, "--intervals"))
    if long:
        row("fit 68,000 cells, with the report", command("fit", traces(folder, 68_000)), "420 s, 1 GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--cells", type=int, default=1800)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    (lsoda,) = seconds(LSODA)
    kernels(lsoda)
    jobs(options.folder, options.cells, options.long)
