"""The accuracy of the state call, leaving one study out at a time, beside its peers.

python benchmarks/accuracy.py [--model FILE]... [SECTION]...

It prints the tables of docs/accuracy.md. A model given by file is scored as it is, on every study.
"""

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

import build_signatures
from folds import REACTIVE, bulk, by_study, counted, folds, held_out_model, judge, use_model
from scipy.stats import mannwhitneyu
from state_training import groups_of
from studies import BY_NAME, DATA, EXPRESSION, LABELLED, labels, linear_table, opened

import macstate
from macstate.discover.learn_state import only_states
from macstate.expression import genes
from macstate.expression.methods import state as state_method
from macstate.expression.methods.macspectrum import MacSpectrum, OriginalMacSpectrum
from macstate.expression.runner import Run
from macstate.expression.state.model import family, from_file, to_file

STIMULI = ["LPS", "IFNg", "IFNb", "IL4", "IL10", "dex"]
DISPUTED = "gse115354"


def auc(high, low):
    return mannwhitneyu(high, low, nan_policy="omit").statistic / (np.isfinite(high).sum() * np.isfinite(low).sum())


def share(values):
    return f"{int(values.sum())}/{len(values)}"


def percent(value):
    return "" if pd.isna(value) else f"{value:.0%}"


def in_species(symbols, species):
    found = genes.translate(genes.by_symbol(np.asarray(symbols), "human"), "human", species)
    return np.where(found >= 0, genes.symbols(species)[found], None)


def azizi(fold):
    """scanpy's score_genes on the M1 list minus the M2 list."""
    import scanpy

    lists = pd.read_csv(DATA / "signatures/azizi2018_m1_m2.csv").dropna(subset="symbol")
    cells = scanpy.AnnData(np.log1p(1e4 * fold.values / fold.values.sum()).T)
    for name, group in lists.groupby(lists.columns[0]):
        scanpy.tl.score_genes(
            cells,
            cells.var_names.intersection(in_species(group["symbol"], fold.species)),
            score_name=name[:2],
        )
    return (cells.obs["M1"] - cells.obs["M2"]).to_numpy()


def cytosig(fold):
    """Ridge regression (penalty 10,000) of the change from controls on all 43 signals; the best of our four."""
    signals = pd.read_csv(DATA / "signatures/cytosig.tsv.gz", sep="\t")
    signals = signals.set_axis(in_species(signals.index, fold.species)).groupby(level=0).mean()
    levels = np.log2(1 + 1e6 * fold.values / fold.values.sum())
    change = levels.sub(levels.loc[:, fold.truth == "M0"].mean(axis=1), axis=0)
    signals, change = (table.loc[signals.index.intersection(change.index)] for table in (signals, change))
    signals = (signals - signals.mean()) / signals.std()
    weights = np.linalg.solve(signals.T @ signals + 1e4 * np.eye(signals.shape[1]), signals.T @ change)
    ours = {"IFNG": "IFNg", "IFN1": "IFNb", "IL4": "IL4", "IL10": "IL10"}
    return pd.DataFrame(weights, signals.columns).loc[list(ours)].idxmax().map(ours).to_numpy()


def with_peers(fold, values=None, truth=None):
    scores = fold.score(values, truth, methods="state,smart,macidr,macspectrum")
    region = {
        "pre-activation": "M0",
        "transitional M1-like": REACTIVE,
        "M1-like": REACTIVE,
        "M2-like": "M2-like",
    }
    quadrant = {"reactive": REACTIVE, "neither": "M0", "tolerant": "M2-like"}
    scores["MacSpectrum"] = scores["macspectrum_region"].astype(object).map(region)
    scores["SMaRT"] = scores["smart_quadrant"].astype(object).map(quadrant)
    return scores.rename(columns={"macidr_state": "macIDR"})


