"""Damage small valid files at random, and read them. Anything but a result or an InputError is a fault.

    python tools/fuzz.py SCRATCH_FOLDER [--rounds 200] [--seed 0] [--only traces]

A round damages each sample once. The first file to show each fault is kept in the scratch folder.
"""

import argparse
import gzip
import io
import lzma
import random
import re
import shutil
import sys
import traceback
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from macstate import InputError, simulate
from macstate.core.design import Design
from macstate.core.modelfile import ModelFile
from macstate.discover.network.inputs import open_levels
from macstate.expression.dataset import open_dataset
from macstate.expression.methods.gene_sets import resolve_sets
from macstate.movie.tracks.load import read_tracks
from macstate.nfkb.induction.responses import read_genes, responses
from macstate.nfkb.traces import read_traces

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
WORDS = [
    *(b"", b" ", b"NA", b"nan", b"inf", b"-inf", b"0", b"-1", b"1e308", b"1e-320", b"9" * 30, b"1,5", b"1.2.3", b"x"),
    *(b'"', b"'", b"#", b"!", b",", b";", b"\t", b"\n", b"\r", b"\0", b"\xff", "µ²".encode(), b"1:05:00", b"3-Mar"),
    *(b"time", b"cell", b"frame", b"Total", b"mean", b"file", b"null", b"[]", b"{}"),
]
SESSION = """<TrackMate><Model spatialunits="micron" timeunits="min"><AllSpots>{}</AllSpots>
<AllTracks><Track TRACK_ID="0">
<Edge SPOT_SOURCE_ID="0" SPOT_TARGET_ID="1"/>
<Edge SPOT_SOURCE_ID="1" SPOT_TARGET_ID="2"/>
</Track></AllTracks><FilteredTracks><TrackID TRACK_ID="0"/></FilteredTracks></Model>
<ImageData pixelwidth="0.5"/></TrackMate>"""
SPOT = """<Spot ID="{0}" FRAME="{0}" POSITION_T="{0}" POSITION_X="{0}.5" POSITION_Y="2" ROI_N_POINTS="3">
0 0 1 0 1 1</Spot>\n"""
POINT = '<detection t="{0}" x="{0}.5" y="4" z="0"/>\n'

Damage = Callable[[bytes, random.Random], bytes]


