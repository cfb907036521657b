import numpy as np
import pytest

from macstate import InputError
from macstate.discover import matrix
from macstate.discover.matrix import log2_matrix
from macstate.expression.dataset import open_dataset


@pytest.mark.parametrize("shift", [0, -3])
def test_logs_keep_their_values(counts, shift):
    logs = np.log2(counts + 1.5) + shift
    found = log2_matrix(open_dataset(logs, scale="log2"))
    np.testing.assert_allclose(found.loc[logs.index], logs, atol=1e-5)


def test_the_log_of_zero_is_not_above_the_lowest_value(counts):
    logs = np.log2(counts.where(counts > 0) / 50).fillna(-np.inf)
    found = log2_matrix(open_dataset(logs, scale="log2")).loc[logs.index]
    np.testing.assert_allclose(found, logs.clip(lower=np.log2(1 / 50)), atol=1e-5)


def test_counts_become_tpm_whatever_the_depth(counts):
    found = log2_matrix(open_dataset(counts.assign(deeper=3 * counts["M0_1"])))
    np.testing.assert_allclose((2**found - 1).sum(), 1e6, rtol=1e-3)
    np.testing.assert_allclose(found["deeper"], found["M0_1"], atol=1e-5)


def test_a_gene_that_one_input_lacks_is_missing_there(counts):
    dataset = open_dataset([counts.iloc[:, :4], counts.iloc[100:, 4:]])
    found = log2_matrix(dataset, np.arange(8) > 0)
    assert list(found) == list(counts)[1:]
    assert found.isna().sum().tolist() == [0] * 3 + [100] * 4
    assert found.loc[counts.index[:100]].iloc[:, 3:].isna().all(axis=None)


def test_too_much_is_refused_with_its_memory(counts, monkeypatch):
    monkeypatch.setattr(matrix, "MOST_VALUES", 1000)
    with pytest.raises(InputError, match=r"8 samples would take .* GB"):
        log2_matrix(open_dataset(counts))