def bulk_samples():
    """Bulk samples"""
    scores = pd.concat([with_peers(fold).assign(azizi=azizi(fold)) for fold in bulk()])
    reactive = scores["truth"].map(family) == REACTIVE
    ranked = scores["truth"] != "IFNb"
    axes = {
        "state": scores["polarity"],
        "MacSpectrum": scores["mpi"],
        "SMaRT": -scores["smart_overall"],
        "score_genes": scores["azizi"],
    }
    rows = {}
    for name in ("state", "macIDR", "MacSpectrum", "SMaRT", "score_genes"):
        row = rows["macstate" if name == "state" else name] = {}
        if name in scores:
            judged = judge(scores[scores[name].notna()], name)
            if name in ("state", "macIDR"):
                row["exact"] = f"{percent(by_study(judged, 'exact'))} ({share(judged['exact'])})"
            row["coarse"] = f"{percent(by_study(judged, 'coarse'))} ({share(judged['coarse'])})"
            row["resting called stimulated"] = share(judged.loc[judged["truth"] == "M0", "stimulated"])
        if name in axes:
            row["AUC, M1-like against the rest"] = (
                f"{auc(axes[name][reactive & ranked], axes[name][~reactive & ranked]):.2f}"
            )
    yield pd.DataFrame(rows).T.rename_axis("method")

    ours, theirs = judge(scores), judge(scores, "macIDR")
    seen = scores.index.isin(labels("macidr_testset").query("study != 'E-MTAB-7572'").index) & (
        scores["species"] == "human"
    )
    sets = {
        "human, new to macIDR": (scores["species"] == "human") & ~seen,
        "human, macIDR's training studies": seen,
        "mouse": scores["species"] == "mouse",
        f"mouse, without {DISPUTED}": (scores["species"] == "mouse") & (scores["study"] != DISPUTED),
    }
    rows = {
        name: {
            "studies": scores.loc[kept, "study"].nunique(),
            "exact": share(ours.loc[kept, "exact"]),
            "coarse": share(ours.loc[kept, "coarse"]),
            "macIDR exact": share(theirs.loc[kept & scores["macIDR"].notna(), "exact"]),
        }
        for name, kept in sets.items()
    }
    yield pd.DataFrame(rows).T.rename_axis("samples")
    wrong = (
        ours[~ours["exact"]]
        .groupby(["study", "truth"])["state"]
        .agg(lambda calls: ", ".join(f"{n} {call}" for call, n in calls.astype(str).value_counts().items()))
    )
    yield wrong.rename("called").reset_index(level=1)


def unchanged_controls():
    """Each resting sample in turn stands for a treatment that did nothing."""
    calls = []
    for fold in bulk():
        rest = fold.truth[fold.truth == "M0"]
        for name in rest.index if len(rest) > 1 else ():
            sheet = rest.mask(rest.index == name, "sham").to_frame("label")
            calls.append(fold.score(fold.values[rest.index], rest, samples=sheet, control="M0").loc[name, "response"])
    return pd.Series(calls)


def controls():
    """With controls"""
    usable = [fold for fold in bulk() if fold.truth.eq("M0").any() and fold.truth.ne("M0").any()]
    scores = pd.concat(
        [
            fold.score(samples=fold.truth.to_frame("label"), control="M0").assign(CytoSig=cytosig(fold))
            for fold in usable
        ]
    )
    treated = scores[scores["truth"] != "M0"]
    cytokines = treated[treated["truth"].isin(["IFNg", "IFNb", "IL4", "IL10"])]
    sets = {
        "all stimulated": treated,
        f"without {DISPUTED}": treated[treated["study"] != DISPUTED],
        "IFNg, IFNb, IL4 and IL10": cytokines,
    }
    rows = {
        name: {
            "response exact": share(judge(kept, "response")["exact"]),
            "response coarse": share(judge(kept, "response")["coarse"]),
            "state exact": share(judge(kept)["exact"]),
        }
        for name, kept in sets.items()
    }
    rows["IFNg, IFNb, IL4 and IL10"]["CytoSig, choosing among the four"] = share(judge(cytokines, "CytoSig")["exact"])
    yield pd.DataFrame(rows).T.rename_axis("samples")
    sham = unchanged_controls()
    row = {call: share(sham == call) for call in ("M0", "uncertain")}
    row["a response"] = share(~sham.isin(["M0", "uncertain"]))
    yield pd.DataFrame(row, ["against the study's other controls"]).rename_axis("a resting sample")


