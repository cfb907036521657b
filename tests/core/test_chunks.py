from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from macstate.core.chunks import map_chunks


def test_results_come_in_order_from_any_executor():
    seen = []
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert list(map_chunks(abs, range(-9, 0), executor=pool)) == list(range(9, 0, -1))
    assert list(map_chunks(abs, [-1, -2], progress=lambda *step: seen.append(step))) == [1, 2]
    assert seen == [(1, 2), (2, 2)]


def test_work_does_not_run_ahead_of_its_reader():
    started = []
    for done in map_chunks(lambda task: started.append(task) or task, range(50), in_flight=3):
        assert len(started) <= done + 3


def test_a_stopped_run_resumes(tmp_path):
    ran, broken = [], {3}

    def work(task):
        if task in broken:
            raise RuntimeError
        ran.append(task)
        return {"square": np.array(task**2)}

    with pytest.raises(RuntimeError):
        list(map_chunks(work, range(6), checkpoints=tmp_path))
    broken.clear()
    assert [part["square"] for part in map_chunks(work, range(6), checkpoints=tmp_path)] == [
        0,
        1,
        4,
        9,
        16,
        25,
    ]
    assert sorted(ran) == list(range(6))
