"""Datasets of several files, written as the OME-TIFF and Micro-Manager specifications lay them out."""

import json
import struct

import numpy as np
import pytest
import tifffile

from macstate.movie.images import open_movies
from macstate.movie.tracking.plate import open_all

PLATE = np.random.default_rng(0).integers(1, 4000, (2, 6, 2, 24, 32), np.uint16)
WELLS, CHANNELS = ["A1", "B2"], ["DIC", "H2B"]


def pixels(movie):
    return np.array(list(movie.frames(range(len(movie.channels)))))


def warnings(movie):
    return [check.message for check in movie.checks if check.status == "warn"]


def write_micromanager(path, planes, planned, um):
    """A header with the summary; each page's directory, pixels and notes; then the map of the pages."""
    summary = {"MicroManagerVersion": "2.0.3", "Prefix": "run", "Positions": 2, "Channels": 2, "Slices": 1}
    summary |= {"Frames": planned, "ChNames": CHANNELS, "Interval_ms": 60_000, "TimeFirst": False, "PixelSize_um": 1}
    text = json.dumps(summary).ljust(400).encode()
    start, body, index = 40 + len(text), b"", b""
    for at, (position, frame, channel) in enumerate(planes):
        # The round took 90 s, and not the 60 that were planned.
        notes = {"PixelSizeUm": um, "PositionName": WELLS[position], "ElapsedTime-ms": 90_000 * frame + 900 * position}
        here, image = start + len(body), PLATE[position, frame, channel].tobytes()
        after = here + 162 + len(image)
        tags = [(256, 4, 1, 32), (257, 4, 1, 24), (258, 3, 1, 16), (259, 3, 1, 1), (262, 3, 1, 1)]
        tags += [(273, 4, 1, here + 162), (277, 3, 1, 1), (278, 3, 1, 24), (279, 4, 1, len(image))]
        tags += [(282, 5, 1, after), (283, 5, 1, after + 8), (296, 3, 1, 3), (51123, 2, 100, after + 16)]
        body += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        body += struct.pack("<I", (after + 116) * (at < len(planes) - 1)) + image
        body += struct.pack("<4I", 10_000, 1, 10_000, 1) + json.dumps(notes).ljust(99).encode() + b"\0"
        index += struct.pack("<5I", channel, 0, frame, position, here)
    header = struct.pack("<2sH9I", b"II", 42, start, 54773648, start + len(body), 0, 0, 0, 0, 2355492, len(text))
    path.write_bytes(header + text + body + struct.pack("<II", 3453623, len(planes)) + index)


def micromanager(folder, planned=6, um=0.65, without=()):
    """A file for each position, the second of which goes on in another, as it does past 4 GB."""
    planes = [plane for plane in np.ndindex(PLATE.shape[:3]) if plane not in without]
    for name, (first, last) in {"A1": ((0,), (1,)), "B2": ((1,), (1, 3)), "B2_1": ((1, 3), (2,))}.items():
        own = [plane for plane in planes if first <= plane < last]
        write_micromanager(folder / f"run_MMStack_{name}.ome.tif", own, planned, um)
    return sorted(folder.glob("*.tif"))


def ome(folder, described_in):
    """A file for each position and channel. The description is in each, in the last, or in a companion."""
    names = {(p, c): f"plate_s{p}_w{c}.ome.tif" for p, c in np.ndindex(2, 2)}
    images = ""
    for p, well in enumerate(WELLS):
        images += f'<Image ID="Image:{p}" Name="{well}"><Pixels ID="Pixels:{p}" DimensionOrder="XYZTC" Type="uint16" '
        images += 'SizeX="32" SizeY="24" SizeZ="1" SizeC="2" SizeT="6" PhysicalSizeX="0.65" PhysicalSizeY="0.65">'
        images += "".join(f'<Channel ID="Channel:{p}:{c}" Name="{CHANNELS[c]}"/>' for c in range(2))
        for c, t in np.ndindex(2, 6):
            images += f'<TiffData FirstC="{c}" FirstT="{t}" IFD="{t}" PlaneCount="1">'
            images += f'<UUID FileName="{names[p, c]}">urn:uuid:{p}{c}</UUID></TiffData>'
        images += "".join(f'<Plane TheZ="0" TheC="0" TheT="{t}" DeltaT="{90 * t}"/>' for t in range(6))
        images += "</Pixels></Image>"
    root = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'
    home, uuid = {"last": (names[1, 1], "11"), "companion": ("plate.companion.ome", "99")}.get(described_in, ("", ""))
    if described_in == "companion":
        (folder / home).write_text(root.format(uuid, images) + "\n", encoding="utf-8")
    for (p, c), name in names.items():
        inner = images if home in ("", name) else f'<BinaryOnly MetadataFile="{home}" UUID="urn:uuid:{uuid}"/>'
        notes = {"description": root.format(f"{p}{c}", inner), "metadata": None, "compression": "zlib" if c else None}
        tifffile.imwrite(folder / name, PLATE[p, :, c], **notes)
    return sorted(folder.glob("*.tif"))


@pytest.mark.parametrize("kind", ["micromanager", "each", "last", "companion"])
def test_each_position_is_read_once_however_its_files_are_given(tmp_path, kind):
    files = micromanager(tmp_path) if kind == "micromanager" else ome(tmp_path, kind)
    names = ["run_MMStack_A1", "run_MMStack_B2"] if kind == "micromanager" else ["plate_s0_w0", "plate_s1_w0"]
    for sources, wanted in (([tmp_path], [0, 1]), (files, [0, 1]), (files[-1:], [1])):
        movies, failed = open_all(sources, open_movies)
        assert ([movie.name for movie in movies], failed) == ([names[at] for at in wanted], {})
        assert np.array_equal(list(map(pixels, movies)), PLATE[wanted])
        for movie in movies:
            assert (movie.channels, movie.pixel_um, warnings(movie)) == (CHANNELS, 0.65, [])
            assert movie.frame_minutes == pytest.approx(1.5)


def test_a_stopped_run_ends_with_its_last_whole_frame(tmp_path):
    micromanager(tmp_path, planned=500, um=0, without=[(0, 2, 0), (0, 2, 1), (1, 5, 1)])
    first, second = open_movies(tmp_path)
    assert np.array_equal(pixels(first), PLATE[0] * (np.arange(6) != 2)[:, None, None, None])
    assert np.array_equal(pixels(second), PLATE[1, :5])
    assert (first.pixel_um, first.frame_minutes, warnings(first)) == (None, pytest.approx(1.5), [])


def test_positions_that_were_not_copied_are_no_movies(tmp_path):
    for folder, files, gone in (("a", micromanager, 1), ("b", lambda at: ome(at, "each"), 2)):
        (tmp_path / folder).mkdir()
        for file in files(tmp_path / folder)[:gone]:
            file.unlink()
        (movie,) = open_movies(tmp_path / folder)
        assert np.array_equal(pixels(movie), PLATE[1])


def test_a_missing_part_is_named(tmp_path):
    ome(tmp_path, "each")[1].unlink()
    first, second = open_movies(tmp_path)
    assert "plate_s0_w1.ome.tif" in warnings(first)[0] and not warnings(second)


def test_positions_in_one_renamed_file_have_their_own_names(tmp_path):
    write_micromanager(tmp_path / "day1.tif", list(np.ndindex(PLATE.shape[:3])), 6, 0.65)
    movies = open_movies(tmp_path / "day1.tif")
    assert [movie.name for movie in movies] == ["day1_A1", "day1_B2"]
    assert np.array_equal(list(map(pixels, movies)), PLATE)