def resting():
    """Resting cells and cohorts"""
    rows = {}

    def add(name, scores):
        rest, stimulated = (judge(scores[(scores["truth"] == "M0") == wanted]) for wanted in (True, False))
        rows[name] = {
            "resting: M0": percent(rest["exact"].mean()),
            "resting: stimulated": f"{rest['stimulated'].mean():.1%}",
            "stimulated: coarse": percent(stimulated["coarse"].mean()),
        }

    for fold in (fold for fold in folds() if fold.cells):
        add(f"{fold.name}, study left out", fold.score())
        if fold.name == "sc_kang2018" and not fold.given_models:
            halves = []
            for start in (0, 1):
                half = groups_of(BY_NAME[fold.name], slice(start, None, 2))
                model = held_out_model("human", fold.name, half)
                other = fold.truth.index.intersection(fold.everything.columns[1 - start :: 2])
                halves.append(fold.score(fold.values[other], fold.truth[other], model))
            add(f"{fold.name}, each half of its cells left out", pd.concat(halves))
    yield pd.DataFrame(rows).T.rename_axis("real cells")

    cohorts = [(fold, fold.truth[fold.truth == "M0"]) for fold in bulk() if (fold.truth == "M0").sum() >= 3]
    scores = pd.concat([with_peers(fold, fold.values[rest.index], rest) for fold, rest in cohorts])
    called = {
        name: share(judge(scores[scores[name].notna()], name)["stimulated"])
        for name in ("state", "macIDR", "MacSpectrum", "SMaRT")
    }
    yield (
        pd.DataFrame(called, ["called stimulated"])
        .rename(columns={"state": "macstate"})
        .rename_axis("all-resting cohorts")
    )

    rows = {}
    for fraction in (0.02, 0.05, 0.1):
        parts = []
        for fold, tone in itertools.product(bulk(), ("LPS_early", "LPS_late", "IFNb")):
            if (fold.truth == tone).any() and (quiet := fold.truth[fold.truth.isin(["M0", "IL4"])]).size:
                shares = fold.values / fold.values.sum()
                blend = ((1 - fraction) * shares[quiet.index]).add(
                    fraction * shares.loc[:, fold.truth == tone].mean(axis=1), axis=0
                )
                parts.append(judge(fold.score(1e6 * blend, quiet)))
        scores = pd.concat(parts)
        rows[percent(fraction)] = {
            f"{state} kept": share(scores.loc[scores["truth"] == state, "exact"]) for state in ("M0", "IL4")
        }
    yield pd.DataFrame(rows).T.rename_axis("share of RNA from LPS or IFNb cells")

    tissue = macstate.profile(EXPRESSION / "tissue_gse97310/HEALTY", methods="state").scores
    glioma = macstate.profile(next((EXPRESSION / "tissue_oligodendroglioma").glob("*.gz")), methods="state").scores
    calls = {
        name: table["state"][table["state"] != "not_macrophage"]
        for name, table in (("healthy mouse tissue", tissue), ("microglia in glioma", glioma))
    }
    table = pd.DataFrame({name: own.astype(str).value_counts() for name, own in calls.items()}).T
    yield table.fillna(0).astype(int).rename_axis("unlabelled tissue macrophages")


