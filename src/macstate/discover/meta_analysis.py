"""`meta_analysis`: the genes that respond alike to a stimulus in several studies, and their signature."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from macstate.core.chunks import map_chunks
from macstate.core.design import Conditions, Sheet, names_in
from macstate.core.errors import InputError, listing
from macstate.core.modelfile import ModelFile
from macstate.core.result import Check, Result
from macstate.core.running import command
from macstate.discover import effects, learn_signature, meta_report
from macstate.discover.labelled import MOST_STATES, Labelled
from macstate.discover.matrix import measured_genes
from macstate.discover.studies import Comparison, Rules, compare
from macstate.expression.genes import by_any_id, symbols
from macstate.expression.methods import signature
from macstate.expression.state.model import REST

MOST_COMPARISONS = 500
_BYTES_AN_EFFECT = 150
_ADVISED_STUDIES = 4
_LEAST_SHARED_GENES = 20
_FDR = 0.05
_OPPOSED, _SHIFTED = 0.25, 1.0
Tables = dict[str, pd.DataFrame]


@command
def meta_analysis(
    data: Any,
    *,
    label: str,
    samples: Sheet | None = None,
    study: str = "file",
    control: str = REST,
    pair: str | None = None,
    replicate: str | None = None,
    min_studies: int = 2,
    genes: str | Iterable[str] = (),
    normalise: bool = False,
    as_published: bool = False,
    subset: Conditions | None = None,
    **reading: Any,
) -> Result:
    """Compare each state with the controls inside each study, and pool the studies by a random-effects model.

    Parameters
    ----------
    data, samples, subset
        As for `profile`, and so are `species`, `scale`, `layer`, `assay` and `platform`. The studies may be in one
        file or several, on different platforms, scales and kinds of gene id.
    label, control
        The column of states, and its value for untreated samples. Each study needs its own controls.
    study
        The column of studies. By default each file is one.
    pair, replicate
        The column of donors, and the column that says which single cells form one sample.
    min_studies
        A gene is pooled if this many of a state's studies measure it, or all of them if they are fewer.
    genes
        Genes to draw forest plots of, beside each state's strongest.
    normalise
        Normalise arrays and other log values too. Sequencing data always is.
    as_published
        Also pool comparisons of two or three samples, for which the published formula is wrong.

    Returns
    -------
    `result["effects"]` has each gene's pooled Hedges' g in each state, with its 95% interval, heterogeneity and
    adjusted p. `result.model` holds each state's signature, for `profile(model=...)`.
    """
    if min_studies < 1:
        raise InputError("--min-studies must be 1 or more.")
    labelled = Labelled.read(data, samples, label, study, subset, **reading)
    control, species, measured = labelled.level(control), labelled.dataset.species, measured_genes(labelled.dataset)
    _refuse_design(labelled, control, len(measured))
    if (asked := by_any_id(names := names_in(genes), species)).min(initial=0) < 0:
        raise InputError(f"--genes names {listing(np.array(names)[asked < 0])}, which is no {species} gene.")
    comparisons, checks = compare(labelled, Rules(control, normalise, as_published), pair, replicate)
    studies = {own.study.name: own.study.summary for own in comparisons}
    if len(studies) < 2:
        reasons = " ".join(check.message for check in checks)
        raise InputError(f"A meta-analysis needs two studies, and {len(studies)} can be used. {reasons}")

    by_state: dict[str, list[Comparison]] = {}
    for own in comparisons:
        by_state.setdefault(own.state, []).append(own)
    by_state = dict(sorted(by_state.items(), key=lambda item: -len(item[1])))
    work = partial(_pool_state, measured, pd.Index(symbols(species)[measured]), pd.Index(list(studies)), min_studies)
    tables = _joined(dict(zip(by_state, map_chunks(work, list(by_state.values())), strict=True)))
    if tables["effects"].empty:
        raise InputError(f"No gene is expressed in {min_studies} studies of one state. Check their genes and ids.")
    tables["studies"] = pd.DataFrame.from_dict(studies, orient="index").rename_axis("study")
    tables |= _components(tables["effects"])
    compared = [(own.study.name, name) for own in comparisons for name in (control, own.state)]
    used = labelled.only(pd.MultiIndex.from_frame(labelled.rows).isin(compared))
    provenance = used.provenance("meta-analysis") | {"control": control}
    options = {"control": control, "pair": pair, "replicate": replicate, "min_studies": min_studies}
    return labelled.result(
        partial(meta_report.report, used.describe(), symbols(species)[asked].tolist()),
        checks + _checks(tables),
        options | {"normalise": normalise, "as_published": as_published, "model": provenance},
        command="meta-analysis",
        answer=_answer(used, control, tables["states"]),
        tables=tables,
        headline={"studies": len(studies), "significant": tables["states"]["significant"].to_dict()},
        model=_model(species, tables["signature"], provenance),
    )


def _refuse_design(labelled: Labelled, control: str, genes: int) -> None:
    rows = labelled.rows.drop_duplicates()
    if rows["study"].nunique() < 2:
        raise InputError(
            f"A meta-analysis needs two studies, and {labelled.study!r} names one. Give the column of studies with "
            "--study; for a single experiment, use `macstate profile --group`."
        )
    if not rows["study"].duplicated().any():
        raise InputError(
            f"The labels coincide with the studies: no value of {labelled.study!r} holds two values of "
            f"{labelled.label!r}, so a state cannot be told from its study. Each study needs controls and treated "
            "samples. Give the column of studies with --study."
        )
    if (count := rows["label"].nunique()) > MOST_STATES:
        raise InputError(f"Column {labelled.label!r} has {count:,} different labels, and this takes {MOST_STATES}.")
    if (count := int((rows["label"] != control).sum())) > MOST_COMPARISONS:
        raise InputError(
            f"{count:,} comparisons of {genes:,} genes would take {1e-9 * _BYTES_AN_EFFECT * count * genes:.1f} GB of "
            f"memory, and the limit is {MOST_COMPARISONS} comparisons. Run fewer states at once, with --subset."
        )


def _pool_state(
    measured: np.ndarray, names: pd.Index, every_study: pd.Index, min_studies: int, comparisons: Sequence[Comparison]
) -> Tables:
    studies = pd.Categorical([own.study.name for own in comparisons], every_study)
    change, effect, variance, change_variance = by_gene = np.full((4, len(comparisons), len(measured)), np.nan)
    for at, own in enumerate(comparisons):
        places = np.searchsorted(measured, own.study.genes)
        by_gene[:, at, places] = own.change, own.effect, own.variance, own.change_variance
    kept = np.isfinite(effect).sum(axis=0) >= min(min_studies, len(studies))
    pooled = effects.pool(effect[:, kept], variance[:, kept])
    pooled.insert(0, "gene", names[kept])
    changes = effects.pool(change[:, kept], change_variance[:, kept])
    pooled[["log2_fold_change", "log2_low", "log2_high"]] = changes[["effect", "low", "high"]]
    pooled = pooled.iloc[np.argsort(-pooled["z"].abs().to_numpy(), kind="stable")]

    gene, study = np.nonzero(np.isfinite(effect.T))
    by_study = pd.DataFrame(by_gene[:3, study, gene].T, columns=["log2_fold_change", "effect", "variance"], dtype="f4")
    by_study.insert(0, "study", studies[study])
    by_study.insert(0, "gene", pd.Categorical.from_codes(gene, names))

    weights, baseline, areas = learn_signature.learn(comparisons, measured)
    members = pd.DataFrame({"gene": names, "weight": weights, "baseline": baseline})[weights != 0]
    members = members.merge(pooled[["gene", "log2_fold_change", "effect", "p_adjusted"]], "left", "gene")
    sizes = [(own.study.control.sum(), own.treated.sum()) for own in comparisons]
    judged = pd.DataFrame(sizes, columns=["controls", "treated"]).assign(auc_held_out=areas)
    judged.insert(0, "study", studies)
    clear = pooled.loc[pooled["p_adjusted"] < _FDR, "effect"]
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
    shared = pd.DataFrame(effect[:, np.isfinite(effect).all(axis=0)].T)
    found = shared.rank().corr(min_periods=_LEAST_SHARED_GENES).to_numpy()
    one, other = np.nonzero(~np.eye(len(studies), dtype=bool))
    return pd.DataFrame(
        {"study": studies[one], "other": studies[other], "spearman": found[one, other], "genes": len(shared)}
    )


def _joined(by_state: Mapping[str, Tables]) -> Tables:
    tables, states = {}, pd.CategoricalIndex(list(by_state), list(by_state), name="state")
    for name in by_state[states[0]]:
        parts = [own[name] for own in by_state.values()]
        tables[name] = pd.concat(parts).set_axis(states.repeat(list(map(len, parts))))
    return tables


def _components(pooled: pd.DataFrame) -> Tables:
    """The principal components of the states' z, over the genes pooled in all of them. It takes three states."""
    z = pd.DataFrame({state: own.set_index("gene")["z"] for state, own in pooled.groupby(level=0, observed=True)})
    if z.shape[1] < 3 or len(z := z.dropna()) < _LEAST_SHARED_GENES:
        return {}
    points, shares = effects.principal_components(z.to_numpy().T)
    columns = {"pc1": points[:, 0], "pc2": points[:, 1], "pc1_share": shares[0], "pc2_share": shares[1]}
    return {"pca": pd.DataFrame(columns, pd.CategoricalIndex(z.columns, dtype=pooled.index.dtype, name="state"))}


