"""Wall time and peak memory of `movie track`, beside scikit-image and laptrack in the same run.

python benchmarks/speed_track.py SCRATCH_FOLDER [--frames 50]

The rendered movies take 1 GB, and are kept for the next run.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from speed import measure

PYTHON = "import macstate, sys; macstate.movie.track(sys.argv[1], nuclear=0, reporter=1, stimulus_frame=2)"
OPTIONS = ["--nuclear", "0", "--reporter", "1", "--stimulus-frame", "2"]
# The usual recipe. It corrects neither light nor bleaching, and writes no report.
PEER = """
import sys, numpy as np, pandas as pd, tifffile
from laptrack import LapTrack
from scipy import ndimage
from skimage import feature, filters, measure, segmentation
rows = []
for frame, (marker, reporter) in enumerate(tifffile.imread(sys.argv[1])):
    smooth = filters.gaussian(marker, 3)
    mask = smooth > filters.threshold_otsu(smooth)
    depth = ndimage.distance_transform_edt(mask)
    seeds = np.zeros(mask.shape, int)
    peaks = feature.peak_local_max(depth, min_distance=12)
    seeds[tuple(peaks.T)] = np.arange(len(peaks)) + 1
    labels = segmentation.watershed(-depth, seeds, mask=mask)
    names = ["centroid", "area", "eccentricity", "solidity", "perimeter_crofton", "intensity_mean"]
    rows.append(pd.DataFrame(measure.regionprops_table(labels, reporter, names)).assign(frame=frame))
tracker = LapTrack(cutoff=24**2, gap_closing_cutoff=24**2, splitting_cutoff=24**2)
tracker.predict_dataframe(pd.concat(rows, ignore_index=True), ["centroid-0", "centroid-1"])[0].to_csv(sys.argv[2])
"""


def render(path, frames):
    import numpy as np
    from accuracy_track import real_traces

    from macstate.movie.rendering import render_movie

    if not path.exists():
        traces = real_traces("IL13_rep2", 201, cells=50)
        render_movie(traces[:, np.arange(frames) % traces.shape[1]], seed=201).write(path)


def linking(movies):
    """Seconds for ours, the first call included, and for laptrack's frame-to-frame links."""
    import pandas as pd
    from accuracy_track import DATA
    from laptrack import LapTrack

    from macstate.movie.linking.linker import link

    tracks, sizes = pd.read_csv(DATA / "motility/tracks.csv"), pd.read_csv(DATA / "motility/movies.csv", index_col=0)
    tracks[["x", "y", "area"]] *= tracks["movie"].map(sizes["um_per_px"]).to_numpy()[:, None] ** [1, 1, 2]
    parts = [own for _, own in tracks.groupby("movie")][:movies]
    start = time.perf_counter()
    for own in parts:
        link(own["frame"], own[["x", "y"]], own["area"])
    middle = time.perf_counter()
    for own in parts:
        LapTrack(cutoff=50**2, gap_closing_cutoff=False).predict_dataframe(own, ["x", "y"])
    return middle - start, time.perf_counter() - middle


def apart(work, *arguments):
    """In another process, since a child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def row(title, ours, peer=(None, None)):
    """Each is seconds and megabytes, or None for what was not measured."""
    values = zip((*ours, *peer, peer[0] and peer[0] / ours[0]), (2, 0, 2, 0, 1), strict=True)
    print(f"| {title} |", *(f"{value:.{digits}f} |" if value else "|" for value, digits in values), flush=True)


def timed(*command, repeats=1):
    return measure([sys.executable, *map(str, command)], repeats)


def main(folder, frames, movies):
    folder.mkdir(parents=True, exist_ok=True)
    print("| job | seconds | MB | peer, seconds | peer, MB | times faster |\n|---|---|---|---|---|---|")
    for count in (frames, 10 * frames):
        apart(render, path := folder / f"reporter_{count}.ome.tif", count)
        peer = timed("-c", PEER, path, folder / "peer.csv")
        repeats = 2 if count == frames else 1  # The first run may compile.
        command = ["-m", "macstate", "movie", "track", path, *OPTIONS, "-o", folder / "out"]
        row(
            f"`movie track --reporter`, 50 cells, {count} frames of 0.4 megapixels",
            timed(*command, repeats=repeats),
            peer,
        )
        row("the same from Python, nothing written", timed("-c", PYTHON, path), peer)
    ours, theirs = apart(linking, movies)
    row(f"linking the centroids of {movies} movies, after imports (target: 2 s)", (ours, None), (theirs, None))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=50)
    parser.add_argument("--movies", type=int, default=15)
    main(**vars(parser.parse_args()))
