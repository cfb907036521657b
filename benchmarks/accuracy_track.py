"""How well cells are linked, and how well a reporter is read from rendered movies.

python benchmarks/accuracy_track.py [links | divisions | reporter]...

It prints the tables of docs/movies-track.md.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from macstate import movie
from macstate.movie.linking.linker import link
from macstate.movie.rendering import render_movie
from macstate.nfkb.traces import read_traces

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))
from studies import DATA

LEAST_FRAMES, BEFORE, CELLS = 11, 2, 60
# The reporter's method was developed on replicate 1 of M0, with seeds below 100.
MOVIES = {"IFNb_rep2": 101, "IFNg_rep2": 102, "IL10_rep2": 103, "IL4_rep2": 104}
SETTINGS = {
    "nuclei 24 px wide": {},
    "32 px wide": {"radius": 16},
    "16 px wide": {"radius": 8},
    "16 px wide, half the noise": {"radius": 8, "noise": 0.5},
}


def successors(cell, frame):
    order = np.lexsort((frame, cell))
    same = np.diff(cell[order]) == 0
    following = np.full(len(cell), -1)
    following[order[:-1][same]] = order[1:][same]
    return following


def link_counts(tracks, found):
    """Links that are right, found and true; then tracks that are whole, and all that are long enough."""
    frame, cell = tracks["frame"].to_numpy(), tracks["cell"].to_numpy()
    ours, true = successors(found, frame), successors(cell, frame)
    each = pd.DataFrame({"right": ours == true, "ours": np.bincount(found)[found]}).groupby(cell)
    whole = (each["right"].all() & (each["ours"].first() == each.size()))[each.size() >= LEAST_FRAMES]
    return np.array(
        [((ours == true) & (true >= 0)).sum(), (ours >= 0).sum(), (true >= 0).sum(), whole.sum(), len(whole)]
    )


def links():
    tracks = pd.read_csv(DATA / "motility/tracks.csv")
    names = pd.read_csv(DATA / "motility/movies.csv")["movie"]
    counts = {
        name: link_counts(own, link(own["frame"], own[["x", "y"]], own["area"]).cell)
        for name, own in tracks.groupby("movie")
    }
    print("| Movies | Links | Link F1 | Whole tracks |\n|---|---|---|---|")
    for label, part in {"all 15": names, "8 that chose the cost": names[::2], "the other 7": names[1::2]}.items():
        right, found, true, whole, long = sum(counts[name] for name in part)
        print(f"| {label} | {true:,} | {2 * right / (found + true):.3f} | {whole / long:.1%} of {long:,} |")


def divisions():
    """Against another tracker's lineages of HeLa nuclei, from the same outlines."""
    folder = DATA / "imaging/exports/ctc_01_RES"
    theirs, ours = (movie.track(folder, keep_ids=keep)["tracks"] for keep in (True, False))
    both = theirs.merge(ours, on=["frame", "x", "y"], suffixes=("", "_ours")).sort_values("frame")
    daughters = pd.read_csv(folder / "res_track.txt", sep=" ", header=None)[3].value_counts().drop(0)
    true = set(daughters.index[daughters == 2])
    found = both.groupby("cell_ours")["cell"].last()[ours["parent"].dropna().unique().astype(int)]
    right, linked, links = link_counts(both, both["cell_ours"].to_numpy())[:3]
    print(
        f"Link F1 {2 * right / (linked + links):.3f}. Divisions: {len(found)} of ours, {len(true)} of theirs, ", end=""
    )
    print(f"{len(true & set(found))} shared.")


def real_traces(name, seed, cells=CELLS):
    """Cells with no gaps, after BEFORE frames at rest."""
    values = pd.read_csv(DATA / f"nfkb/pam3csk/{name}.csv.gz").dropna().to_numpy()
    return np.pad(np.random.default_rng(seed).permutation(values)[:cells], ((0, 0), (BEFORE, 0)))


def responding(traces):
    """Above 3 SD of the frame-to-frame noise for 5 frames in a row."""
    noise = 1.4826 / np.sqrt(6) * np.median(np.abs(np.diff(traces, 2)), axis=1, keepdims=True)
    return np.lib.stride_tricks.sliding_window_view(traces > 3 * noise, 5, axis=1).all(axis=2).any(axis=1)


def agreement(rendered, result):
    """Each true cell's r and slope, in camera counts. A cell with no trace has neither."""
    start = result["tracks"].query("frame <= @BEFORE").groupby("cell")[["frame", "x", "y"]].last()
    start = start.loc[result["traces"]["cell"]]
    true = [KDTree(rendered.xy[int(frame)]).query([x, y])[1] for frame, x, y in start.to_numpy()]
    found = read_traces(result).x * result["movies"]["background_sd"].item()
    scores = np.full((len(rendered.traces), 2), np.nan)
    for cell, ours in zip(true, found, strict=True):
        pair = np.array([rendered.traces[cell, BEFORE:], ours])[:, np.isfinite(ours)]
        scores[cell] = np.corrcoef(pair)[0, 1], np.polyfit(*pair, 1)[0]
    return scores


def ceiling(rendered):
    """The r that pixel noise allows with true outlines, light and bleaching, and no other error."""
    light = rendered.light[tuple(rendered.xy.round().astype(int).T[::-1])] * rendered.fading
    noise = rendered.noise**2 * (light**-2.0).mean(axis=1) / (np.pi * rendered.radii.prod(axis=1))
    return (1 + noise / rendered.traces[:, BEFORE:].var(axis=1)) ** -0.5


def scored(name, seed, **settings):
    traces = real_traces(name, seed)
    rendered = render_movie(traces, seed=seed, **settings)
    result = movie.track(
        np.array(list(rendered.frames())),
        axes="TCYX",
        nuclear=0,
        reporter=1,
        frame_minutes=5,
        stimulus_frame=BEFORE,
    )
    return np.column_stack([agreement(rendered, result), ceiling(rendered)])[responding(traces)], result


def row(label, scores):
    r, slope, best = scores.T
    close, level = r >= 0.95, np.abs(slope - 1) <= 0.1
    shares = (f"{part.mean():.1%}" for part in (np.isfinite(r), close, level, close & level, best >= 0.95))
    return f"| {label} | {len(r)} | {' | '.join(shares)} | {np.nanmedian(r):.3f} | {np.nanmedian(slope):.3f} |"


def reporter():
    print(
        "| Movie | Responders | With a trace | r ≥ 0.95 | Slope 0.9 to 1.1 | Both | Ceiling | Median r | Median slope |"
    )
    print("|---" * 9 + "|")
    for label, settings in SETTINGS.items():
        print(row(label, np.concatenate([scored(name, seed, **settings)[0] for name, seed in MOVIES.items()])))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["links", "divisions", "reporter"]:
        {"links": links, "divisions": divisions, "reporter": reporter}[part]()
        print()
