"""How well the meta-analysis and the trained models do, on studies that they have not seen.

python benchmarks/accuracy_discovery.py [SECTION...]

It prints the tables of docs/meta-analysis.md and docs/training.md.
"""

import sys
from functools import cache

import numpy as np
import pandas as pd
from accuracy import markdown
from planted import planted_cells
from studies import BY_NAME, DATA, labels, linear_table, opened  # accuracy.py has put tools/ on the path

import macstate
from macstate import simulate
from macstate.expression.dataset import open_dataset
from macstate.stats.basic import auc

STATES = ["M0", "LPS_IFNg", "IL4"]
MOUSE = ["gse129253", "gse123596", "gse178999", "gse53053", "gse115354"]
HUMAN = ["macidr_testset"]
OTHER_HUMAN = ["alasoo2018", "gse36952", "lima_thp1"]


def known(name):
    """Cultures that their authors call M1, without naming the stimulus, count as LPS_IFNg."""
    table = labels(name).reindex(opened(BY_NAME[name].file).samples)
    return table.assign(state=table["state"].mask(table["detail"].str.startswith("reactive", na=False), "LPS_IFNg"))


def inputs(names, states=STATES):
    """The studies' files as they are, and the options that label them."""
    paths = [BY_NAME[name].path for name in names]
    sheet = pd.concat(map(known, names)).set_axis(open_dataset(paths).samples)
    sheet = sheet[["study"]].assign(label=sheet["state"].where(sheet["state"].isin(states)))
    return {"data": paths, "samples": sheet, "label": "label", "study": "study"}


def scores(name, model, table=None):
    found = macstate.profile(BY_NAME[name].path if table is None else table, model=model, methods="state").scores
    return found.assign(truth=known(name)["state"])


@cache
def classifier(*names):
    return macstate.train(**inputs(names), method="macidr").model


def right(frames):
    calls = pd.concat(frames).query("truth in @STATES")
    called = calls.dropna(subset="macidr_state")
    empty = f", and {len(calls) - len(called)} left empty" if len(called) < len(calls) else ""
    return f"{(called['macidr_state'].astype(str) == called['truth']).sum()} of {len(called)}{empty}"


def own_names():
    """State models that were given the labels M1 and M2, on a study that took no part in that training"""
    rows = {}
    for title, trained, test in (("Mouse", MOUSE, "gse53986"), ("Human", HUMAN, "gse36952")):
        given = inputs(trained)
        given["samples"] = given["samples"].replace({"LPS_IFNg": "M1", "IL4": "M2"})
        shipped, own = (scores(test, model).groupby("truth") for model in (None, macstate.train(**given).model))
        for truth, found in own:
            rows[f"{title} {truth}"] = {
                "Calls": ", ".join(f"{count} {name}" for name, count in found["state"].value_counts().items() if count),
                "Polarity": f"{found['polarity'].mean():.2f}",
                "Shipped model's polarity": f"{shipped.get_group(truth)['polarity'].mean():.2f}",
            }
    return pd.DataFrame(rows).T.rename_axis("Samples")


def macidr_test_set():
    """macIDR, retrained on its authors' 79 test samples of 8 states"""
    files = {"data": DATA / "macidr/test_expression.csv.gz", "samples": DATA / "macidr/test_metadata.csv.gz"}
    rows = {}
    for title, published in (("ranks (the default)", False), ("`--as-published`", True)):
        found = macstate.train(**files, label="class", study="study", method="macidr", as_published=published).headline
        rows[title] = {name: f"{found[name]:.2f}" for name in ("macro_f1", "macro_f1_grouped", "accuracy")}
    return pd.DataFrame(rows).T.rename_axis("Values")


def macidr_transfer():
    """A macIDR model of M0, LPS_IFNg and IL4, on other studies"""
    without = {name: classifier(*(other for other in MOUSE if other != name)) for name in MOUSE}
    rng = np.random.default_rng(0)

    def altered(change, draws=1):
        tables = ((name, change(linear_table(BY_NAME[name].file))) for name in MOUSE for _ in range(draws))
        return right(scores(name, without[name], table) for name, table in tables)

    rows = {
        "Mouse RNA-seq, each of 5 studies by the other 4": right(scores(name, without[name]) for name in MOUSE),
        "The same, given as log2(CPM + 1)": altered(lambda table: np.log2(1 + 1e6 * table / table.sum())),
        "The same, with 30% of the genes missing (5 draws)": altered(
            lambda table: table.sample(frac=0.7, random_state=rng), 5
        ),
        "Mouse RNA-seq, on mouse arrays": right([scores("gse53986", classifier(*MOUSE))]),
        "macIDR's human test set, on 3 other human studies": right(
            scores(name, classifier(*HUMAN)) for name in OTHER_HUMAN
        ),
    }
    return pd.Series(rows, name="Right").rename_axis("Trained on, and applied to").to_frame()


def macspectrum():
    """MacSpectrum references"""
    rows = {}
    for count in (900, 6000):
        cells, *planted = planted_cells(count, seed=1)
        result = macstate.train(cells, label="state", method="macspectrum")
        row = rows[f"{count:,} simulated cells, on held-out cells"] = _areas(result.headline)
        for title, vector, truth in zip(("PSGs", "AMDSGs"), ("m1", "m0"), planted, strict=True):
            found = result["reference"][vector].dropna().index
            row[f"Planted {title} found"] = (
                f"{found.isin(truth).sum()} of {len(truth)}, and {(~found.isin(truth)).sum()} others"
            )
    for title, names in (("Mouse bulk", MOUSE), ("macIDR's human test set", HUMAN)):
        result = macstate.train(**inputs(names), method="macspectrum")
        rows[f"{title}, each of {result.model.provenance['studies']} studies left out"] = _areas(result.headline)
    return pd.DataFrame(rows).T.rename_axis("Built from")


