"""Wall time and peak memory of `nfkb features`, `qc` and `genes`, on simulated input, beside a peer.

python benchmarks/speed_traces.py SCRATCH_FOLDER [--cells 68000]
"""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

from speed import measure

STATES, LIGANDS = ["M0", "IFNb", "IFNg"], ["LPS", "TNF", "Pam3CSK", "PolyIC"]
CATCH22 = """
import sys, pandas, pycatch22
x = pandas.read_csv(sys.argv[1]).filter(regex="^x").interpolate(axis=1, limit_direction="both")
pandas.DataFrame([pycatch22.catch22_all(row)["values"] for row in x.to_numpy().tolist()]).to_csv(sys.argv[2])
"""
# Mean activities, one least-squares fit for all genes, and the same null.
NUMPY_GENES = """
import itertools, sys, numpy as np, pandas as pd
from scipy.stats import false_discovery_control
cells, y = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2], index_col=0)
x = cells.filter(regex="^x").fillna(0).to_numpy()
cells["activity"] = np.maximum(x[:, 1:] + x[:, :-1], 0).sum(axis=1) / 24
means = cells.groupby(["ligand", "state", "replicate"])["activity"].mean().groupby(["ligand", "state"]).mean()
values = y[[f"{state}_{ligand}" for ligand, state in means.index]].to_numpy().T
ligands, total = np.repeat(np.eye(4), 3, axis=0), values.var(axis=0) * 12
def fit(activity):
    design = np.c_[np.ones(12), ligands * activity[:, None]]
    slopes = np.linalg.pinv(design) @ values
    return slopes, ((values - design @ slopes) ** 2).sum(axis=0)
slopes, squares = fit(means.to_numpy())
as_good, shuffled = 0, 0
for order in itertools.product(*map(itertools.permutations, means.to_numpy().reshape(4, 3))):
    own = fit(np.ravel(order))[1]
    as_good, shuffled = as_good + (own <= squares * (1 + 1e-9)), shuffled + own / 1296
p = as_good / 1296
table = {"r2": 1 - squares / total, "shuffled": 1 - shuffled / total, "p": p, "adjusted": false_discovery_control(p)}
pd.DataFrame(table, y.index).join(pd.DataFrame(slopes.T, y.index)).to_csv(sys.argv[3])
"""
# The filters, responders, six metrics from SciPy's peaks and spectra, and the replicate test with its null.
SCIPY_QC = """
import itertools, sys, numpy as np, pandas as pd
from scipy import ndimage, signal, stats
from scipy.spatial.distance import jensenshannon
cells = pd.read_csv(sys.argv[1])
raw = cells.filter(regex="^x")
x = raw.interpolate(axis=1, limit_direction="both").to_numpy()
passed = (raw.iloc[:, :4].isna().sum(axis=1) <= 2) & (raw.iloc[:, :97].isna().sum(axis=1) <= 3)
passed = passed.to_numpy() & ~((np.percentile(x[:, :8], 18.75, axis=1) > 2) & (x[:, 0] > 2))
for rows in cells.groupby(["ligand", "state", "replicate"]).indices.values():
    passed[rows] &= abs(x[rows] - x[rows].mean()).mean(axis=1) < 1.7 * x[rows].std()
median, smooth = ndimage.median_filter(x, (1, 3), mode="constant"), signal.savgol_filter(x, 5, 2)
noise = np.median(abs(np.diff(x, 2)), axis=1, keepdims=True) * 1.4826 / 6**0.5
responds = np.lib.stride_tricks.sliding_window_view(median[:, :48] > 3 * noise, 5, axis=1).all(axis=2).any(axis=1)
slopes, total = 6 * (median[:, 2:] - median[:, :-2]), np.maximum(x[:, 1:] + x[:, :-1], 0).cumsum(axis=1) / 24
power = signal.periodogram(smooth, window="hamming", nfft=256, detrend=False)[1]
def peaks(y, slope):
    found = signal.find_peaks(y, height=0.75, distance=6)[0]
    return (len(found), y[found[0]], slope[: found[0] + 1].max(), found[0]) if len(found) else (0, *[np.nan] * 3)
count, height, speed, time = np.array(list(map(peaks, x, slopes))).T
half = abs(total - total[:, -1:] / 2).argmin(axis=1)
parts = [[(median > 0.3).sum(axis=1), count], [-half], [power[:, 7:23].sum(axis=1) / power.sum(axis=1)],
         [x.max(axis=1), np.ptp(smooth, axis=1), height], [speed, -time, slopes[:, 1]], [total[:, -1]]]
metrics, pairs, rng = np.full((len(x), 6), np.nan), [], np.random.default_rng(0)
for condition, rows in cells.groupby(["ligand", "state"]).indices.items():
    rows = rows[(passed & responds)[rows]]
    for at, own in enumerate(parts):
        metrics[rows, at] = np.mean([stats.zscore(one[rows], nan_policy="omit") for one in own], axis=0)
    replicates = cells["replicate"].to_numpy()[rows]
    for pair in itertools.combinations(np.unique(replicates), 2):
        pooled, first = np.nan_to_num(metrics[rows[np.isin(replicates, pair)]]), replicates[np.isin(replicates, pair)]
        bins = [np.digitize(own, np.histogram_bin_edges(own, "fd")) for own in pooled.T]
        def largest(marked):
            counts = ([np.bincount(own[side], minlength=own.max() + 1) for side in (marked, ~marked)] for own in bins)
            return max(jensenshannon(*own, base=2) for own in counts)
        found = largest(first == pair[0])
        pairs.append((*condition, found, np.mean([largest(rng.permutation(first) == pair[0]) for _ in range(200)])))
pd.DataFrame(metrics).assign(passed=passed, responder=responds).to_csv(sys.argv[2] + "cells.csv")
pd.DataFrame(pairs).to_csv(sys.argv[2] + "pairs.csv")
cells[passed].to_csv(sys.argv[2] + "traces.csv")
"""
KERNELS = """
import sys, time, numpy, pycatch22
from macstate.nfkb.library import feature_table
from macstate.nfkb.traces import read_traces
traces = read_traces(sys.argv[1])
rows = numpy.nan_to_num(traces.x[:2000]).tolist()
ours, theirs = lambda: feature_table(traces), lambda: list(map(pycatch22.catch22_all, rows))
for work, cells in ((ours, len(traces)), (theirs, len(rows))):
    work()
    start = time.process_time()
    work()
    print((time.process_time() - start) / cells * 1e6)
"""


