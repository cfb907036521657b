import pickle
import struct

import av
import numpy as np
import pytest
import tifffile
from PIL import Image
from pylibCZIrw import czi

from macstate import InputError
from macstate.movie.images import open_movies

PLATE = np.random.default_rng(0).integers(1, 4000, (2, 6, 2, 24, 32), np.uint16)
TCYX, TYX = PLATE[0], PLATE[0, :, 0]


def pixels(movie):
    movie = pickle.loads(pickle.dumps(movie))
    return np.array(list(movie.frames(range(len(movie.channels)))))


def warnings(movie):
    return " ".join(check.message for check in movie.checks if check.status == "warn")


@pytest.fixture
def saved(tmp_path):
    def save(array, name="a.tif", **options):
        tifffile.imwrite(tmp_path / name, array, **options)
        return tmp_path / name

    return save


@pytest.mark.parametrize("layout", [{}, {"compression": "lzw"}, {"truncate": True}, {"byteorder": ">"}])
def test_imagej_hyperstack_with_its_calibration(saved, layout):
    tags = {"axes": "TCYX", "unit": "micron", "finterval": 2, "tunit": "min", "Labels": ["Phase", "DAPI"] * 6}
    (movie,) = open_movies(saved(TCYX, imagej=True, resolution=(2, 2), metadata=tags, **layout))
    assert (movie.pixel_um, movie.frame_minutes, movie.channels) == (0.5, 2, ["Phase", "DAPI"])
    assert np.array_equal(pixels(movie), TCYX)
    assert np.array_equal(next(movie.frames([1, 0], [4])), TCYX[4, ::-1])
    assert [movie.channel(which) for which in ("dapi", "1", 0)] == [1, 1, 0]
    for wrong in ("GFP", 2, -1):
        with pytest.raises(InputError, match="Phase"):
            movie.channel(wrong)


def test_ome_positions_are_movies_and_never_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "plate.ome.tif") as file:
        for well, array in zip(("A01", "B02"), PLATE, strict=True):
            sizes = {f"PhysicalSize{axis}{part}": value for axis in "XY" for part, value in (("", 650), ("Unit", "nm"))}
            tags = {"axes": "CTYX", "Name": well, "TimeIncrement": 300, "Channel": {"Name": ["DIC", "H2B"]}} | sizes
            file.write(array.swapaxes(0, 1), metadata=tags)
    movies = open_movies(tmp_path / "plate.ome.tif")
    assert [(movie.name, movie.frame_minutes) for movie in movies] == [("plate_A01", 5), ("plate_B02", 5)]
    assert (movies[1].pixel_um, movies[1].channels) == (pytest.approx(0.65), ["DIC", "H2B"])
    assert np.array_equal(list(map(pixels, movies)), PLATE)


@pytest.mark.parametrize(
    ("seconds", "minutes", "warning"),
    [([0, 60, 120, 180, 240, 300], 1, ""), ([0] * 6, None, "do not rise"), ([0, 60, 120, 420, 480, 540], 1, "frame 3")],
)
def test_time_stamps_are_checked(saved, seconds, minutes, warning):
    path = saved(TYX, "a.ome.tif", metadata={"axes": "TYX", "Plane": {"DeltaT": seconds}})
    (movie,) = open_movies(path)
    assert movie.frame_minutes == minutes
    assert warning in warnings(movie) and bool(warning) == bool(warnings(movie))
    assert (movie.minutes is not None) == (warning == "frame 3")
    (told,) = open_movies(path, frame_minutes=7)
    assert (told.frame_minutes, told.minutes, warnings(told)) == (7, None, "")


@pytest.mark.parametrize("tags", [{}, {"spacing": 0.5}])
def test_the_slices_of_a_plain_imagej_stack_are_time(saved, tags):
    (movie,) = open_movies(saved(TYX, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "unit": "um"} | tags))
    assert (movie.n_frames, movie.pixel_um) == (6, 0.5)
    assert "taken as time" in warnings(movie)


def test_time_saved_as_depth_is_refused_and_keeps_its_clock(saved):
    path = saved(TYX, imagej=True, metadata={"axes": "ZYX", "finterval": 120, "spacing": 3})
    with pytest.raises(InputError, match=r"Z = 6.*--axes TYX"):
        open_movies(path)
    (movie,) = open_movies(path, axes="tyx")
    assert (movie.n_frames, movie.frame_minutes) == (6, 2)
    assert np.array_equal(pixels(open_movies(path, axes="ZYX")[0])[0, 0], TYX[3])


