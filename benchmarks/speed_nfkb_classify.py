"""Wall time and peak memory of `nfkb train`, `predict` and `map`, beside peer_nfkb.py.

python benchmarks/speed_nfkb_classify.py SCRATCH_FOLDER [--long] [--cells N]

The inputs are the 5,393 complete Pam3CSK cells, drawn again with fresh gain and noise for other sizes.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from speed import measure

MAKE = """
import sys, numpy as np, pandas as pd
from accuracy_nfkb_classify import complete_states
traces, rng = complete_states(), np.random.default_rng(0)
for size in map(int, sys.argv[2:]):
    rows, fresh = (np.arange(size), 0) if size == len(traces) else (rng.integers(len(traces), size=size), 1)
    x = traces.x[rows] * rng.lognormal(0, 0.1 * fresh, (size, 1)) + rng.normal(0, 0.1 * fresh, (size, 98))
    labels = {name: traces.columns[name].to_numpy()[rows] for name in ("state", "replicate")}
    pd.DataFrame(x.round(5)).add_prefix("x").assign(**labels).to_csv(f"{sys.argv[1]}/pam_{size}.csv", index=False)
"""
REAL = 5393
PEER = Path(__file__).with_name("peer_nfkb.py")
LABEL, LIGAND = {"label": "state"}, {"ligand": "Pam3CSK"}
# Each job's command and options, and its name in the peer. The peer calls and places with the model that it built.
TRAIN, BUILD = ("train", LABEL, "train"), ("map", LABEL, "build")
PREDICT, PLACE = ("predict", LIGAND, "predict"), ("map", LIGAND, "place")


def jobs(real, long):
    """Cells, the job, and whether from Python."""
    for job in (TRAIN, BUILD):
        yield from ((real // 10, job, False), (real // 10, job, True), (real, job, False))
    yield from ((real, PREDICT, False), (real, PREDICT, True), (10 * real, PREDICT, False), (real, PLACE, False))
    if long:
        yield from ((real, TRAIN, True), (real, BUILD, True), (10 * real, PREDICT, True), (10 * real, PLACE, False))
        yield real, ("train", LABEL | {"method": "xgboost", "eliminate": True}, None), False  # The target is 120 s.
        yield 10 * real, TRAIN, False


def scores(out, peer_out):
    """The macro-F1 on held-out replicates, ours and the peer's."""
    ours = json.loads((out / "summary.json").read_text("utf-8"))["macro_f1_grouped"]
    return f"{ours:.2f} against {json.loads((peer_out / 'scores.json').read_text('utf-8'))['grouped']:.2f}"


def main(folder, real, long):
    folder.mkdir(parents=True, exist_ok=True)
    sizes = map(str, (real // 10, real, 10 * real))
    subprocess.run([sys.executable, "-c", MAKE, folder.resolve(), *sizes], cwd=Path(__file__).parent, check=True)
    print("| job | cells | seconds | MB | catch22 and XGBoost, seconds | times faster | macro-F1 on other replicates |")
    print("|---|---|---|---|---|---|---|")
    peers, peer_out = {}, folder / "nfkb-peer"
    for size, (command, options, peer), python in jobs(real, long):
        path, out = str(folder / f"pam_{size}.csv"), folder / f"nfkb-{command}"
        flags = [f"--{name}" + f"={value}" * (value is not True) for name, value in options.items()]
        shell = ["-m", "macstate", "nfkb", command, path, *flags, "-o", str(out)]
        call = ["-c", f"import macstate; macstate.nfkb.{command}({path!r}, **{options})"]
        repeats = 1 if size > real or (size == real and "label" in options) else 2
        seconds, memory = measure([sys.executable, *(call if python else shell)], repeats)
        if peer and (peer, size) not in peers:
            peers[peer, size] = measure([sys.executable, PEER, peer, path, peer_out], repeats)[0]
        theirs = f"{peers[peer, size]:.1f} | {peers[peer, size] / seconds:.1f}" if peer else " | "
        # Cells drawn again are near copies of each other, which flatters any score.
        f1 = scores(out, peer_out) if peer and size == real and "label" in options and not python else ""
        title = f"`nfkb {command} {' '.join(flags)}`{', from Python' * python}"
        print(f"| {title} | {size:,} | {seconds:.1f} | {memory:,.0f} | {theirs} | {f1} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=int, default=REAL)
    parser.add_argument("--long", action="store_true")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.cells, arguments.long)
