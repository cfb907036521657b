"""Wall time and peak memory of reading images, `movie segment` and `movie finetune`, beside their peers.

python benchmarks/speed_segment.py SCRATCH_FOLDER [--long] [--frames N]

The peer for outlines is scikit-image's trainable segmentation (a random forest on multiscale features) followed by a
watershed, with its fitting left out. Cellpose and StarDist need weights from the network, and are not measured.
--long adds `movie finetune`, whose only peers are those two.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from speed import ENVIRONMENT, measure
from speed_track import apart, row

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

COMMAND = [sys.executable, "-m", "macstate", "movie"]
# Each prints the seconds that `job(path)` takes, once a first call has loaded what it needs.
TIMED = """
import sys, time, tifffile
{}
job(sys.argv[1]); start = time.perf_counter(); job(sys.argv[2]); print(time.perf_counter() - start)
"""
SEGMENT = "import macstate; job = lambda path: macstate.movie.segment(path, diameter={})"
READ = """
from macstate.movie.images import open_movies
job = lambda path: [frame.max() for frame in open_movies(path)[0].frames([0])]
"""
READ_PEER = "job = lambda path: [frame.max() for frame in tifffile.imread(path)]"
FOREST = """
import joblib, numpy as np, pandas as pd
from pathlib import Path
from scipy import ndimage
from skimage import feature, measure, segmentation
forest = joblib.load(Path(sys.argv[1]).with_name("forest.joblib"))
def job(path):
    stack, tables = [], []
    for frame in tifffile.imread(path).reshape(-1, 1000, 1000):
        features = feature.multiscale_basic_features(frame, sigma_min=1, sigma_max=16).reshape(frame.size, -1)
        p = forest.predict_proba(features).T.reshape(3, *frame.shape)
        labels = segmentation.watershed(p[2], ndimage.label(p[1] > 0.7)[0], mask=p[0] < 0.5)
        stack.append(labels * (np.bincount(labels.ravel()) >= 0.15 * 24**2)[labels])
        names = ["label", "centroid", "area", "eccentricity", "solidity", "perimeter_crofton"]
        tables.append(pd.DataFrame(measure.regionprops_table(stack[-1], properties=names)))
    return stack, pd.concat(tables)
"""
FOREST_SCRIPT = f"""
import sys, tifffile
{FOREST}
stack, cells = job(sys.argv[1])
tifffile.imwrite(sys.argv[2] + ".tif", stack, compression="zlib")
cells.to_csv(sys.argv[2] + ".csv")
"""


def make(folder, frames):
    """Megapixel fields of rendered cells, 24 pixels across, and the peer's forest."""
    import joblib
    import numpy as np
    import tifffile
    from rendered_cells import field
    from rendered_optics import photograph
    from skimage import feature, segmentation
    from sklearn.ensemble import RandomForestClassifier

    rng = np.random.default_rng(1234)
    pieces = [field(rng, 250, 24) for _ in range(16)]
    labels = np.block(
        [[(own := pieces[4 * i + j][0]) + (own > 0) * 500 * (4 * i + j) for j in range(4)] for i in range(4)]
    )
    image = photograph(rng, np.block([[pieces[4 * i + j][1] for j in range(4)] for i in range(4)]), 24)
    image = (image / image.max() * 4000).astype(np.uint16)
    tifffile.imwrite(folder / "small.tif", image)
    tifffile.imwrite(folder / "small_labels.tif", labels)
    for name, count in (("large", frames), ("long", 20 * frames)):
        stack = (np.roll(image, 7 * at, 1) for at in range(count))
        tifffile.imwrite(folder / f"{name}.tif", stack, shape=(count, 1000, 1000), dtype="u2", metadata={"axes": "TYX"})
    features = feature.multiscale_basic_features(image, sigma_min=1, sigma_max=16).reshape(image.size, -1)
    classes = np.where(segmentation.find_boundaries(labels), 2, labels > 0).ravel()
    forest = RandomForestClassifier(30, max_depth=16, n_jobs=-1).fit(features[::30], classes[::30])
    joblib.dump(forest, folder / "forest.joblib")


def inside(setup, warm, path):
    command = [sys.executable, "-c", TIMED.format(setup), warm, path]
    return float(subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True, text=True).stdout), None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--long", action="store_true")
    parser.add_argument("--frames", type=int, default=10)
    arguments = parser.parse_args()
    folder, frames = arguments.folder, arguments.frames
    folder.mkdir(parents=True, exist_ok=True)
    apart(make, folder, frames)
    small, large, long = (str(folder / f"{name}.tif") for name in ("small", "large", "long"))

    print("| job | seconds | MB | peer, seconds | peer, MB | times faster |\n|---|---|---|---|---|---|")
    for name, path in (("1 megapixel", small), (f"{frames} frames of 1 megapixel", large)):
        peer, repeats = inside(FOREST, small, path), 2 if path == small else 1
        row(f"`segment`, {name}, after imports, diameter given", inside(SEGMENT.format(24), small, path), peer)
        row("the same, with the diameter estimated", inside(SEGMENT.format(None), small, path), peer)
        ours = measure([*COMMAND, "segment", path, "-o", folder / "out"], repeats)
        peer = measure([sys.executable, "-c", FOREST_SCRIPT, path, folder / "peer"], repeats)
        row("the same as a command, with its report", ours, peer)
    ours, peer = (inside(job, large, long) for job in (READ, READ_PEER))
    row(f"reading {20 * frames} frames, after imports (peer: tifffile)", ours, peer)
    if arguments.long:
        options = ["--labels", folder / "small_labels.tif", "-o", folder / "tuned"]
        row("`movie finetune`, 1 megapixel, 400 steps", measure([*COMMAND, "finetune", small, *options], 1))


if __name__ == "__main__":
    main()