def make(folder, cells, genes):
    """Damped oscillations with noise; one cell in 14 has a gap, as in the published tables."""
    import numpy as np
    import pandas as pd

    from macstate.core.output import write_csv

    folder.mkdir(parents=True, exist_ok=True)
    rng, hours = np.random.default_rng(cells), np.arange(98) / 12
    height, decay, period = rng.lognormal([1.2, 1, 0.4], 0.35, (cells, 3)).T[..., None]
    x = height * np.exp(-hours / decay) * (1 - np.exp(-5 * hours)) * (1 + 0.5 * np.sin(2 * np.pi * hours / period))
    x += rng.normal(0, 0.2, x.shape)
    x[np.arange(0, cells, 14), rng.integers(0, 98, len(x[::14]))] = np.nan
    kinds = pd.DataFrame(product(STATES, LIGANDS, (1, 2)), columns=["state", "ligand", "replicate"])
    labels = kinds.iloc[np.arange(cells) % len(kinds)].reset_index(drop=True)
    write_csv(labels.join(pd.DataFrame(x).add_prefix("x")), folder / "wide.csv")
    long = labels.loc[labels.index.repeat(98)].rename_axis("cell").assign(time=np.tile(5 * np.arange(98), cells))
    write_csv(long.assign(value=x.ravel()), folder / "long.csv")
    names = [f"{state}_{ligand}" for ligand, state in product(LIGANDS, STATES)]
    write_csv(
        pd.DataFrame(rng.gamma(2, 50, (genes, 12)), columns=names).rename(index="G{}".format).rename_axis("gene"),
        folder / "genes.csv",
    )


def jobs(folder, cells, genes):
    """Title, our command, and the peer's name and command."""
    wide, table = str(folder / "wide.csv"), str(folder / "genes.csv")

    def command(name, data, *options):
        return [sys.executable, "-m", "macstate", "nfkb", name, data, "-o", str(folder / name), *options]

    def script(code, *arguments):
        return [sys.executable, "-c", code, *arguments]

    def function(call):
        return script(f"import macstate, sys; macstate.nfkb.{call}", wide, table)

    catch22 = "pandas and catch22", script(CATCH22, wide, str(folder / "peer.csv"))
    ols = "pandas and NumPy", script(NUMPY_GENES, wide, table, str(folder / "peer.csv"))
    scipy = "pandas and SciPy, no report", script(SCIPY_QC, wide, str(folder / "peer_"))
    design = ["--group", "state", "--within", "ligand"]
    return [
        (f"features, {cells:,} cells, CSV to CSV", command("features", wide, "--no-report"), catch22),
        ("the same from Python, nothing written", function("features(sys.argv[1])"), None),
        ("the same, with groups and report", command("features", wide, *design), None),
        ("the same from a long table, no report", command("features", str(folder / "long.csv"), "--no-report"), None),
        (f"qc, {cells:,} cells, with report", command("qc", wide, *design), scipy),
        ("the same from Python, nothing written", function("qc(sys.argv[1])"), None),
        (f"genes, {genes:,} genes, 1,296 orders", command("genes", wide, "--expression", table, "--no-report"), ols),
        ("the same from Python, nothing written", function("genes(sys.argv[1], expression=sys.argv[2])"), None),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--cells", type=int, default=68_000, help="The larger size.")
    options = parser.parse_args()
    print("| job | seconds | MB | peer | its seconds | its MB |\n|---|---|---|---|---|---|")
    for cells in (options.cells // 10, options.cells):
        folder, genes = options.scratch / f"traces_{cells}", cells // 3
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at its parent's.
            pool.submit(make, folder, cells, genes).result()
        for title, ours, peer in jobs(folder, cells, genes):
            seconds, memory = measure(ours, repeats=2 if peer else 1)
            theirs = "{} | {:.1f} | {:.0f}".format(peer[0], *measure(peer[1], repeats=1)) if peer else " | | "
            print(f"| {title} | {seconds:.1f} | {memory:.0f} | {theirs} |", flush=True)
    done = subprocess.run([sys.executable, "-c", KERNELS, folder / "wide.csv"], capture_output=True, check=True)
    ours, theirs = map(float, done.stdout.split())
    print(f"| 190 features, CPU µs a cell | {ours:.1f} µs | | catch22, 22 features | {theirs:.0f} µs | |")


if __name__ == "__main__":
    main()
