import os
import socket

import numpy as np
import pytest
import torch

from palynology.core.budget import Budget
from palynology.core.errors import PollenError
from palynology.core.picture import resized
from palynology.detection import yolo
from palynology.detection.detector import BUNDLED_THRESHOLD, Detector, View
from palynology.detection.metrics import evaluate
from palynology.detection.patches import Patches
from palynology.detection.train_detector import BATCH, new_detector, train_detector
from palynology.detection.train_pipeline import InitialWeights
from palynology.io.images import read_image
from palynology.io.labels import Detection, read_fields
from tests import shapes


@pytest.fixture(scope="module")
def detector():
    return Detector.bundled()


def scores(detector, fields):
    found = [detector.find(read_image(field.path).pixels, 0.01).tolist() for field in fields]
    grains = [[Detection(row[:4], row[4], "") for row in rows] for rows in found]
    return evaluate(
        list(zip(grains, [one.annotations for one in fields], strict=True)), BUNDLED_THRESHOLD
    )


@pytest.mark.parametrize("zoom", [0.5, 1, 6])
def test_every_grain_of_a_field_is_found_once(detector, zoom):
    pixels, grains = shapes.field(0)
    boxes = detector.find(resized(pixels, zoom), BUNDLED_THRESHOLD)[:, :4].reshape(-1, 2, 2) / zoom
    found = np.c_[boxes.mean(1), np.ptp(boxes, axis=1).mean(1)]
    np.testing.assert_allclose(sorted(found.tolist()), sorted(grains), atol=6)


def test_small_grains_in_a_large_field_are_found_across_tiles(detector):
    # The tiles meet at every thousand pixels.
    centres = [(x, y) for x in (30, 985, 1500, 2000, 2970) for y in (100, 400)]
    grains = [shapes.placed(shapes.ellipse(1.2), 22, at, at[0]) for at in centres]
    boxes = detector.find(shapes.paint(grains, (3000, 500), noise=2).pixels, BUNDLED_THRESHOLD)
    found = (boxes[:, :2] + boxes[:, 2:4]) / 2
    assert len(found) == len(centres)
    assert np.abs(found[:, None] - centres).max(2).min(0).max() < 3


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (300, 300)])
@pytest.mark.parametrize("level", [0, 200])
def test_a_blank_has_no_grains(detector, shape, level):
    assert len(detector.find(np.full((*shape, 3), level, np.uint8), BUNDLED_THRESHOLD)) == 0


@pytest.mark.parametrize("count", [0, 2])
def test_an_eyepiece_s_field_is_no_grain(detector, count):
    view = shapes.paint(
        [shapes.placed(shapes.ellipse(), 850, (600, 450))], (1200, 900), (4, 4, 4), shapes.BRIGHT
    )
    grains = [shapes.placed(shapes.ellipse(1.2), 40, (500 + 150 * n, 400)) for n in range(count)]
    pixels = np.minimum(view.pixels, shapes.paint(grains, (1200, 900), noise=2).pixels)
    assert len(detector.find(pixels, BUNDLED_THRESHOLD)) == count


def test_a_close_up_is_one_grain_and_not_its_ornament(detector, lab):
    pixels = resized(lab.sample(1, "croton_urucurana").picture.pixels, 7)
    ((x0, _, x1, *_),) = detector.find(pixels, BUNDLED_THRESHOLD)
    assert x1 - x0 > len(pixels) / 2


def test_real_fields_are_counted(detector, data):
    assert scores(detector, read_fields(data / "cretan-fields/val")).f1 > 0.85


def test_a_patch_s_boxes_stay_on_its_grains(fields):
    patches, rng = Patches(), np.random.default_rng(0)
    field = read_fields(fields / "train")[0]
    patches.add(read_image(field.path).pixels, field.annotations, 0.7)
    for _ in range(20):
        pixels, boxes = patches.draw(128, rng)
        stained = np.ptp(pixels, axis=2) > 0.6 * np.ptp(pixels, axis=2).max()
        for (x0, y0), (x1, y1) in boxes.round().astype(int):
            assert stained[y0:y1, x0:x1].mean() > 0.55


def test_a_detector_learns_from_nothing(fields, monkeypatch):
    monkeypatch.setattr(Patches, "side", 128)
    patches, network = Patches(), new_detector("yolov5t", 0, {})
    for field in read_fields(fields / "train"):
        patches.add(read_image(field.path).pixels, field.annotations, 0.6)
    assert train_detector(network, [patches], Budget(images=80 * BATCH), 0) == 80
    assert scores(Detector(network, View(258, 0.6)), read_fields(fields / "test")).ap50 > 0.8


def save_as_ultralytics_does(layout, path):
    network = yolo.DetectionModel(f"{layout}.yaml", nc=80, verbose=False)
    torch.save({"model": network.half(), "ema": None}, path)
    return network.float().state_dict()


@pytest.mark.parametrize("layout", ["yolo12n", "yolo11n", "yolov5n"])
def test_pretrained_weights_are_downloaded_once_and_taken_over(tmp_path, monkeypatch, layout):
    theirs, asked = save_as_ultralytics_does(layout, tmp_path / "served"), []

    def download(url, to, **_):
        asked.append(url.rpartition("/")[2])
        os.replace(tmp_path / "served", to)

    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went online"))
    start, _ = InitialWeights.named(f"{layout}.pt"), InitialWeights.named(f"{layout}.pt")
    ours = new_detector(start.layout, 0, start.weights).state_dict()
    assert torch.equal(ours["model.1.conv.weight"], theirs["model.1.conv.weight"])
    assert asked == [f"{layout.replace('v5n', 'v5nu')}.pt"]


def test_a_weights_file_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "yolo11n.pt")
    with pytest.raises(PollenError, match="not the weights"):
        InitialWeights.named(str(tmp_path / "yolo11n.pt"))
    assert not (tmp_path / "ran").exists()