def shallow():
    """Shallow cells"""
    rng, rows, kept = np.random.default_rng(1), {}, {}
    floor = state_method.LEAST_DETECTED_SHARE
    state_method.LEAST_DETECTED_SHARE = 0  # To see what the floor guards against.
    for depth in (100, 200, 500, 1000, 1500, 2000, 6000, 20000):
        kept[depth] = scores = pd.concat(
            [with_peers(fold, *fold.thinned(depth, rng, 1200 if depth in (1500, 6000) else 240)) for fold in counted()]
        )
        ours = judge(scores)
        rows[f"{depth:,}"] = {
            "coarse": percent(by_study(ours, "coarse")),
            "exact": percent(by_study(ours, "exact")),
            "resting called stimulated": percent(by_study(ours[ours["truth"] == "M0"], "stimulated")),
            "macIDR coarse": percent(by_study(judge(scores, "macIDR"), "coarse")),
        }
    state_method.LEAST_DETECTED_SHARE = floor
    yield pd.DataFrame(rows).T.rename_axis("counts a cell")

    rows = {}
    for name in ["polarity", *(f"activity_{stimulus}" for stimulus in STIMULI)]:
        low, high = (dict(list(kept[depth].groupby(["study", "truth"])[name])) for depth in (1500, 6000))
        each = np.array([auc(high[key], low[key]) for key in low])
        rows[name] = {
            "all cells": f"{auc(kept[6000][name], kept[1500][name]):.2f}",
            "within a study and state": f"{each.min():.2f} to {each.max():.2f}",
            "of those, 0.4 to 0.6": share(np.abs(each - 0.5) <= 0.1),
        }
    yield pd.DataFrame(rows).T.rename_axis("AUC, 6,000 against 1,500 counts")

    pooled = []
    for fold in counted():
        counts, truth = fold.thinned(150, rng, 1200)
        result = macstate.profile(
            counts,
            samples=pd.DataFrame({"label": truth}, counts.columns),
            pool="label",
            methods="state",
            model=fold.model,
        )
        pooled.append(
            result["pooled"].assign(
                truth=lambda table: table.index, alone=(result.scores["state"] == "uncertain").mean()
            )
        )
    pooled = judge(pd.concat(pooled))
    row = {
        "cells uncertain": percent(pooled["alone"].mean()),
        "pools exact": share(pooled["exact"]),
        "pools coarse": share(pooled["coarse"]),
    }
    yield pd.DataFrame(row, ["150"]).rename_axis("counts a cell, pooled by state")


def missing():
    """Missing genes"""
    rng, rows = np.random.default_rng(2), {}
    floors = state_method.LEAST_MARKERS, state_method.LEAST_GENES
    state_method.LEAST_MARKERS = state_method.LEAST_GENES = 1
    for size in (10000, 5000, 1500, 1000, 500, 300):
        parts, markers = [], []
        for fold, _ in itertools.product(counted(), range(4)):
            coding = fold.values.index.intersection(genes.symbols(fold.species)[genes.ranked(fold.species)])
            values = fold.values.loc[rng.permutation(coding)[:size]]
            parts.append(judge(fold.score(values, fold.truth)))
            model = from_file(fold.model)
            markers.append(values.index.isin(np.array(model.markers)[np.abs(model.effects).max(axis=0) >= 1]).sum())
        scores = pd.concat(parts)
        called = scores[scores["state"] != "uncertain"]
        rows[f"{size:,}"] = {
            "markers": int(np.median(markers)),
            "coarse": percent(by_study(scores, "coarse")),
            "coarse, of those called": percent(by_study(called, "coarse")),
        }
    state_method.LEAST_MARKERS, state_method.LEAST_GENES = floors
    yield pd.DataFrame(rows).T.rename_axis("random genes kept")


