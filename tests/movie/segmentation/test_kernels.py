import numpy as np
import pytest
import torch
from outlined import marked_cells, outlined
from scipy import ndimage

from macstate.movie.segmentation import find_nuclei, instances, model, network, nuclear_diameter, training
from macstate.movie.segmentation.cells import divided
from macstate.movie.segmentation.scores import f1, matches


def discs(centres, radius, shape=(160, 200)):
    rows, columns = np.indices(shape)
    distance = np.array([np.hypot(rows - y, columns - x) for y, x in centres])
    return ((distance.argmin(axis=0) + 1) * (distance.min(axis=0) < radius)).astype(np.int32)


def test_numpy_computes_what_torch_trains():
    rng = np.random.default_rng(0)
    weights, inputs = model.weights_of(model.load()), rng.normal(size=(48, 64, 2)).astype(np.float32)
    convolve = training.convolution(torch, {name: torch.tensor(own) for name, own in weights.items()})
    expected = network.forward(torch.tensor(inputs[None]), convolve)[0].numpy()
    assert np.allclose(network.predict(inputs, weights), expected.transpose(2, 0, 1), atol=2e-3)


def test_tiles_leave_no_seam(monkeypatch):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(40, 611)).astype(np.float32), 2)
    inputs, weights = network.features(image), model.weights_of(model.load())
    whole = network.predict(inputs, weights)
    monkeypatch.setattr(network, "_TILE", 200)
    assert np.abs(network.predict(inputs, weights) - whole).mean() < 0.01


def test_perfect_maps_give_back_the_cells_with_their_processes():
    truth = discs([(40, 40), (40, 60), (100, 50), (155, 150)], 12)
    truth[99:102, 60:170] = 3
    wanted, _ = training.targets(truth, training.Example.of(truth.astype(np.float32), truth).depth.astype(float), 0)
    odds = np.clip(wanted[: network.DOWN], 0.01, 0.99)
    wanted[: network.DOWN] = np.log(odds / (1 - odds))
    labels, confidence = instances.cells(wanted)
    assert np.array_equal(labels, truth)
    assert confidence[1:].min() > 0.9


def test_a_match_needs_over_half_the_union():
    truth = np.array([[1, 1, 1, 0, 2, 2, 0, 7]])
    assert matches(truth, np.array([[5, 5, 0, 0, 3, 0, 0, 0]])) == (1, 3, 2)
    assert f1(truth, truth) == 1


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_nuclei_divide_an_outline_and_found_one_and_a_dim_speck_does_not(layout):
    cells = (discs([(40, 40), (40, 60)], 14) > 0) + 2 * discs([(120, 40)], 18)
    nuclei = discs([(40, 40), (40, 60), (120, 150), (120, 31), (120, 49)], 6)
    marker = 500 + np.array([0, 100, 80, 20, 100, 20])[nuclei]
    result = divided(layout(cells), layout(nuclei), marker, 28)
    assert sorted(result[[40, 40, 120, 120], [40, 60, 40, 150]]) == [1, 2, 3, 4]
    assert result.max() == 4 and (result[cells > 0] > 0).all()
    assert divided(discs([(120, 40)], 18), nuclei * (nuclei > 3), 1.0 * (nuclei > 3), 28).max() == 1


@pytest.mark.parametrize("zoom", [1, 3])
def test_touching_and_dim_nuclei_under_uneven_light(zoom):
    centres = zoom * np.array([(40, 40), (40, 55), (53, 47), (100, 150), (120, 30), (20, 170)])
    truth = discs(centres, 8 * zoom, (160 * zoom, 200 * zoom))
    marker = ndimage.gaussian_filter(np.array([0.0, 100, 120, 90, 15, 400, 100])[truth], zoom)
    marker += np.linspace(100, 300, 200 * zoom) + np.random.default_rng(0).normal(0, 5, truth.shape)
    assert nuclear_diameter(marker) == pytest.approx(16 * zoom, rel=0.1)
    assert f1(truth, find_nuclei(marker)) == 1


def test_noise_holds_no_nuclei_and_one_is_found_alone():
    noise = np.random.default_rng(0).normal(100, 5, (300, 300))
    assert nuclear_diameter(noise) is None
    assert not any(find_nuclei(image, size).any() for image in (noise, 0 * noise) for size in (6, 25))
    assert find_nuclei(noise + 20 * discs([(70, 90)], 8, noise.shape)).max() == 1


@pytest.mark.parametrize("name", ["bmdm", "raw3"])
def test_marked_cells_hold_one_nucleus(data, name):
    _, marker, truth = outlined(name)
    found = find_nuclei(marker)
    centres = np.rint(ndimage.center_of_mass(found > 0, found, np.arange(found.max()) + 1)).astype(int)
    held = np.bincount(truth[tuple(centres.T)], minlength=truth.max() + 1)[marked_cells(marker, truth)]
    assert np.mean(held == 1) >= 0.95
