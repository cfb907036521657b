import numpy as np
import pytest
import tifffile
from PIL import Image

from macstate import InputError
from macstate.movie.images import open_movies

PLATE = np.random.default_rng(0).integers(1, 4000, (2, 11, 2, 16, 20), np.uint16)


def filled(folder, name, shape=PLATE.shape[:3]):
    for place in np.ndindex(shape):
        path = folder / name(*place)
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(PLATE[place]).save(path)
    return folder


def pixels(movie):
    return np.array(list(movie.frames(range(len(movie.channels)))))


@pytest.mark.parametrize(
    "name",
    [
        lambda p, t, c: f"exp_s{p}_t{t}_c{c}.tif",
        lambda p, t, c: f"exp_w{c + 1}{('DIC', 'Venus')[c]}_s{p + 1}_t{t + 1}.TIF",
        lambda p, t, c: f"img_channel00{c}_position00{p}_time{t:09}_z000.tif",
        lambda p, t, c: f"Pos{p}/img_{t:09}_{('DAPI', 'Phase')[c]}_000.tif",
        lambda p, t, c: f"{('C01', 'C02')[p]}_{('GFP', 'Phase')[c]}_frame_{t}.png",
        lambda p, t, c: f"{('control', 'LPS')[p]} ch{c} {t}.tif",
        lambda p, t, c: f"VID1_{('Green', 'Phase')[c]}_{('A1', 'B1')[p]}_1_0{t // 4}d{t % 4 * 6:02}h00m.tif",
    ],
)
def test_names_give_position_time_and_channel(tmp_path, name):
    (tmp_path / "._junk.tif").write_text("left by macOS")
    (tmp_path / "notes.txt").write_text("no image")
    movies = open_movies(filled(tmp_path, name))
    assert np.array_equal(list(map(pixels, movies)), PLATE)
    assert movies[0].name != movies[1].name


def test_a_missing_file_is_a_blank_frame_on_the_true_clock(tmp_path):
    (filled(tmp_path, lambda p, t, c: f"{5 * t}.tif", (1, 11, 1)) / "15.tif").unlink()
    (movie,) = open_movies(tmp_path)
    assert np.array_equal(pixels(movie)[:, 0], PLATE[0, :, 0] * (np.arange(11) != 3)[:, None, None])
    assert "frame '3'" in movie.checks[-1].message


def test_an_odd_or_damaged_frame_is_named(tmp_path):
    (movie,) = open_movies(filled(tmp_path, lambda p, t, c: f"t{t}.tif", (1, 11, 1)))
    tifffile.imwrite(tmp_path / "t7.tif", np.ones((30, 30), np.uint16))
    with pytest.raises(InputError, match=r"t7\.tif has the shape"):
        pixels(movie)
    (tmp_path / "t2.tif").write_bytes((tmp_path / "t2.tif").read_bytes()[:300])
    with pytest.raises(InputError, match=r"t2\.tif"):
        pixels(movie)


def test_unmarked_numbers_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no images"):
        open_movies(tmp_path)
    with pytest.raises(InputError, match="several numbers change"):
        open_movies(filled(tmp_path, lambda p, t, c: f"{p}_{t}.tif", (2, 3, 1)))


def test_stills_that_are_merely_numbered_are_separate_pictures(tmp_path):
    filled(tmp_path, lambda p, t, c: f"M{p + 1}_{t}.png", (2, 2, 1))
    Image.new("L", (40, 30)).save(tmp_path / "M2_7.png")
    movies = open_movies(tmp_path, stills=True)
    assert [movie.name[-4:] for movie in movies] == ["M1_0", "M1_1", "M2_0", "M2_1", "M2_7"]
    assert movies[-1].shape == (30, 40)


def test_stacks_in_a_folder_are_separate_movies(tmp_path):
    for at, array in enumerate(PLATE):
        tifffile.imwrite(tmp_path / f"well{at}.tif", array, imagej=True, metadata={"axes": "TCYX"})
    for suffix in ("png", "tif"):
        Image.fromarray(PLATE[0, 0, 0]).save(tmp_path / f"flat_field.{suffix}")
    movies = open_movies(tmp_path)
    assert [movie.name for movie in movies] == ["flat_field_0", "flat_field_1", "well0", "well1"]
    assert np.array_equal(list(map(pixels, movies[2:])), PLATE)