def _areas(headline):
    return {"AUC of MPI": f"{headline['auc_mpi']:.2f}", "AUC of AMDI": f"{headline['auc_amdi']:.2f}"}


def simulated_studies(count, differing, rng):
    """A table and its sheet, and each gene's true effect and fold change. `differing` is the SD between studies."""
    usual = np.log2(1e6 * simulate.expression_shares(["M0"]).iloc[::3, 0] + 1) + 2
    effect = pd.Series(np.where(np.arange(len(usual)) % 10 == 0, rng.choice([-2.0, 2.0], len(usual)), 0), usual.index)
    treated, spread = np.tile([0, 0, 0, 1, 1, 1], count), 0.3 * np.sqrt(8 / rng.chisquare(8, (len(usual), 1)))
    own = np.repeat(effect.to_numpy()[:, None] + rng.normal(0, differing, (len(usual), count)), 6, axis=1)
    values = usual.to_numpy()[:, None] + spread * (rng.normal(size=own.shape) + own * treated)
    table = pd.DataFrame(values, usual.index).add_prefix("s")
    sheet = pd.DataFrame({"study": np.repeat(range(count), 6), "label": np.where(treated, "x", "M0")}, table.columns)
    return table, sheet, effect, effect * spread[:, 0]


def meta_calibration():
    """The meta-analysis on simulated studies of 3 controls and 3 treated samples, where a tenth of genes respond"""
    rows = {}
    for count, differing in ((4, 0.5), (10, 0.5), (4, 1), (10, 1)):
        table, sheet, *truths = simulated_studies(count, differing, np.random.default_rng(0))
        result = macstate.meta_analysis(table, samples=sheet, label="label", study="study")
        found = result["effects"].set_index("gene")
        effect, change = (truth[found.index] for truth in truths)
        called, responds = found["p_adjusted"] < 0.05, effect != 0
        rows[f"{count}, {differing}"] = {
            "Responding genes found": f"{called[responds].mean():.0%}",
            "False among those found": f"{1 - responds[called].mean():.1%}",
            "Mean pooled g, of a true 2": f"{(found['effect'] * np.sign(effect))[responds].mean():.2f}",
            "Intervals of g that cover 2": f"{effect.between(found['low'], found['high'])[responds].mean():.0%}",
            "The same for the fold change": (
                f"{change.between(found['log2_low'], found['log2_high'])[responds].mean():.0%}"
            ),
        }
    return pd.DataFrame(rows).T.rename_axis("Studies, and the SD between them")


def meta_replication():
    """Genes that are significant without one of the five mouse studies, and their direction in that study"""
    each = macstate.meta_analysis(**inputs(MOUSE))["study_effects"].reset_index().astype({"gene": str})
    found = []
    for name in MOUSE:
        pooled = macstate.meta_analysis(**inputs([other for other in MOUSE if other != name]))["effects"]
        both = pooled.query("p_adjusted < 0.05").reset_index().merge(each.query("study == @name"), on=["state", "gene"])
        found.append(both.assign(same=both["effect_x"] * both["effect_y"] > 0))
    rows = {}
    for state, own in pd.concat(found).groupby("state", observed=True):
        large = own[own["log2_fold_change_x"].abs() >= 1]
        rows[state] = {"All": f"{own['same'].mean():.0%}", "Those that change twofold": f"{large['same'].mean():.0%}"}
    return pd.DataFrame(rows).T.rename_axis("State")


def signatures():
    """Signatures of the meta-analysis, on other studies"""
    mouse = macstate.meta_analysis(**inputs(MOUSE))
    human = macstate.meta_analysis(**inputs(HUMAN, [*STATES, "IFNg"]))
    rows = {
        f"Mouse {state}, each study by the others": {"AUC": " ".join(f"{area:.2f}" for area in own["auc_held_out"])}
        for state, own in mouse["comparisons"].groupby(level=0, observed=True)
    }
    for title, result, state, name in (
        ("Mouse LPS_IFNg, on mouse arrays", mouse, "LPS_IFNg", "gse53986"),
        ("Mouse LPS_IFNg, on human THP-1", mouse, "LPS_IFNg", "lima_thp1"),
        ("Human IFNg, on another human study", human, "IFNg", "alasoo2018"),
        ("Human IL4, on a mouse study", human, "IL4", "gse129253"),
    ):
        found = scores(name, result.model)
        treated, resting = (
            np.sort(found.loc[found["truth"] == own, f"signature_{state}"].dropna()) for own in (state, "M0")
        )
        rows[title] = {"AUC": f"{auc(treated, resting):.2f}", "Mean of controls": f"{resting.mean():.2f}"}
        rows[title]["Mean of treated"] = f"{treated.mean():.2f}"
    return pd.DataFrame(rows).T.rename_axis("Signature")


TRAINING = own_names, macidr_test_set, macidr_transfer, macspectrum
SECTIONS = {own.__name__: own for own in (*TRAINING, meta_calibration, meta_replication, signatures)}

if __name__ == "__main__":
    for section in map(SECTIONS.__getitem__, sys.argv[1:] or SECTIONS):
        print(f"## {section.__doc__}\n\n{markdown(section())}\n", flush=True)