def _checks(tables: Tables) -> list[Check]:
    states, judged = tables["states"], tables["comparisons"]
    shifts = tables["effects"].groupby(level=0, observed=True)["z"].median()
    findings = {
        "One study": (
            states.index[states["studies"] == 1],
            "Seen in one study only, so nothing is pooled and the effects are that study's: {}.",
        ),
        "Few studies": (
            states.index[states["studies"].between(2, _ADVISED_STUDIES - 1)],
            f"Under {_ADVISED_STUDIES} studies, so the intervals are rough and few genes can be significant: {{}}.",
        ),
        "Disagreement": (
            [f"{study}: {state}" for state, study in judged.loc[judged["auc_held_out"] < _OPPOSED, "study"].items()],
            "These run against the other studies of their state: {}. Check that their labels are not swapped.",
        ),
        "Normalisation": (
            shifts.index[shifts.abs() > _SHIFTED],
            "Most genes move one way in {}, so small effects there may be false. Give counts if you have them, or "
            "try --normalise.",
        ),
        "Signatures": (
            states.index[states["signature_genes"] == 0],
            f"No signature, as under {learn_signature.LEAST_GENES} genes move clearly and one way: {{}}.",
        ),
    }
    return [
        Check(name, "warn", text.format(listing(found, 12))) for name, (found, text) in findings.items() if len(found)
    ]


def _answer(used: Labelled, control: str, states: pd.DataFrame) -> str:
    counts = ", ".join(f"{row.significant:,} in {row.Index}" for row in states.itertuples())
    answer = f"Pooled {used.describe()}. Genes that differ consistently from {control} (FDR {_FDR:g}): {counts}."
    if found := int((states["signature_genes"] > 0).sum()):
        answer += f" Genes that move one way, whatever the size, give {found} signature{'s' * (found > 1)}."
    if states["auc_held_out"].count():
        answer += (
            " In studies that were left out, signatures tell treated samples from controls with a mean AUC of "
            f"{states['auc_held_out'].mean():.2f}."
        )
    return answer


def _model(species: str, members: pd.DataFrame, provenance: dict[str, Any]) -> ModelFile | None:
    if members.empty:
        return None
    wide = members.set_index([members.index.astype(str), "gene"])[["baseline", "weight"]].unstack(level=0, fill_value=0)
    order = members.index.unique().tolist()
    return signature.to_file(species, wide["baseline"][order], wide["weight"][order], provenance)