def calibration():
    """Calibration"""
    rng = np.random.default_rng(3)
    sets = {
        "bulk": pd.concat([fold.score() for fold in bulk() if fold.name != DISPUTED]),
        "thinned to 2,000": pd.concat(
            [fold.score(*fold.thinned(2000, rng)) for fold in counted() if fold.name != DISPUTED]
        ),
        "real cells": pd.concat([fold.score() for fold in folds() if fold.cells]),
    }
    rows = {}
    for name, scores in sets.items():
        scores = scores[(scores["truth"] != REACTIVE) & scores["p_M0"].notna()]
        probabilities = scores.filter(regex="^p_")
        top, right = probabilities.max(axis=1), probabilities.idxmax(axis=1).str[2:] == scores["truth"]
        bins = right.groupby(pd.cut(top, [0, 0.6, 0.85, 0.95, 1]).to_numpy(), observed=True)
        rows[name] = {
            f"p {span.left:g} to {span.right:g}": f"{percent(own.mean())} of {len(own)}" for span, own in bins
        }
        rows[name]["p of 0.9 or more"] = f"{percent(right[top >= 0.9].mean())} (mean p {top[top >= 0.9].mean():.2f})"
        rest = scores[scores["truth"] == "M0"]
        covered = rest.filter(regex="^activity_").abs().to_numpy() <= rest.filter(regex="^margin_").to_numpy()
        rows[name]["resting intervals that hold 0"] = percent(covered.mean())
    yield pd.DataFrame(rows).T.rename_axis("right")


def mixtures():
    """Mixtures"""
    rows = {}
    for fold in bulk():
        levels = np.log2(4 + 1e6 * fold.values / fold.values.sum()).T.groupby(fold.truth).mean().T
        single = [state for state in ("LPS_early", "IFNg", "IL4", "IL10", "dex") if state in levels]
        if "M0" not in levels or (fold.truth == "M0").sum() < 3:
            continue
        for pair in itertools.combinations(single, 2):
            summed = (2 ** (levels[pair[0]] + levels[pair[1]] - levels["M0"]) - 4).clip(lower=0)
            scores = fold.score(summed.to_frame("both"), [""]).iloc[0]
            activities = scores[[f"activity_{name}" for name in STIMULI]].astype(float).set_axis(STIMULI)
            own = [state.removesuffix("_early") for state in pair]
            rest = activities.drop(own)
            rows[f"{' + '.join(own)} ({fold.name})"] = {
                "the two": " and ".join(f"{value:.2f}" for value in activities[own]),
                "largest other": f"{rest.idxmax()} {rest.max():.2f}",
                "state": scores["state"],
                "flags": scores["flags"],
            }
    yield pd.DataFrame(rows).T.rename_axis("log changes added")


def other_cells():
    """Other cells"""
    parts = []
    for name, file in (
        ("sc_kang2018", "derived_counts.h5ad"),
        ("tissue_oligodendroglioma", "*.gz"),
        ("cohort_vanallen2015", "derived_expression*"),
    ):
        scores = macstate.profile(next((EXPRESSION / name).glob(file)), methods="state").scores
        parts.append(scores.assign(detail=labels(name)["detail"]))
    parts.append(
        macstate.profile(EXPRESSION / "format_cellxgene/small_perturbations.h5ad", methods="state").scores.assign(
            detail="panel"
        )
    )
    parts += [fold.score(fold.everything, fold.detail).assign(detail="bulk culture") for fold in bulk()]
    rng = np.random.default_rng(4)
    parts += [fold.score(*fold.thinned(2000, rng)).assign(detail="thinned") for fold in counted()]
    scores = pd.concat(parts)
    kinds = {
        "T, B and NK cells": r"^(?:CD4|CD8|T |B;|B Act|NK)",
        "T cells, 2,000 genes": "panel",
        "glial and tumour cells": "Oligo|malignant",
        "dendritic cells": "^p?DC",
        "monocytes": "Mono",
        "microglia": "Microglia",
        "cultures thinned to 2,000": "thinned",
        "bulk cultures": "bulk culture",
        "bulk melanomas": "melanoma",
    }
    rows = {}
    for kind, pattern in kinds.items():
        own = scores[scores["detail"].str.contains(pattern)]
        rows[kind] = {call: share(own["state"] == call) for call in ("not_macrophage", "tissue")}
        rows[kind]["dendritic flag"] = share(own["flags"].astype(str).str.contains("dendritic"))
    yield pd.DataFrame(rows).T.rename_axis("samples")


