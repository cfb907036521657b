import numpy as np
import pandas as pd
import pytest
import tifffile
from click.testing import CliRunner
from outlined import HELD_OUT, MOVIES, centroids, movie_path, outlined
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from macstate import InputError
from macstate.cli import commands
from macstate.core.modelfile import ModelFile
from macstate.movie import finetune, segment
from macstate.movie.images import open_movies
from macstate.movie.segmentation.drawn import picture
from macstate.movie.segmentation.filters import nearest, scaled, typical_diameter
from macstate.movie.segmentation.scores import f1
from macstate.movie.segmentation.teaching import Lesson, with_unknowns
from macstate.movie.segmentation.training import UNKNOWN


@pytest.fixture(scope="module")
def raw(data):
    return tuple(part[100:480, 100:560] for part in outlined("raw3"))


@pytest.mark.parametrize("part", HELD_OUT)
def test_images_left_out_of_training(data, part):
    image, _, truth = outlined(*HELD_OUT[part])
    result = segment(image)
    assert f1(truth, result.labels()) >= 0.9
    assert result.decisions["diameter"] == pytest.approx(typical_diameter(truth), rel=0.15)
    assert [check.status for check in result.checks] == ["pass"]


def test_strong_halos_and_thin_processes(data):
    result = segment(tifffile.imread(movie_path("M2_N"), key=18))
    places = centroids("M2_N").query("frame == 18")[["y", "x"]].round().astype(int).to_numpy()
    assert len(set(result.labels()[tuple(places.T)]) - {0}) >= 0.9 * len(places)
    assert len(result["cells"]) <= 72
    assert (result["cells"]["eccentricity"] > 0.97).sum() >= 10


def test_brightness_and_magnification_do_not_matter(raw):
    image = raw[0]
    before = image.copy()
    labels = segment(image, diameter=33).labels()
    assert np.array_equal(image, before)
    assert f1(labels, segment(image.astype(float) * 1e-4 + 3, diameter=33).labels()) == 1
    large = scaled(image, 3)
    assert f1(nearest(labels, large.shape), segment(large).labels()) > 0.9


def test_a_screenshots_margin_scale_bar_and_clock_change_nothing(data, tmp_path):
    image = outlined("raw3")[0][:400, 200:600]
    grey = np.interp(image, np.percentile(image, [0.2, 99.8]), [0, 255]).astype(np.uint8)
    screen, font = Image.new("RGB", (640, 560), (236, 236, 236)), ImageFont.load_default(22)
    screen.paste(Image.fromarray(grey), (120, 100))
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 0, 640, 36), "navy")
    pen.text((10, 6), "File Edit Image", "white", font)
    pen.text((130, 110), "120 min", "white", font)
    pen.text((430, 445), "50 um", "black", font)
    pen.rectangle((420, 476, 500, 482), "black")
    screen.save(tmp_path / "screen.png")
    plain, shot = (segment(own, diameter=33) for own in (grey, tmp_path / "screen.png"))
    assert f1(np.pad(plain.labels(), ((100, 60), (120, 120))), shot.labels()) >= 0.97
    assert shot["cells"]["border"].sum() == pytest.approx(plain["cells"]["border"].sum(), abs=1)


def test_nothing_is_taken_for_a_margin_or_ink_in_real_movies(data):
    for name in MOVIES:
        for frame in tifffile.imread(movie_path(name))[::6]:
            for image in (frame, np.maximum(frame, np.percentile(frame, 80))):
                assert np.array_equal(picture(image)[1], image.astype(np.float32))


def test_a_hot_pixel_changes_nothing(raw):
    clean = np.array([plane / plane.max() * 400 for plane in raw[:2]])[:, :250, :250]
    hot = clean.copy()
    hot[:, 100, 100] = 65535
    before, after = (segment(own, axes="CYX", nuclear=1) for own in (clean, hot))
    assert f1(before.labels(), after.labels()) > 0.95
    assert after.decisions["nuclear_diameter"] == pytest.approx(before.decisions["nuclear_diameter"], rel=0.05)


def test_a_sparse_field_is_not_filled_with_noise(data):
    image, _, truth = outlined("raw3")
    cell = truth == truth[214, 312]
    blend = ndimage.gaussian_filter(ndimage.maximum_filter(cell, 13).astype(float), 2)
    field = np.random.default_rng(0).normal(np.median(image[170:260, 270:360]), 40, image.shape)
    assert f1(cell.astype(int), segment(blend * image + (1 - blend) * field).labels()) == 1


