"""The studies' comparisons, pooled state by state, as the tables of the result."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.discover.meta import effects, signature
from macstate.discover.meta.studies import Comparison

FDR = 0.05
Tables = dict[str, pd.DataFrame]


def pooled_tables(comparisons: Sequence[Comparison], symbols: pd.Index, min_studies: int) -> Tables:
    """Tables indexed by state, with the state of most studies first. `symbols` are those of every measured gene."""
    by_state: dict[str, list[Comparison]] = {}
    for own in comparisons:
        by_state.setdefault(own.state, []).append(own)
    by_state = dict(sorted(by_state.items(), key=lambda item: -len(item[1])))
    studies = pd.Index([own.study.name for own in comparisons]).unique()
    found = map_chunks(partial(_pool_state, symbols, studies, min_studies), list(by_state.values()))
    tables = _joined(dict(zip(by_state, found, strict=True)))
    return tables | _components(tables["effects"])


def _pool_state(names: pd.Index, every_study: pd.Index, min_studies: int, comparisons: Sequence[Comparison]) -> Tables:
    studies = pd.Categorical([own.study.name for own in comparisons], every_study)
    change, effect, variance, change_variance = by_gene = np.full((4, len(comparisons), len(names)), np.nan)
    for at, own in enumerate(comparisons):
        by_gene[:, at, own.study.genes] = own.change, own.effect, own.variance, own.change_variance
    kept = np.isfinite(effect).sum(axis=0) >= min(min_studies, len(studies))
    pooled = effects.tested(
        effects.pool(effect[:, kept], variance[:, kept]), effects.pool(change[:, kept], change_variance[:, kept])
    )
    pooled.insert(0, "gene", names[kept])
    pooled = pooled.iloc[np.argsort(-pooled["z"].abs().to_numpy(), kind="stable")]

    gene, study = np.nonzero(np.isfinite(effect.T))
    by_study = pd.DataFrame(by_gene[:3, study, gene].T, columns=["log2_fold_change", "effect", "variance"], dtype="f4")
    by_study.insert(0, "study", studies[study])
    by_study.insert(0, "gene", pd.Categorical.from_codes(gene, names))

    weights, baseline, areas = signature.learn(comparisons, len(names))
    members = pd.DataFrame({"gene": names, "weight": weights, "baseline": baseline})[weights != 0]
    members = members.merge(pooled[["gene", "log2_fold_change", "effect", "p_adjusted"]], "left", "gene")
    sizes = [(own.study.control.sum(), own.treated.sum()) for own in comparisons]
    judged = pd.DataFrame(sizes, columns=["controls", "treated"]).assign(auc_held_out=areas)
    judged.insert(0, "study", studies)
    clear = pooled.loc[pooled["p_adjusted"] < FDR, "effect"]
    counts = {"studies": len(studies), "genes": len(pooled), "significant": len(clear), "up": (clear > 0).sum()}
    counts |= {"down": (clear < 0).sum(), "signature_genes": len(members)}
    return {
        "effects": pooled,
        "states": pd.DataFrame([counts | {"auc_held_out": judged["auc_held_out"].mean()}]),
        "study_effects": by_study,
        "comparisons": judged,
        "correlations": _correlations(studies, effect),
        "signature": members.sort_values("weight", ascending=False, kind="stable"),
    }


def _correlations(studies: pd.Categorical, effect: np.ndarray) -> pd.DataFrame:
    """Spearman's, between each two studies, over the genes that all of them measure."""
    shared = effect[:, np.isfinite(effect).all(axis=0)]
    found = np.full((len(studies), len(studies)), np.nan)
    if shared.shape[1] >= effects.LEAST_SHARED_GENES:
        found[:] = np.corrcoef(effects.ranks(shared))
    one, other = np.nonzero(~np.eye(len(studies), dtype=bool))
    return pd.DataFrame(
        {"study": studies[one], "other": studies[other], "spearman": found[one, other], "genes": shared.shape[1]}
    )


def _joined(by_state: Mapping[str, Tables]) -> Tables:
    tables, states = {}, pd.CategoricalIndex(list(by_state), list(by_state), name="state")
    for name in by_state[states[0]]:
        parts = [own[name] for own in by_state.values()]
        tables[name] = pd.concat(parts).set_axis(states.repeat(list(map(len, parts))))
    return tables


def _components(pooled: pd.DataFrame) -> Tables:
    """The principal components of the states' z, over the genes pooled in all of them. It takes three states."""
    if pooled.index.nunique() < 3:
        return {}
    z = pd.DataFrame({state: own.set_index("gene")["z"] for state, own in pooled.groupby(level=0, observed=True)})
    if len(z := z.dropna()) < effects.LEAST_SHARED_GENES:
        return {}
    points, shares = effects.principal_components(z.to_numpy().T)
    columns = {"pc1": points[:, 0], "pc2": points[:, 1], "pc1_share": shares[0], "pc2_share": shares[1]}
    return {"pca": pd.DataFrame(columns, pd.CategoricalIndex(z.columns, dtype=pooled.index.dtype, name="state"))}
