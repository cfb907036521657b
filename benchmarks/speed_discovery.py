"""The meta-analysis and the training of macIDR and MacSpectrum models, beside their peers in the same run.

python benchmarks/speed_discovery.py SCRATCH_FOLDER [--long] [--only TEXT]

The peers are R's glmnet and limma, and scanpy. `--long` adds the paper's 500 repeats.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from speed import ENVIRONMENT, measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

# Each prints the seconds of one 10-fold cross-validation over 100 penalties, with its fit to all samples.
GLMNET = """
suppressMessages(library(glmnet)); folder <- commandArgs(TRUE)[1]
x <- t(as.matrix(read.csv(file.path(folder, "values.csv"), row.names = 1)))
y <- read.csv(file.path(folder, "samples.csv"))$label
cat(system.time(cv.glmnet(x, y, family = "multinomial", alpha = 0.8, standardize = FALSE))[["elapsed"]])
"""
SOLVER = """
import sys, timeit, numpy as np, pandas as pd
from concurrent.futures import ThreadPoolExecutor
from macstate.discover.macidr.elastic_net import fit_path, penalty_path
from macstate.discover.macidr.repeats import Problem, cross_validate, draw_folds
x = np.ascontiguousarray(pd.read_csv(sys.argv[1] + "/values.csv", index_col=0))
y = pd.factorize(pd.read_csv(sys.argv[1] + "/samples.csv")["label"])[0]
def run():
    penalties = penalty_path(x, y, 0.8)
    fit_path(x, y, 8, penalties, 0.8, 1e-6)
    cross_validate(Problem(x, y, 8, 0.8), penalties, draw_folds(y, 0 * y, 10, 1, 0), executor=ThreadPoolExecutor(1))
print(min(timeit.repeat(run, number=1, repeat=2)))
"""
# The studies share their gene names, so it matches none. It pools all genes at once, not one by one as metafor does.
LIMMA = """
suppressMessages(library(limma)); folder <- commandArgs(TRUE)[1]
sheet <- read.csv(file.path(folder, "samples.csv"), row.names = 1)
fits <- lapply(Sys.glob(file.path(folder, "study_*.csv")), function(file) {
    x <- as.matrix(read.csv(file, row.names = 1))
    x <- sweep(x, 2, apply(x - rowMeans(x), 2, median))
    eBayes(lmFit(x, model.matrix(~ relevel(factor(sheet[colnames(x), "label"]), "M0"))))
})
for (state in 2:3) {
    change <- sapply(fits, function(fit) fit$coefficients[, state])
    g <- change / sapply(fits, function(fit) sqrt(fit$s2.post)) * (1 - 3 / 23); v <- 1 / 2 + g^2 / 16; w <- 1 / v
    q <- rowSums(w * (g - rowSums(w * g) / rowSums(w))^2)
    tau2 <- pmax(0, (q - ncol(g) + 1) / (rowSums(w) - rowSums(w^2) / rowSums(w))); w <- 1 / (v + tau2)
    z <- rowSums(w * g) / sqrt(rowSums(w)); p <- p.adjust(2 * pnorm(-abs(z)), "BH")
    write.csv(cbind(q, tau2, z, p, change, g, v), file.path(folder, paste0("limma_", state, ".csv")))
}
"""
SCANPY = """
import scanpy as sc, sys
cells = sc.read_h5ad(sys.argv[1] + "/cells.h5ad")
sc.pp.normalize_total(cells, target_sum=1e4)
for groups, reference in ((["M1", "M2"], "M0"), (["M1"], "M2")):
    sc.tl.rank_genes_groups(cells, "state", groups=groups, reference=reference, method="t-test")
