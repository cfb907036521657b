"""One Dask worker against two, and the costs behind the estimate for 50 million cells.

python benchmarks/speed_workers.py SCRATCH_FOLDER [--long]

`--long` profiles a million cells, and not 100,000.
"""

import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster
from speed import prepared

import macstate
from macstate.movie.rendering import render_movie


def jobs(folder, long):
    cells = prepared(folder, "million.h5ad" if long else "cells.h5ad")
    traces = macstate.nfkb.simulate(cells=2400, seed=5)
    wells = [folder / f"well{at}.ome.tif" for at in range(8)]
    pulse = np.sin(np.linspace(0, np.pi, 100)) ** 2 * np.ones((150, 1))
    for seed, well in enumerate(wells):
        if not well.exists():
            render_movie(pulse, noise=0.5, seed=seed).write(well)
    reporter = {"nuclear": 0, "reporter": 1, "stimulus_frame": 2}
    return {
        f"`profile`, {'1,000,000' if long else '100,000'} cells": lambda on: macstate.profile(cells, scheduler=on),
        "`nfkb fit`, 2,400 cells": lambda on: macstate.nfkb.fit(traces, scheduler=on),
        "`movie track`, 8 wells of 100 frames": lambda on: macstate.movie.track(wells, scheduler=on, **reporter),
    }


def workers(folder, long):
    work, times = jobs(folder, long), {}
    for count in (1, 2):
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "memory_limit": None}
        with LocalCluster(n_workers=count, **settings) as cluster, Client(cluster, set_as_default=False) as client:
            for title, job in work.items():
                for _ in range(2):  # The first run imports and loads the kernels on each worker.
                    wall, cpu = time.perf_counter(), time.process_time()
                    result = job(client)
                    times[title, count] = time.perf_counter() - wall, time.process_time() - cpu
                times[title, "MB"] = len(pickle.dumps(result.tables)) / 1e6
    print("| job | one worker, s | two, s | times faster | client and scheduler, CPU s | result, MB |")
    print("|---|---|---|---|---|---|")
    for title in work:
        (one, _), (two, cpu) = times[title, 1], times[title, 2]
        print(f"| {title} | {one:.1f} | {two:.1f} | {one / two:.2f} | {cpu:.1f} | {times[title, 'MB']:.0f} |")


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    workers(Path(sys.argv[1]).resolve(), "--long" in sys.argv)