def other_stimuli():
    """Other stimuli"""
    rows = {}
    for left_out in (
        ["IL4"],
        ["dex"],
        ["IL10"],
        ["IFNb"],
        ["IFNg", "LPS_IFNg"],
        ["LPS_early", "LPS_late", "LPS_IFNg"],
    ):
        parts = []
        for fold in bulk():
            if (own := fold.truth[fold.truth.isin(left_out) & (fold.truth != "LPS_IFNg")]).size:
                model = from_file(fold.model)
                parts.append(
                    fold.score(
                        fold.values[own.index],
                        own,
                        to_file(only_states(model, set(model.states) - set(left_out)), {}),
                    )
                )
        calls = pd.concat(parts)["state"].astype(str)
        rows[", ".join(left_out)] = {
            "uncertain": share(calls == "uncertain"),
            "M0": share(calls == "M0"),
            "another state": share(~calls.isin(["uncertain", "M0"])),
        }
    yield pd.DataFrame(rows).T.rename_axis("states taken out of the model")


def content():
    """Macrophage content"""
    shares = [
        table / table.sum()
        for table in (
            linear_table("gse36952/featureCounts.csv.gz"),
            linear_table("cohort_vanallen2015/derived_expression.csv.gz"),
        )
    ]
    culture, tumours = shares[0].align(shares[1], join="inner", axis=0)
    poorest = tumours.loc[["CD68", "TYROBP", "CSF1R"]].sum().idxmin()
    fractions = np.array([0.02, 0.05, 0.1, 0.2, 0.5, 1])
    blends = {f"blend_{part}": 1e6 * (part * culture.iloc[:, 0] + (1 - part) * tumours[poorest]) for part in fractions}
    scores = macstate.profile(pd.DataFrame(blends), methods="state").scores.set_axis([*map(percent, fractions)])
    table = pd.DataFrame([scores["macrophage_content"].map("{:.2f}".format), scores["state"]])
    yield table.rename_axis("macrophage RNA added to a melanoma")


class NormalisedOriginal(OriginalMacSpectrum):
    """It gets the values that ours does, so that only the references differ."""

    def _values(self, block):
        return block.take_normalised(self._chosen(block.panel))


def open_reference():
    """MacSpectrum's open reference"""

    def indices(file, method):
        dataset = opened(file)
        return pd.DataFrame(Run(len(dataset.samples), None, [method]).stream(dataset.chunks()).method_columns)

    rows = {}
    for study in LABELLED:
        without = build_signatures.open_reference(
            [file for file in build_signatures.OPEN_REFERENCE_STUDIES if file != study.file]
        )
        ours = indices(study.file, MacSpectrum(study.species, without))
        original = NormalisedOriginal(study.species, DATA / "macspectrum/noncommercial")
        if ours["mpi"].count():
            agreement = ours[["mpi", "amdi"]].corrwith(indices(study.file, original))
            rows[study.name] = {
                "species": study.species,
                "MPI": f"{agreement['mpi']:.2f}",
                "AMDI": f"{agreement['amdi']:.2f}",
            }
    yield (pd.DataFrame(rows).T.sort_values("species", kind="stable").rename_axis("Pearson r with the original"))


def markdown(table):
    table = table.astype(object).where(table.notna(), "").reset_index()
    lines = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


SECTIONS = {
    section.__name__: section
    for section in (
        bulk_samples,
        controls,
        resting,
        shallow,
        missing,
        calibration,
        mixtures,
        other_cells,
        other_stimuli,
        content,
        open_reference,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--model", action="append", default=[])
    arguments = parser.parse_args()
    for path in arguments.model:
        use_model(path)
    for name in arguments.sections or SECTIONS:
        print(f"## {SECTIONS[name].__doc__}\n")
        for table in SECTIONS[name]():
            print(markdown(table), end="\n\n", flush=True)
