"""Over-representation of gene lists in gene sets."""

from collections.abc import Collection, Mapping

import pandas as pd

from macstate.stats.basic import adjust, overlap_test


def over_representation(
    lists: Mapping[str, Collection[str]], sets: Mapping[str, Collection[str]], background: set[str]
) -> pd.DataFrame:
    """The right-tailed hypergeometric test of each pair, smallest p first. Only background genes count."""
    members = {name: background.intersection(own) for name, own in sets.items()}
    rows = []
    for list_name, listed in ((name, background.intersection(own)) for name, own in lists.items()):
        for set_name, own in members.items():
            if listed and own:
                shared, expected = listed & own, len(listed) * len(own) / len(background)
                p = overlap_test(len(shared), len(listed), len(own), len(background)) if shared else 1.0
                rows.append(
                    (list_name, set_name, len(listed), len(own), len(shared), expected, p, " ".join(sorted(shared)))
                )
    table = pd.DataFrame(rows, columns=["list", "set", "list_size", "set_size", "overlap", "expected", "p", "genes"])
    table.insert(7, "p_adjusted", adjust(table["p"].to_numpy()))
    return table.sort_values("p", kind="stable").set_index("list")
