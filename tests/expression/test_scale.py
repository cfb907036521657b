import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_scores, dense, state

from macstate import InputError
from macstate.expression.dataset import open_dataset

TRANSFORMS = {
    "counts": lambda counts: counts,
    "linear": lambda counts: 1e6 * counts / counts.sum(),
    "log2(x + 1)": lambda counts: np.log2(1 + 1e6 * counts / counts.sum()),
    "ln(x + 1)": lambda counts: np.log1p(1e4 * counts / counts.sum()),
    "log10(x + 1)": lambda counts: np.log10(1 + counts),
    "log2": lambda counts: np.log2(0.001 + 1e6 * counts / counts.sum()),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_scale_is_named_and_gives_the_same_state(counts, cells, name):
    for table in counts, cells[:40].to_df().T.astype(float):
        changed = TRANSFORMS[name](table)
        assert str(open_dataset(changed).parts[0].scale) == name
        assert_same_scores(state(changed), state(table))


def test_natural_logs_of_fpkm(counts):
    assert open_dataset(np.log1p((counts // 30) / np.linspace(1, 3, len(counts))[:, None])).parts[0].scale.name == "ln"


def test_samples_on_two_scales_are_pointed_out(counts):
    mixed = counts.assign(IL4_2=np.log2(1 + counts["IL4_2"]))
    assert [check.name for check in open_dataset(mixed).parts[0].checks() if check.status == "warn"] == ["Scale"]


def test_silent_transcripts_do_not_make_bulk_look_like_cells(counts):
    assert open_dataset(pd.concat([counts, 0 * counts, 0 * counts])).unit == "sample"


def test_minus_infinity_is_zero(counts):
    with np.errstate(divide="ignore"):
        assert_same_scores(state(np.log2(counts / 8)), state(counts))


def z_scores(table):
    logs = np.log1p(table)
    return logs.sub(logs.mean(axis=1), axis=0).div(logs.std(axis=1) + 1e-9, axis=0)


def test_values_that_cannot_be_undone_are_refused(counts, cells):
    single = np.log1p(dense(cells))
    noise = np.random.default_rng(0).permuted(counts, axis=0) + 0 * counts
    ratios = np.log2(1 + counts).pipe(lambda logs: logs.sub(logs.iloc[:, 0], axis=0)).iloc[:, 2:]
    for table, cause in (
        (z_scores(counts), "z-scores"),
        (z_scores(dense(cells)), "z-scores"),
        (ratios, "fold changes"),
        (single.div(single.std(axis=1) + 1e-9, axis=0), "scaled by gene"),
        (noise, "not expression"),
    ):
        with pytest.raises(InputError, match=cause):
            state(table)


@pytest.mark.parametrize("place", ["raw", "counts", "lognorm"])
def test_scaled_values_give_way(cells, place):
    expected = state(cells)
    if place == "raw":
        cells.raw = cells
        cells = cells[:, :2000].copy()
    else:
        cells.layers[place] = cells.X
    cells.X = z_scores(dense(cells)).T.to_numpy()
    assert open_dataset(cells).parts[0].matrix == place
    assert_same_scores(state(cells), expected)
    with pytest.raises(InputError, match="z-scores"):
        state(cells, layer="X")