"""
PYTHON = """
import glob, macstate, sys
getattr(macstate, sys.argv[1].replace("-", "_"))(sorted(glob.glob(sys.argv[2])), **eval(sys.argv[3]))
"""


def write_studies(folder, count):
    """Log2 values of 20,000 genes, in a file for each study: 4 controls, and 4 samples of each of 2 states."""
    import numpy as np
    import pandas as pd

    from macstate import simulate
    from macstate.expression import genes

    states, sheets = ["M0", "LPS_IFNg", "IL4"] * 4, []
    for study in range(count):
        logs = np.log2(1e6 * simulate.expression_shares(states, seed=study) + 8)
        spare = np.setdiff1d(genes.symbols("human"), logs.index)[: 20_000 - len(logs)]
        noise = pd.DataFrame(np.random.default_rng(study).normal(3.5, 0.2, (len(spare), len(states))), spare)
        table = pd.concat([logs, noise]).add_prefix(f"s{study}_").rename_axis("gene")
        table.round(3).to_csv(folder / f"study_{study}.csv")
        sheets.append(pd.DataFrame({"sample": table.columns, "label": states}))
    pd.concat(sheets).to_csv(folder / "samples.csv", index=False)


def write_samples(folder, count):
    """Log2 values of 5,986 genes in 8 states, as in the paper, from labs of 8 samples."""
    import numpy as np
    import pandas as pd

    from macstate import simulate

    states = ["M0", "LPS_early", "LPS_late", "LPS_IFNg", "IFNg", "IL4", "IL10", "dex"]
    labs = [simulate.expression_shares(states, seed=lab) for lab in range(count // 8 + 1)]
    table = np.log2(1e6 * pd.concat(labs, axis=1, ignore_index=True) + 8).iloc[:, :count].add_prefix("s")
    table.sample(5986, random_state=0).round(3).to_csv(folder / "values.csv")
    sheet = pd.DataFrame({"sample": table.columns, "label": (states * len(labs))[:count]})
    sheet.to_csv(folder / "samples.csv", index=False)


def write_cells(folder, count):
    import anndata
    from planted import planted_cells

    cells = planted_cells(min(count, 5000), seed=2)[0]
    anndata.concat([cells] * (count // len(cells)), index_unique="-").write_h5ad(folder / "cells.h5ad")


def prepared(root, write, count):
    """In another process, since a child's peak memory starts at its parent's."""
    folder = root / f"{write.__name__.removeprefix('write_')}_{count}"
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write, folder, count).result()
        (folder / "done").touch()
    return folder


def printed(command):
    one_thread = ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.run(command, capture_output=True, check=True, env=one_thread).stdout)


def row(title, target, seconds, memory=None, peer="", theirs=None):
    compared = f"{peer} | {theirs:,.1f} | {theirs / seconds:.1f}" if theirs else " | |"
    print(f"| {title} | {target} | {seconds:.2f} | {f'{memory:,.0f}' if memory else ''} | {compared} |", flush=True)


def rows(title, target, command, files, options, peer, theirs, python=True):
    """The command with its report, and its Python function."""
    flags = [text for name, value in options.items() for text in (f"--{name}", str(value))]
    paths = sorted(map(str, files.parent.glob(files.name)))
    out = ["-o", str(files.parent / "out")]
    row(title, target, *measure([sys.executable, "-m", "macstate", command, *paths, *flags, *out], 1), peer, theirs)
    if python:
        call = [sys.executable, "-c", PYTHON, command, str(files), repr(options)]
        row("the same from Python, nothing written", "", *measure(call, 1), peer, theirs)


def meta_analysis(root, long):
    for count, target in ((2, ""), (20, "5 s")):
        folder = prepared(root, write_studies, count)
        limma, _ = measure(["Rscript", "-e", LIMMA, str(folder)], 1)
        options = {"samples": str(folder / "samples.csv"), "label": "label"}
        title = f"`meta-analysis`, {count} studies × 20,000 genes"
        rows(title, target, "meta-analysis", folder / "study_*.csv", options, "limma, pooled in R", limma)


def macidr(root, long):
    for count in (151, 1510):
        folder = prepared(root, write_samples, count)
        glmnet = printed(["Rscript", "-e", GLMNET, str(folder)]) if count == 151 else 0
        ours = printed([sys.executable, "-c", SOLVER, folder])
        title = f"One cross-validation of {count:,} samples × 5,986 genes, on one thread"
        row(title, "10× glmnet", ours, None, "cv.glmnet", glmnet)
        for repeats in (10, 500) if long and count == 151 else (10,):
            options = {"samples": str(folder / "samples.csv"), "label": "label", "method": "macidr", "repeats": repeats}
            title = f"`train --method macidr`, {count:,} samples, {repeats} repeats"
            target = "240 s" if repeats == 500 else ""
            peer = f"cv.glmnet, one run × {repeats}", glmnet * repeats
            rows(title, target, "train", folder / "values.csv", options, *peer, python=repeats == 10)


def macspectrum(root, long):
    for count, target in ((1500, ""), (15_000, "10 s")):
        folder = prepared(root, write_cells, count)
        scanpy, _ = measure([sys.executable, "-c", SCANPY, str(folder)], 1)
        options, title = {"label": "state", "method": "macspectrum"}, f"`train --method macspectrum`, {count:,} cells"
        rows(title, target, "train", folder / "cells.h5ad", options, "scanpy, t-tests alone", scanpy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    print("| job | target | seconds | MB | peer | its seconds | times faster |\n|---|---|---|---|---|---|---|")
    for job in (meta_analysis, macidr, macspectrum):
        if arguments.only in job.__name__:
            job(arguments.folder, arguments.long)
