import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np  # noqa: F401 (loads a BLAS to limit)
import pytest
from threadpoolctl import threadpool_info

from macstate.core.running import command
from macstate.core.workers import started


def settings():
    return gc.get_threshold(), {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_command_has_one_blas_thread_and_gives_the_settings_back_even_if_it_fails():
    before = settings()
    assert command(settings)()[1] <= {1}
    with pytest.raises(ZeroDivisionError):
        command(lambda: 1 / 0)()
    assert settings() == before


def test_work_on_the_caller_s_executor_has_one_blas_thread_too():
    with ThreadPoolExecutor(1) as own, started(scheduler=own) as executor:
        pools = executor.submit(threadpool_info).result()
    assert {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"} <= {1}


def test_commands_that_overlap_in_threads_give_the_settings_back():
    before, begun, released = settings(), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(command(lambda: (begun.set(), released.wait())))
        begun.wait()
        assert settings() != before
        command(lambda: (released.set(), first.result()))()
        assert settings() == before
