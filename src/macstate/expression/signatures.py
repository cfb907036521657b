"""`signatures`: what ships, where it comes from, and what it says about one gene."""

import numpy as np
import pandas as pd

from macstate.core.errors import InputError, listing, nearest
from macstate.core.result import Report, Result, Section
from macstate.core.running import command
from macstate.expression import genes
from macstate.expression.methods import macidr, macspectrum, smart
from macstate.expression.state.fit import contradicted
from macstate.expression.state.model import StateModel, from_file, shipped_file
from macstate.report.page import render
from macstate.stats.enrichment import over_representation

_SOURCES = {
    "state": "macstate: model-labelled prior, updated by public studies",
    "smart": "Ghosh, Sahoo et al. 2023, eBioMedicine",
    "comparison": "the lists that Ghosh, Sahoo et al. 2023 compare with",
    "macidr": "Chen, Li Yim et al. 2019, Front. Immunol.",
    "macspectrum": "genes of Li et al. 2019, JCI Insight; macstate's open reference",
}
_PREDICTIONS = {
    13: "losing it favours tolerance, and overexpressing it favours reactivity",
    14: "losing it favours reactivity, and overexpressing it favours tolerance",
    3: "losing or overexpressing it changes little",
}
_LEAST_EFFECT = 1.0
_SMART_UNIVERSE = 13_037


def marker_table(model: StateModel) -> pd.DataFrame:
    """Each state's markers, strongest first, with the change that the training studies showed."""
    expected = model.loadings @ model.sizes
    dropped = contradicted(expected, model.observed, model.observed_studies)
    state, marker = np.nonzero(
        (np.abs(model.effects) >= _LEAST_EFFECT) | (dropped & (np.abs(expected) >= _LEAST_EFFECT))
    )
    agrees = (model.observed * np.sign(expected))[state, marker]
    table = pd.DataFrame(
        {
            "gene": np.array(model.markers)[marker],
            "weight": model.effects[state, marker].round(2),
            "measured": model.observed[state, marker].round(2),
            "studies": model.observed_studies[state, marker].round(1),
            "support": np.select(
                [dropped[state, marker], np.isnan(agrees), agrees >= 0.5],
                ["dropped", "not measured", "supported"],
                "weak",
            ),
        },
        pd.Index(np.array(model.states)[state], name="signature"),
    )
    return table.iloc[np.lexsort((-table["weight"].abs(), state))]


def _members() -> pd.DataFrame:
    frames = [
        marker_table(from_file(shipped_file(species))).reset_index().assign(method="state", species=species)
        for species in genes.SPECIES
    ]
    for species in genes.SPECIES:
        for number, members in smart.clusters(species).items():
            own = {
                "signature": f"cluster {number}",
                "gene": genes.symbols(species)[members],
                "weight": smart.CLUSTER_WEIGHTS["smart_overall"][number],
            }
            frames.append(pd.DataFrame(own).assign(method="smart", species=species))
    lists = smart.comparison_lists()
    frames.append(
        lists.assign(signature=lists["signature"] + " " + lists["part"], method="comparison", species="human")
    )
    for method, species, table in (
        ("macidr", "human", macidr.published().iloc[1:].replace(0, np.nan)),
        ("macspectrum", "mouse", macspectrum.open_reference()),
    ):
        long = table.reset_index().melt("gene", var_name="signature", value_name="weight").dropna()
        frames.append(long.assign(method=method, species=species))
    return pd.concat(frames).set_index("method")[
        ["species", "signature", "gene", "weight", "measured", "studies", "support"]
    ]


@command
def signatures(name: str | None = None) -> Result:
    """List the shipped signatures and models.

    `name` is a method (state, smart, comparison, macidr, macspectrum), whose genes are then listed, or a gene. For a
    gene, in either species, the result shows where it appears and what SMaRT predicts of changing it.
    """
    members, name = _members(), (name or "").strip()
    if name and name.casefold() not in _SOURCES:
        members, answer = _about(name, members)
        tables = {"genes": members}
    else:
        tables = _listed(members, name.casefold())
        answer = (
            f"{len(tables['signatures'])} signatures. The state model's markers are model-labelled; `support` says "
            "what the data show for each."
        )
    sections = [Section(title.capitalize(), "", [table]) for title, table in tables.items()]
    return Result(
        command="signatures",
        answer=answer,
        tables=tables,
        page=lambda result: render(result, Report("Signatures", sections, "", [])),
    )


def _listed(members: pd.DataFrame, method: str) -> dict[str, pd.DataFrame]:
    """The tables of one method, or of all. The command prints the first."""
    members = members.loc[[method]] if method else members
    kept = members[members["support"] != "dropped"].groupby(["method", "species", "signature"], sort=False)
    table = kept["gene"].agg(genes="size", examples=lambda names: " ".join(names[:4])).reset_index(level=[1, 2])
    table["source"] = table.index.map(_SOURCES)
    if not method:
        return {"signatures": table, "genes": members}
    return ({"overlaps": _overlaps()} if method == "comparison" else {}) | {"genes": members, "signatures": table}


def _overlaps() -> pd.DataFrame:
    """SMaRT's clusters against the other signatures, in the authors' universe of genes."""
    ours = {f"cluster {number}": set(genes.symbols("human")[own]) for number, own in smart.clusters("human").items()}
    theirs = {" ".join(name): set(own) for name, own in smart.comparison_lists().groupby(["signature", "part"])["gene"]}
    named = set().union(*ours.values(), *theirs.values())
    universe = named.union(map(str, range(_SMART_UNIVERSE - len(named))))
    return over_representation(ours, theirs, universe).drop(columns="genes")


def _about(gene: str, members: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    found = {species: int(genes.by_any_id([gene], species)[0]) for species in genes.SPECIES}
    if max(found.values()) < 0:
        raise InputError(
            f"{gene!r} is no method, and no human or mouse gene. Nearest: "
            f"{listing(nearest(gene, [*_SOURCES, *members['gene']]))}."
        )
    # A name can be one species' symbol and an unrelated gene's alias in the other.
    home = max(
        found,
        key=lambda species: (
            found[species] >= 0,
            genes.symbols(species)[found[species]] == gene,
            genes.symbols(species)[found[species]].upper() == gene.upper(),
        ),
    )
    found[genes.other(home)] = int(genes.best_orthologue(home)[found[home]])
    symbols = {species: genes.symbols(species)[number] for species, number in found.items() if number >= 0}
    rows = members[members["gene"] == members["species"].map(symbols)]
    names = " and ".join(f"{symbol} ({species})" for species, symbol in symbols.items())
    predictions = [
        f"SMaRT cluster {number}: {text}."
        for number, text in _PREDICTIONS.items()
        if (rows["signature"] == f"cluster {number}").any()
    ]
    return rows, " ".join(
        [
            f"{names}: in {len(rows)} signatures.",
            *(predictions or ["It is in no SMaRT cluster, so SMaRT predicts nothing."]),
        ]
    )