def test_unnamed_axes_are_said_or_refused(saved):
    (movie,) = open_movies(saved(TYX, metadata=None, resolution=(72, 72), resolutionunit="inch"))
    assert (movie.n_frames, movie.pixel_um, movie.frame_minutes) == (6, None, None)
    assert "taken as time" in warnings(movie)
    for array, axes in ((TCYX, "TCYX"), (TYX[:2], "CYX"), (TYX[:3], "TYX")):
        path = saved(array, **({"photometric": "rgb", "planarconfig": "separate"} if len(array) == 3 else {}))
        for source in (path, array):
            with pytest.raises(InputError, match="does not say what its axes are"):
                open_movies(source)
            assert np.array_equal(pixels(open_movies(source, axes=axes)[0]).squeeze(), array)
    for axes in ("TYX", "TTYX", "YXTC", "TAYX"):
        with pytest.raises(InputError, match="does not fit"):
            open_movies(saved(TCYX), axes=axes)
    with pytest.raises(InputError, match="repeat every 2"):
        open_movies(np.tile(TCYX[0], (5, 1, 1)) + TCYX.reshape(12, 24, 32)[:10] // 50)


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u2", "u4", "f4", "f8"])
@pytest.mark.parametrize(
    "layout", [{}, {"tile": (16, 16)}, {"compression": "zlib", "predictor": True, "bigtiff": True}]
)
def test_every_depth_and_layout(saved, dtype, layout):
    array = (TCYX // 16).astype(dtype)
    (movie,) = open_movies(saved(array, ome=True, metadata={"axes": "TCYX"}, **layout))
    assert np.array_equal(pixels(movie), array)


def test_packed_12_bit_pixels_and_a_size_from_dots_per_inch(saved):
    sizes = {"axes": "TYX", "PhysicalSizeX": 352.8, "PhysicalSizeY": 352.8}
    assert open_movies(saved(TYX, ome=True, metadata=sizes))[0].pixel_um is None
    assert np.array_equal(pixels(open_movies(saved(TYX, bitspersample=12))[0])[:, 0], TYX)


def test_a_palette_gives_a_photographs_shades_and_a_masks_numbers(tmp_path):
    palette = np.random.default_rng(0).permutation(256).astype(np.uint8)
    photograph, mask = (TYX[0] // 16).astype(np.uint8), np.kron([[0, 3], [9, 0]], np.ones((16, 16))).astype(np.uint8)
    for numbers, wanted in ((photograph, palette[photograph]), (mask, mask)):
        picture = Image.fromarray(numbers)
        picture.putpalette(palette.repeat(3).tobytes())
        picture.save(tmp_path / "a.png")
        assert np.array_equal(pixels(open_movies(tmp_path / "a.png")[0])[0, 0], wanted)


def test_channels_last(saved):
    (movie,) = open_movies(saved(np.moveaxis(TCYX, 1, -1)), axes="TYXC")
    assert np.array_equal(pixels(movie), TCYX)


def test_frames_written_one_by_one_are_one_movie(saved):
    for frame in TYX:
        path = saved(frame, append=True)
    (movie,) = open_movies(path)
    assert np.array_equal(pixels(movie)[:, 0], TYX)


def test_colour_is_grey_unless_it_differs(saved, tmp_path):
    colour = np.moveaxis(TYX[:3] // 16, 0, -1).astype(np.uint8)
    (movie,) = open_movies(saved(colour))
    assert movie.channels == ["red", "green", "blue", "grey"]
    assert np.array_equal(pixels(movie)[0, 1], colour[..., 1])
    Image.fromarray(colour[..., 0]).convert("RGBA").save(tmp_path / "a.png")
    assert np.array_equal(pixels(open_movies(tmp_path / "a.png")[0]), colour[None, None, ..., 0])


@pytest.mark.parametrize("kind", [{}, {"imagej": True}, {"ome": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("share", [0, 0.001, 0.5])
def test_a_truncated_file_is_never_a_shorter_movie(saved, kind, share):
    path = saved(TYX, metadata={"axes": "TYX"}, **kind)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated or damaged"):
        open_movies(path)


def test_a_corrupt_page_is_named(saved):
    path = saved(TYX, compression="zlib", metadata={"axes": "TYX"})
    with tifffile.TiffFile(path) as file:
        start = file.pages[4].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(50))
    with pytest.raises(InputError, match=r"Frame 4 of .*a\.tif"):
        pixels(open_movies(path)[0])


def test_refusals(saved, tmp_path):
    (tmp_path / "notes.txt").write_text("no image")
    for suffix in ("nd2", "czi", "mp4", "png"):
        (tmp_path / f"a.{suffix}").write_text("no image" * 100)
    wrong = {
        "no such file": [tmp_path / "none.tif"],
        "not a kind of image": [tmp_path / "notes.txt"],
        "truncated or damaged": list(tmp_path.glob("a.*")),
        "the limit is": [saved(None, "big.tif", shape=(9000, 9000), dtype="u1")],
        "too small": [np.zeros((5, 100))],
        "array of numbers": [None, [1, 2]],
    }
    for message, sources in wrong.items():
        for source in sources:
            with pytest.raises(InputError, match=message):
                open_movies(source)
    with pytest.raises(InputError, match="--pixel-um must be above 0"):
        open_movies(TYX, pixel_um=float("nan"))


def test_video_gives_every_frame_and_no_clock(tmp_path):
    frames = (TYX // 16).astype(np.uint8)
    with av.open(tmp_path / "a.avi", "w") as file:
        stream = file.add_stream("ffv1", 25, width=32, height=24, pix_fmt="gray")
        for frame in [*(av.VideoFrame.from_ndarray(frame, "gray") for frame in frames), None]:
            file.mux(stream.encode(frame))
    (movie,) = open_movies(tmp_path / "a.avi")
    assert (movie.channels, movie.frame_minutes) == (["grey"], None)
    assert np.array_equal(pixels(movie)[:, 0], frames)
    assert np.array_equal(list(movie.frames([0], [1, 4])), frames[[1, 4], None])


def test_real_video_equals_its_tiff(data):
    video, stack = (open_movies(data / f"imaging/bmdm_phase_movies/M0_N.{kind}")[0] for kind in ("mov", "tif"))
    assert (video.n_frames, stack.frame_minutes, stack.pixel_um) == (37, 5, pytest.approx(0.974, abs=1e-3))
    assert np.abs(np.subtract(*(next(own.frames([0], [9])) for own in (video, stack)), dtype=float)).mean() < 1


def test_czi_scenes(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for scene, time, channel in np.ndindex(PLATE.shape[:3]):
            file.write(PLATE[scene, time, channel], (100 * scene, 0), {"T": time, "C": channel}, scene=scene)
        file.write_metadata(channel_names={0: "Phase", 1: "DAPI"}, scale_x=4e-7, scale_y=4e-7)
    movies = open_movies(tmp_path / "a.czi")
    assert np.array_equal(list(map(pixels, movies)), PLATE)
    assert (movies[1].name, movies[1].channels, movies[1].pixel_um) == ("a_1", ["Phase", "DAPI"], pytest.approx(0.4))


def write_nd2(path, calibrated):
    """Version 2 of the format: named chunks, metadata as XML, and a map of the chunks at the end."""

    def xml(name, value):
        if isinstance(value, dict):
            return f"<{name}>{''.join(xml(*item) for item in value.items())}</{name}>"
        kind = {bool: "bool", int: "lx_int32", float: "double", str: "CLxStringW"}[type(value)]
        return f'<{name} runtype="{kind}" value="{str(value).lower() if kind == "bool" else value}"/>'

    def chunk(name, content, width=4072):
        return struct.pack("IIQ", 0x0ABECEDA, width, len(content)) + name.encode().ljust(width, b"\0") + content

    wells = {"eType": 2, "uLoopPars": {"Points": {"a": {"dPosName": "A01"}, "b": {"dPosName": "B02"}}}}
    loop = {"uiCount": 6, "dStart": 0.0, "dPeriod": 60_000.0, "dDuration": 0.0}
    planes = {
        f"a{at}": {"sDescription": name, "uiCompCount": 1, "pFluorescentProbe": {"m_sName": name}}
        for at, name in enumerate(("DIC", "H2B"))
    }
    sizes = {"uiWidth": 32, "uiHeight": 24, "uiWidthBytes": 128, "uiComp": 2, "uiSequenceCount": 12}
    metadata = {
        "ImageAttributes!": sizes | {"uiBpcInMemory": 16, "uiBpcSignificant": 16},
        "ImageMetadata!": {"eType": 1, "uLoopPars": loop, "ppNextLevelEx": {"a": wells}},
        "ImageMetadataSeq|0!": {
            "sPicturePlanes": {"uiCount": 2, "uiCompCount": 2, "sPlane": planes},
            "bCalibrated": calibrated,
            "dCalibration": 0.3,
        },
    }
    chunks = {name: b'<?xml version="1.0"?>' + xml("variant", value).encode() for name, value in metadata.items()}
    chunks["CustomData|AcqTimesCache!"] = (np.arange(12) * 45_000.0).tobytes()
    for at, frame in enumerate(PLATE.transpose(1, 0, 3, 4, 2).reshape(12, -1)):
        chunks[f"ImageDataSeq|{at}!"] = bytes(8) + frame.tobytes()
    content, places = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver2.0".ljust(64, b"\0"), 32), b""
    for name, own in chunks.items():
        places += name.encode() + struct.pack("QQ", len(content), len(own))
        content += chunk(name, own)
    places += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("Q", len(content))
    path.write_bytes(content + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", places))


@pytest.mark.parametrize("calibrated", [True, False])
def test_nd2_positions_and_the_clock_that_really_ran(tmp_path, calibrated):
    write_nd2(tmp_path / "a.nd2", calibrated)
    movies = open_movies(tmp_path / "a.nd2")
    assert [(movie.name, movie.frame_minutes) for movie in movies] == [("a_A01", 1.5), ("a_B02", 1.5)]
    assert (movies[0].channels, movies[0].pixel_um) == (["DIC", "H2B"], 0.3 if calibrated else None)
    assert np.array_equal(list(map(pixels, movies)), PLATE)