def test_a_movie_with_a_blank_frame_and_a_marker(raw, tmp_path, show):
    frames = np.array([raw[:2]] * 3, np.uint16)
    frames[1] = 0
    tags = {"axes": "TCYX", "unit": "um", "finterval": 120, "Labels": ["<b>phase", "H2B"] * 3}
    tifffile.imwrite(path := tmp_path / "a.tif", frames, imagej=True, resolution=(2, 2), metadata=tags)
    result = segment(path, nuclear="h2b", diameter=33)
    cells, counts = result["cells"], result["frames"]["cells"]
    assert counts[0] == counts[2] > counts[1] == 0
    assert "no cells in frame '1'" in repr(result)
    assert np.mean(cells["nuclei"] == 1) > 0.8 and np.allclose(cells["area_um2"], cells["area"] / 4)
    assert show(result).locator("figure image").count() == 2
    (saved,) = open_movies(tmp_path / "out/labels.tif")
    assert (saved.n_frames, saved.pixel_um, saved.frame_minutes) == (3, 0.5, 2)
    last = tifffile.imread(tmp_path / "out/labels.tif")[2]
    assert np.array_equal(last, result.labels(2))
    assert np.array_equal(np.bincount(last.ravel())[1:], cells.query("frame == 2")["area"])
    with pytest.raises(InputError, match="Give --channel"):
        segment(frames, axes="TCYX")


def test_one_bad_position_stops_no_other(raw, tmp_path):
    tifffile.imwrite(tmp_path / "plate.tif", np.array([raw[0], 0 * raw[0]]))
    arguments = ["movie", "segment", str(tmp_path / "plate.tif"), "--axes", "PYX", "--diameter", "33", "--no-report"]
    run = CliRunner().invoke(commands, [*arguments, "-o", str(tmp_path / "out")])
    assert run.exit_code == 0 and "Left out: No cells of about 33 pixels were found in plate_1" in run.output
    assert tifffile.imread(tmp_path / "out/plate_0_labels.tif").max() == len(pd.read_csv(tmp_path / "out/cells.csv"))


@pytest.mark.parametrize("diameter", [None, 25])
def test_no_cells_at_all(diameter):
    noise = np.random.default_rng(0).poisson(200, (256, 256))
    for image in (noise, noise + np.arange(256), 0 * noise + 7, np.full(noise.shape, np.nan)):
        with pytest.raises(InputError, match="No cells"):
            segment(image, diameter=diameter)


def test_wrong_options():
    for diameter in (0, 2, np.nan, 1e6):
        with pytest.raises(InputError, match="--diameter must be"):
            segment(np.eye(64), diameter=diameter)
    with pytest.raises(InputError, match="does not outline cells"):
        segment(np.eye(64), model=ModelFile("state", {}, {}, {}))


def test_cells_without_an_outline_are_not_taught_as_background(raw):
    image, _, truth = raw
    few = truth * (truth % 4 == 0)
    labels = with_unknowns(Lesson("", image, few), 0 * truth, 33)
    assert np.array_equal(labels[few > 0], few[few > 0])
    assert np.mean(labels[(truth > 0) & (few == 0)] == UNKNOWN) > 0.85
    assert np.mean(labels[truth == 0] == 0) > 0.5


def test_finetune_learns_the_users_way_of_outlining(raw, show, tmp_path):
    image, _, truth = raw
    wanted = truth * (ndimage.minimum_filter(truth, 9) == ndimage.maximum_filter(truth, 9))
    tuned = finetune(image, labels=wanted, complete=True, steps=36)
    show(tuned)
    before, after = (segment(image, diameter=25, model=own) for own in (None, tmp_path / "out"))
    assert f1(wanted, after.labels()) > f1(wanted, before.labels()) + 0.2
    assert tuned["accuracy"]["matched"].is_monotonic_increasing


def test_finetune_refuses_wrong_labels(raw):
    image, _, truth = raw
    wrong = {
        "rows and columns": truth[1:],
        "not a label image": image,
        "hold 0 cells": 0 * truth,
        "for each": [truth] * 2,
    }
    for message, labels in wrong.items():
        with pytest.raises(InputError, match=message):
            finetune(image, labels=labels)
