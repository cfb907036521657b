"""The figures of docs/traces.md: agreement with the authors' code, the replicate test, and false calls.

python benchmarks/accuracy_traces.py
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from macstate import nfkb
from macstate.nfkb.library import QC_NAMES, feature_table, qc_table
from macstate.nfkb.traces import MINUTES, read_traces

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from studies import DATA


def oracle():
    def table(name):
        return pd.read_csv(DATA / f"nfkb-features/oracle_{name}.csv.gz", index_col="cell")

    traces, published = read_traces(DATA / "nfkb-features/oracle_input.csv.gz"), table("features")
    pairs = {
        "190 features, corrected peaks": (feature_table(traces), published.assign(**table("peaks_corrected"))),
        "190 features, published peaks": (feature_table(traces, published_peaks=True), published),
        "11 QC features": (qc_table(traces)[QC_NAMES], table("qc_features")),
    }
    for title, (ours, theirs) in pairs.items():
        error = np.nanmax(np.abs(ours.to_numpy() - theirs) / np.maximum(np.abs(theirs), 1))
        unlike = (ours.isna().to_numpy() != theirs.isna()).sum().sum()
        print(f"{title}: largest error {error:.1e}; empty in one and not the other: {unlike}")


def replicates():
    traces = read_traces(DATA / "nfkb/pam3csk/*_rep?.csv.gz")
    result = nfkb.qc(traces, replicate="file")
    pairs = result["replicates"]
    same = pairs["first"].str.split("_").str[0] == pairs["second"].str.split("_").str[0]
    print(f"Published tracks that pass the filters: {result.headline['passed']} of {len(traces)}")
    for title, own in (("one state", pairs[same]), ("two states", pairs[~same])):
        print(
            f"Pairs of {title}: {(own['verdict'] == 'agree').sum()} of {len(own)} agree; distances "
            f"{own['largest'].min():.2f} to {own['largest'].max():.2f}, shuffled {own['null_mean'].mean():.2f}"
        )


def resting_cells():
    x = 3 + np.random.default_rng(0).normal(0, 0.2, (20_000, 110))
    cases = {
        "3 frames before the stimulus": read_traces(x, stimulus_frame=2),
        "10 frames": read_traces(x, stimulus_frame=9),
        "the first frame as baseline": read_traces(x),
        "baseline already subtracted": read_traces(x - 3),
    }
    for title, traces in cases.items():
        print(f"Pure noise called a response, with {title}: {feature_table(traces)['responder_index'].mean():.1%}")


def flat_cells():
    """The weakest and the strongest stimulus of a study whose traces do not start at 0."""
    cells = nfkb.features(DATA / "nfkb-features/bmdm_five_ligands.csv.gz")["features"]
    shares = cells.groupby("condition")["responder_index"].mean()
    print("Responders:", shares[["CpG_10nM", "CpG_1uM"]].map("{:.0%}".format).to_dict())


def planted_genes(rounds=20):
    """500 of 2,000 genes follow activity, with noise of a tenth of their mean. None follows accessibility."""
    conditions = pd.DataFrame(product(["LPS", "TNF", "Pam3CSK", "PolyIC"], ["M0", "IFNb", "IFNg"]))
    names, found = conditions[1] + "_" + conditions[0], []
    for seed in range(rounds):
        rng = np.random.default_rng(seed)
        heights = rng.uniform(2, 6, 12)
        x = np.repeat(heights, 20)[:, None] * MINUTES / 30 * np.exp(1 - MINUTES / 30) + rng.normal(0, 0.1, (240, 98))
        cells = pd.DataFrame(x).assign(
            ligand=np.repeat(conditions[0], 20).array, state=np.repeat(conditions[1], 20).array
        )
        linked = np.arange(2000) < 500
        y = np.repeat(rng.lognormal(3, 0.7, (2000, 4)), 3, axis=1) * np.where(linked[:, None], heights, 4)
        y = pd.DataFrame(y * rng.normal(1, 0.1, y.shape), columns=names).rename(index="G{}".format)
        peaks = pd.DataFrame(rng.uniform(1, 10, (2000, 3)), y.index, conditions[1][:3])
        fits = nfkb.genes(cells, expression=y, accessibility=peaks)["genes"]
        by_state = y * np.tile(rng.lognormal(0, 0.5, (2000, 3)), 4)
        others = nfkb.genes(cells, expression=by_state, accessibility=peaks)["genes"]
        called = fits["p_adjusted"] <= 0.05
        found.append(
            {
                "planted genes found": called[linked].mean(),
                "false among those found": called[~linked].sum() / max(called.sum(), 1),
                "other genes with p <= 0.05": (fits["p"][~linked] <= 0.05).mean(),
                "AIC favours random accessibility": (fits["aic_change"] < 0).mean(),
                "its p <= 0.05": (fits["p_accessibility"] <= 0.05).mean(),
                "the same, where the states also change each gene": (others["p_accessibility"] <= 0.05).mean(),
            }
        )
    print(pd.DataFrame(found).mean().map("{:.1%}".format).to_string())


if __name__ == "__main__":
    for part in (oracle, replicates, resting_cells, flat_cells, planted_genes):
        part()
