"""What a user would write in place of `nfkb train`, `predict` and `map`: catch22, XGBoost and scikit-learn.

python benchmarks/peer_nfkb.py train|build|predict|place TRACES.csv FOLDER

`predict` and `place` use the model that `build` left in the folder.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pycatch22
import xgboost
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import f1_score
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier

job, path, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
folder.mkdir(exist_ok=True)
cells = pd.read_csv(path)
curves, labels = cells.filter(regex="^x").to_numpy(), cells[["state", "replicate"]]
X = np.array([pycatch22.catch22_all(row, catch24=True)["values"] for row in curves.tolist()])
y, classes = pd.factorize(cells["state"], sort=True)


def boosted(rows):
    fit, stop = train_test_split(rows, stratify=y[rows], random_state=0)
    model = xgboost.XGBClassifier(n_estimators=1000, early_stopping_rounds=10, max_bin=64)
    return model.fit(X[fit], y[fit], eval_set=[(X[stop], y[stop])], verbose=False)


def held_out(splits, explained):
    probabilities, shap = np.empty((len(y), len(classes))), []
    for at, (train, test) in enumerate(splits):
        model = boosted(train)
        probabilities[test] = model.predict_proba(X[test])
        if at < explained:
            shap.append(np.abs(model.get_booster().predict(xgboost.DMatrix(X[test[:300]]), pred_contribs=True)).mean(0))
    return probabilities, shap


def null(splits):
    """Whole experiments swap labels inside each replicate, and a linear discriminant is trained anew."""
    rng, scores, known = np.random.default_rng(0), [], np.nan_to_num(X)
    for _ in range(199):
        swapped, calls = y.copy(), y.copy()
        for _, test in splits:
            swapped[test] = rng.permutation(len(classes))[y[test]]
        for train, test in splits:
            calls[test] = LinearDiscriminantAnalysis("lsqr").fit(known[train], swapped[train]).predict(known[test])
        scores.append(f1_score(swapped, calls, average="macro"))
    return scores


if job in ("train", "build"):
    replicates = list(LeaveOneGroupOut().split(X, y, cells["replicate"]))
    random, shap = held_out(StratifiedKFold(shuffle=True, random_state=0).split(X, y), 3 * (job == "train"))
    probabilities, _ = held_out(replicates, 0)
    grouped, within = (f1_score(y, own.argmax(axis=1), average="macro") for own in (probabilities, random))
    pd.Series({"grouped": grouped, "random": within, "null": np.mean(null(replicates))}).to_json(folder / "scores.json")
    model = {"classifier": boosted(np.arange(len(y)))}
    if job == "train":
        pd.DataFrame(np.mean(shap, axis=0)).to_csv(folder / "importance.csv")
    else:
        some = np.random.default_rng(0).permutation(len(y))[:3000]
        model["space"] = PCA(10).fit(curves[some])
        model["neighbours"] = KNeighborsClassifier(15).fit(model["space"].transform(curves[some]), y[some])
    (folder / "model").write_bytes(pickle.dumps(model))
else:
    model = pickle.loads((folder / "model").read_bytes())
    probabilities = model["classifier"].predict_proba(X)

calls = pd.DataFrame(probabilities, columns=classes).add_prefix("p_")
if job in ("build", "place"):
    points = model["space"].transform(curves)
    near = pd.DataFrame(model["neighbours"].predict_proba(points), columns=classes).add_prefix("near_")
    calls = pd.concat([calls, pd.DataFrame(points).add_prefix("pc_"), near], axis=1)
calls.groupby([labels[name] for name in labels]).mean().to_csv(folder / "experiments.csv")
labels.assign(call=classes[probabilities.argmax(axis=1)]).join(calls).to_csv(folder / "calls.csv", index=False)