def damage_text(data: bytes, rng: random.Random) -> bytes:
    """Change a field, a column or some lines; near the top more often, where the header is."""
    rows = [re.split(rb'([,;\t "])', line) for line in data.split(b"\n")]
    row = int(len(rows) * rng.random() ** 3)
    field, word = 2 * rng.randrange(len(rows[row]) // 2 + 1), rng.choice(WORDS)
    match rng.randrange(10):
        case 0:
            return data[: int(len(data) * rng.random() ** 2)]
        case 1:
            del rows[row : row + rng.choice([1, 3, len(rows) - 3, len(rows)])]
        case 2:
            rows.insert(row, rng.choice([[word], rng.choice(rows)]))
        case 3:
            end = field + rng.choice([2, 99])
            rows = [own[:field] + own[end:] for own in rows]
        case 4:
            for own in rows[row:]:
                own[field : field + 1] = [word] * (field < len(own))
        case 5:
            rows[row][2::2] = [word] * len(rows[row][2::2])
        case 6:
            rows[row][field] = rng.choice(rows[row][::2])
        case _:
            rows[row][field] = rng.choice([word, rows[row][field] + word])
    return b"\n".join(map(b"".join, rows))


def damage_bytes(data: bytes, rng: random.Random) -> bytes:
    at = rng.randrange(len(data) + 1)
    return data[:at] + rng.choice([b"\0", b"\1", b"\xff", rng.randbytes(1)]) + data[at + 1 :] * (rng.random() > 0.1)


def damage_hdf5(data: bytes, rng: random.Random) -> bytes:
    """Change what the file holds, and leave it valid HDF5: the container's parser is not ours."""
    with h5py.File(buffer := io.BytesIO(data), "r+") as file:
        names: list[str] = []
        file.visit(names.append)
        node = file.require_group(name := "empty") if not names else file[name := rng.choice(names)]
        if node.attrs and rng.random() < 0.4:
            key = rng.choice(list(node.attrs))
            del node.attrs[key]
            node.attrs.update(rng.choice([{}, {key: "x"}, {key: 3}, {key: [0, 0]}]))
        else:
            old = np.atleast_1d(node[()]) if isinstance(node, h5py.Dataset) else np.arange(3)
            new = [old[:0], old[:-1], old[::-1], old[None], 7, -np.ones(old.shape), np.full(old.shape, b"x")]
            del file[name]
            if (choice := rng.randrange(len(new) + 2)) < len(new):
                file[name] = new[choice]
            elif choice == len(new):
                file.create_group(name)
    return buffer.getvalue()


def damage_matlab(data: bytes, rng: random.Random) -> bytes:
    """Change one variable. SciPy's parser is not ours, and crashes on some damaged bytes."""
    variables = {name: own for name, own in scipy.io.loadmat(io.BytesIO(data)).items() if name[0] != "_"}
    old = np.atleast_1d(variables[name := rng.choice(list(variables))])
    others = [np.full(old.shape, np.nan), np.ones(old.shape, complex), np.array(["a", 1, old], object), sparse.eye(3)]
    variables[name] = rng.choice([old[:0], old[..., :-1], old.T, old[None], {"inner": old}, "text", 7, *others])
    return _matlab(variables)


def _matlab(variables: dict[str, object]) -> bytes:
    scipy.io.savemat(saved := io.BytesIO(), variables)
    return saved.getvalue()


def damage_member(data: bytes, rng: random.Random) -> bytes:
    """Change a member of a zip archive, under a checksum that fits."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, damage_text(old.read(name), rng) if name == chosen else old.read(name))
    return buffer.getvalue()


@dataclass
class Sample:
    name: str
    read: Callable[[Path], object]
    files: dict[str, bytes]
    """The first is the one that is given to the reader."""
    damage: Damage = damage_text


def _expression(path: Path) -> None:
    dataset = open_dataset(path)
    dataset.columns()
    for chunk in dataset.chunks():
        list(chunk.blocks())


def _sheet(path: Path) -> None:
    design = Design.build(pd.DataFrame(index=["a", "b", "c"]), path, group="group", control="M0")
    design.covariates(["age"])
    design.cells()


def _network(path: Path) -> None:
    open_levels(path, None, None, platform=None, scale=None, species=None)


def _responses(path: Path) -> None:
    conditions = [("M0", "LPS")]
    responses(read_genes(path, None, "state", "ligand", conditions), conditions)


def _tracks(path: Path) -> None:
    read_tracks(path, pixel_um=1, frame_minutes=1)


def _csv(table: pd.DataFrame, before: str = "", **options: object) -> bytes:
    return (before + table.to_csv(lineterminator="\n", **options)).encode()


def _written(write: Callable[[Path], object], scratch: Path) -> bytes:
    write(path := scratch / "written.h5ad")
    return path.read_bytes()


def _hdf5(arrays: dict[str, np.ndarray]) -> bytes:
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        file.update(arrays)
    return buffer.getvalue()


def expression_samples(scratch: Path) -> Iterator[Sample]:
    counts = simulate.bulk_counts(["M0", "IL4", "IFNg"]).iloc[::400]
    tsv, described = _csv(counts, sep="\t"), counts.assign(Name=counts.index)[["Name", *counts]]
    tables = {
        "plain.csv": _csv(counts),
        "turned.csv": _csv(counts.T / 4, "A title\n", sep=";", decimal=","),
        "units.csv": _csv(counts.add_suffix("_count").join(counts.add_suffix("_tpm") / 3).assign(Total=1, padj=0.5)),
        "long.csv": _csv(counts.stack().to_frame("count")),
        "stacked.csv": _csv(counts, "A\n") + _csv(counts.add_prefix("b"), "\nB\n"),
        "beside.csv": _csv(pd.concat([counts.reset_index(), counts[::-1].reset_index()], axis=1), index=False),
        "table.gct": _csv(described, f"#1.2\n{len(counts)}\t3\n", sep="\t"),
        "series_matrix.txt": b"!Sample_title\ta\tb\tc\n!Sample_data_row_count\t9\t9\t9\n" + tsv,
    }
    yield from (Sample(f"expression {name}", _expression, {name: data}) for name, data in tables.items())
    yield Sample("expression gzip", _expression, {"a.tsv.gz": gzip.compress(tsv, mtime=0)}, damage_bytes)

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as members:
        members.writestr(zipfile.ZipInfo("a.tsv"), tsv)
    yield Sample("expression zip", _expression, {"a.zip": archive.getvalue()}, damage_bytes)

    matrix, genes, names = sparse.csc_matrix(counts), counts.index.to_numpy("S20"), counts.columns.to_numpy("S9")
    scipy.io.mmwrite(market := io.BytesIO(), matrix)
    lists = {"features.tsv": b"".join(b"id\t%s\n" % gene for gene in genes), "barcodes.tsv": b"a\nb\nc\n"}
    yield Sample("expression 10x", _expression, {"matrix.mtx": market.getvalue(), **lists})
    cells = anndata.AnnData(matrix.T, pd.DataFrame({"kind": list("aab")}, counts.columns), counts[[]])
    ranger = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    ranger |= {"barcodes": names, "features/id": genes, "features/name": genes}
    stores = {
        "cells.h5ad": _written(cells.write_h5ad, scratch),
        "cells.h5": _hdf5({f"matrix/{name}": values for name, values in ranger.items()}),
        "cells.loom": _hdf5({"matrix": counts.to_numpy(), "row_attrs/Gene": genes, "col_attrs/CellID": names}),
    }
    yield from (Sample(f"expression {name}", _expression, {name: data}, damage_hdf5) for name, data in stores.items())
    for name, unpack in {"dgelist": gzip, "seurat5_split": gzip, "summarized": gzip, "sparse": lzma}.items():
        data = unpack.decompress((FIXTURES / f"{name}.rds").read_bytes())
        yield Sample(f"expression R {name}", _expression, {"a.rds": data}, damage_bytes)

    beside = {
        "a-ih.txt": b"ArrayID\tArrayHeader\nG1\tM0_1\nG2\tIL4_1\nG3\tIFNg_1\n",
        "a-survival.txt": b"ArrayID\ttime\tc kind\nG1\t1\ta\nG2\t2\ta\nG3\t3\tb\n",
    }
    logs = np.log2(1 + counts).round(2).assign(Name=counts.index)[["Name", *counts]]
    yield Sample("Hegemon values", _network, {"a-expr.txt": _csv(logs, sep="\t"), **beside})
    calls = b"ArrayID\tName\tBitVector\np1\tTNF\t012\np2\tIL6\t2 0\np3\tCD14\t220\n"
    yield Sample("Hegemon calls", _network, {"a-bv.txt": calls, **beside})


def trace_samples() -> Iterator[Sample]:
    minutes = 5 * np.arange(10)
    x = (np.outer([3, 4, 5], np.sin(minutes / 20)) + np.random.default_rng(0).normal(0, 0.1, (3, 10))).round(3)
    wide = pd.DataFrame(x, pd.Index(list("abc"), name="cell"), pd.Index(minutes, name="time"))
    tables = {
        "wide": _csv(wide.add_prefix("x").assign(baseline=1)),
        "timed": _csv(wide, sep=";", decimal=","),
        "long": _csv(wide.stack().to_frame("value").assign(well="A1")),
        "columns": _csv(wide.T, "A title\n,LPS,,TNF\n"),
        "clock": _csv(wide.T.rename(lambda minute: f"0:{minute:02}:00")),
        "bare": _csv(wide, header=False, index=False, sep=" "),
    }
    yield from (Sample(f"traces {name}", read_traces, {"a.csv": data}) for name, data in tables.items())
    saved = _matlab({"nfkb": x, "t": minutes, "ligand": "LPS"})
    yield Sample("traces MATLAB", read_traces, {"a.mat": saved}, damage_matlab)
    yield Sample("traces MATLAB 7.3", read_traces, {"a.mat": _hdf5({"w/nfkb": x.T, "w/t": minutes})}, damage_hdf5)


def track_samples() -> Iterator[Sample]:
    rows = [(cell, frame, cell + frame / 2, frame**2) for cell in (1, 2) for frame in range(1, 5)]
    tables = {
        "plain": ("movie,cell,frame,x,y,area\n", "A,{},{},{},{},30\n"),
        "timed": ("Track;Time (s);X (µm);Y (µm)\n", "{};{};{};{}\n"),
        "TrackMate": ("TRACK_ID,FRAME,POSITION_X,POSITION_Y,POSITION_T\n,,(um),(um),(min)\n", "{0},{1},{2},{3},{1}\n"),
        "CellProfiler": (
            "ObjectNumber,ImageNumber,Location_Center_X,Location_Center_Y,TrackObjects_Label,"
            "TrackObjects_ParentImageNumber,TrackObjects_ParentObjectNumber\n",
            "{0},{1},{2},{3},{0},1,{0}\n",
        ),
    }
    for name, (header, line) in tables.items():
        text = header + "".join(line.format(*row) for row in rows)
        yield Sample(f"tracks {name}", _tracks, {"a.csv": text.encode()})
    spots, points = ("".join(map(element.format, range(3))) for element in (SPOT, POINT))
    yield Sample("tracks session", _tracks, {"a.xml": SESSION.format(spots).encode()})
    particles = f'<Tracks spaceUnits="um" frameInterval="5" timeUnits="min"><particle>\n{points}</particle></Tracks>'
    yield Sample("tracks particles", _tracks, {"a.xml": particles.encode()})
    yield Sample("tracks Baxter", _tracks, {f"a_CellC{axis}.txt": b"1.5,2,4\n3,NaN,5\n7,8,6\n" for axis in "xy"})


def other_samples(scratch: Path) -> Iterator[Sample]:
    yield Sample("sheet", _sheet, {"a.csv": b"sample,group,age\na,M0,3.5\nb,M0,4\nc,IL4,\n"})
    sets = b"one\tabout\tTNF\tIL6\tCD14\ntwo\t\tMRC1\tTGM2\n"
    yield Sample("gene sets", lambda path: resolve_sets(path, "human"), {"a.gmt": sets})
    yield Sample("responses", _responses, {"a.csv": b"gene,M0_0h,M0_LPS_1h,M0_LPS_3h\nTnf,1,9,4\nIl6,0,3,8.5\n"})
    long = b"gene,state,ligand,time,cpm\nTnf,M0,LPS,0,1\nTnf,M0,LPS,1,9\nIl6,M0,LPS,0,0\nIl6,M0,LPS,1,3.5\n"
    yield Sample("responses long", _responses, {"a.csv": long})
    model = _written(ModelFile("state", {"genes": ["TNF"]}, {"weights": np.eye(2)}, {"by": "fuzz"}).save, scratch)
    yield Sample("model archive", ModelFile.load, {"model": model}, damage_bytes)
    yield Sample("model members", ModelFile.load, {"model": model}, damage_member)


def samples(scratch: Path) -> list[Sample]:
    return [*expression_samples(scratch), *trace_samples(), *track_samples(), *other_samples(scratch)]


def read(sample: Sample, files: dict[str, bytes], folder: Path) -> None:
    """A warning of NumPy's counts as a fault too: users would see it."""
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        sample.read(folder / next(iter(files)))


def faults(sample: Sample, scratch: Path, rounds: int, seed: int = 0) -> dict[str, str]:
    """What went wrong, by the last line of ours that it passed."""
    found: dict[str, str] = {}
    for number in range(rounds):
        rng, files = random.Random(f"{sample.name} {seed} {number}"), dict(sample.files)
        for _ in range(rng.choice([1, 1, 2, 3])):
            name = rng.choice(list(files))
            files[name] = sample.damage(files[name], rng)
        try:
            read(sample, files, folder := scratch / sample.name)
        except InputError:
            pass
        except Exception as error:
            ours = [step for step in traceback.extract_tb(error.__traceback__) if "macstate" in step.filename][-1]
            if (place := f"{Path(ours.filename).name}:{ours.lineno} {type(error).__name__}") not in found:
                kept = shutil.copytree(folder, f"{folder} {seed}-{number}", dirs_exist_ok=True)
                found[place] = f"{str(error)[:100]} ({kept})"
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="A pattern for the samples' names.")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    chosen = [sample for sample in samples(options.scratch) if re.search(options.only, sample.name)]
    total = 0
    for sample in chosen:
        for place, message in faults(sample, options.scratch, options.rounds, options.seed).items():
            print(f"{sample.name}: {place}: {message}", flush=True)
            total += 1
    print(f"{total} faults in {options.rounds * len(chosen):,} files.")
    sys.exit(bool(total))
