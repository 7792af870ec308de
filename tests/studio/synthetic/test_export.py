import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import studio
from palynology.io.labels import read_fields
from palynology.io.tables.csv_file import read_table
from palynology.morphometry.ruler import find_outline
from palynology.slides.backgrounds import Background, Backgrounds
from palynology.slides.composition import Cutout, compose
from tests import shapes
from training.metrics.memorisation import Fingerprints

CROPS = ("export", "--format", "crops")


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_exports_repeat_and_agree_across_formats(run):
    for kind in ("yolo", "coco"):
        run("export", "--format", kind, "--count", 2, "--grains", 5, "--seed", 3, "-o", kind)
    for ours, theirs in zip(read_fields(Path("yolo")), read_fields(Path("coco")), strict=True):
        assert ours.path.read_bytes() == theirs.path.read_bytes() and len(ours.annotations) == 5
        boxes = [[annotation.box for annotation in field.annotations] for field in (ours, theirs)]
        np.testing.assert_allclose(*boxes, atol=0.02)
    for note in json.loads(Path("coco/annotations.json").read_text())["annotations"]:
        spans = np.ptp(np.reshape(note["segmentation"], (-1, 2)), axis=0)
        assert spans == pytest.approx(note["bbox"][2:], rel=0.03, abs=0.5)
    assert "is synthetic" in run("retrain", "yolo", "--test", "coco", "-o", "p", status=1)


def test_exported_boxes_hold_grains_at_their_true_size(run):
    run("export", "--count", 2, "--grains", 6, "--taxon", "cissus spinosa", "-o", "slides")
    run("prepare", "slides", "-o", "frames")
    asked, found = (
        [float(row["diameter"]) for row in read_table(Path(name))]
        for name in ("slides/manifest.csv", "frames/grains.csv")
    )
    assert np.median(np.divide(found, asked)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_grain_is_laid_within_its_outline_and_without_a_seam(seed, monkeypatch):
    plain = Background(np.full((200, 200, 3), 220, "f"), np.ones((64, 64), bool))
    monkeypatch.setattr("palynology.slides.composition.drawn_background", lambda *_: plain)
    picture = shapes.draw(
        shapes.polygon(3), 70, 0.3, background=(150, 170, 130), colour=(60, 20, 60)
    )
    grain = Cutout(picture, find_outline(picture.pixels), "a")
    rng = np.random.default_rng(seed)
    slide, (annotation,) = compose(
        [grain], 200, rng, grain_px=70, draw_debris=lambda *_: 0 * plain.levels
    )
    change = np.abs(slide.pixels - plain.levels).mean(2)
    ImageDraw.Draw(inside := Image.new("1", (200, 200))).polygon(
        (annotation.outline - 0.5).ravel().tolist(), 1
    )
    dark = change > change.max() / 2
    assert (dark & inside).sum() / (dark | inside).sum() > 0.88
    x0, y0, x1, y1 = (np.array(annotation.box) + (-9, -9, 9, 9)).clip(0).astype(int)
    change[y0:y1, x0:x1] = 0
    assert change.max() < 11  # The sensor's noise.


def test_backgrounds_have_lost_their_grains(fields):
    backgrounds, rng = Backgrounds(read_fields(fields / "test")), np.random.default_rng(0)
    for _ in range(4):
        assert np.abs(backgrounds.background(320, 30, rng).levels - shapes.BRIGHT).max() < 16


def test_taxa_come_in_the_numbers_asked_for(run, lab):
    def made(*options):
        shutil.rmtree("c", ignore_errors=True)
        stated = run("export", *options, "-o", "c", "--json")["taxa"]
        assert stated == Counter(row["taxon"] for row in read_table("c/manifest.csv"))
        return stated

    both = ("--taxon", "zea_mays", "--taxon", "Gomphrena sp")
    assert made(*CROPS[1:], "--count", 4, *both) == {"gomphrena_sp": 2, "zea_mays": 2}
    assert len(list(Path("c/images/zea_mays").iterdir())) == 2
    assert made(*CROPS[1:], "--top-up", *both) == {"gomphrena_sp": 27 - 8, "zea_mays": 27 - 21}
    counted = ("--taxon", "zea_mays=2", "--taxon", "hyptis_sp = 7", "--grains", 5, "--side", 128)
    assert made(*counted) == {"hyptis_sp": 7, "zea_mays": 2}


def test_ranges_hold_by_the_ruler_and_the_manifest_redraws_each_grain(run, lab):
    ranges = ("--size", "150-260px", "--spike", "0.4:")
    done = run(*CROPS, "--taxon", "ricinus_communis=2", *ranges, "-o", "c", "--json")
    assert done["dropped"]["out_of_range"] > 0
    for row in read_table("c/manifest.csv"):
        traits = lab.measure(Path("c", row["file"]))
        assert 150 <= traits.diameter <= 260 and traits.spike >= 0.4 and row["kind"] == "edited"
        targets = {name: row[f"{name}_target"] or None for name in ("size", "spike")}
        again = lab.edit(f"seed:{row['seed']}:{row['taxon']}", **targets)
        frame = lab.model.card.framing.frame(again.picture, again.outline)
        assert lab.measure(frame).spike == pytest.approx(traits.spike, abs=0.03)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "say how many"),
        (["--count", 1, "--size", "20um:40um"], "not calibrated"),
        (["--count", 1, "--round", "0.9:0.8"], "rising range"),
        (["--count", 1, "--spike", "+1sd"], "LOW:HIGH"),
        (["--taxon", "zea_mays=3", "--taxon", "hyptis_sp"], "every taxon a count"),
        (["--count", 10**9], "over the limit"),
    ],
)
def test_an_unclear_order_is_refused(run, options, cause):
    assert cause in run("export", *options, "-o", "c", status=1) and not Path("c").exists()


def test_copies_and_misnamed_samples_are_dropped_and_counted(tmp_path):
    lab = studio.Studio.load()
    order = {"format": "crops", "taxa": {"serjania_erecta": 6}}
    studio.export(lab, tmp_path / "first", **order)
    rows = read_table(tmp_path / "first/manifest.csv")
    frames = np.stack([studio.read_image(tmp_path / "first" / row["file"]).pixels for row in rows])
    redrawn = lab.sample(int(rows[0]["seed"]), rows[0]["taxon"]).frame.pixels
    assert np.abs(redrawn.astype(int) - frames[0]).mean() < 1
    lab.model.fingerprints = replace(
        lab.model.fingerprints, values=Fingerprints.of(np.rot90(frames[:2], 1, (1, 2))).values
    )
    assert studio.export(lab, tmp_path / "second", **order).dropped["copy"] == 2
    seeds = {row["seed"] for row in read_table(tmp_path / "second/manifest.csv")}
    assert [row["seed"] in seeds for row in rows] == [False] * 2 + [True] * 4
    lab.model.cnn.head[2].bias[0] = 1e4
    with pytest.raises(studio.PollenError, match=r"no usable zea_mays \(mostly rejected\)"):
        studio.export(lab, tmp_path / "third", format="crops", taxa={"zea_mays": 1})
    with pytest.warns(UserWarning, match="is missing"):
        done = studio.export(lab, tmp_path / "any", 3, "crops")
    assert done.taxa == {lab.taxa[0]: 3} | dict.fromkeys(done.replaced, 0) and done.replaced


def test_a_resumed_or_sharded_export_is_the_same_and_a_larger_one_begins_so(run, lab):
    def interrupt(stage, done):
        if done > 0:
            raise KeyboardInterrupt

    run(*CROPS, "--count", 90, "-o", "whole")
    with pytest.raises(KeyboardInterrupt):
        studio.export(lab, "resumed", 90, "crops", report=interrupt)
    first = min(Path("resumed").rglob("*.png"), key=lambda path: path.name)
    assert "other settings" in run(*CROPS, "--count", 90, "--seed", 1, "-o", "resumed", status=1)
    os.utime(first, (1, 1))
    run(*CROPS, "--count", 90, "-o", "resumed")
    assert next(Path("resumed").rglob(first.name)).stat().st_mtime == 1
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": str(Path(studio.__file__).parents[1])}
    words = ["--master-port=29517", "-m", "studio", *CROPS, "--count", "90", "-o", "sharded"]
    subprocess.run([sys.executable, *launch, *words], env=environment, check=True)
    assert contents("whole") == contents("resumed") == contents("sharded")
    run(*CROPS, "--count", 3, "-o", "few")
    assert contents("few/images").items() < contents("whole/images").items()


def test_stock_ultralytics_trains_on_a_moved_set_from_anywhere(run, tmp_path):
    run("export", "--count", 2, "--grains", 3, "--side", 128, "-o", "here")
    moved = Path("here").rename(tmp_path / "moved away")
    (home := tmp_path / "elsewhere/Ultralytics").mkdir(parents=True)
    (home / "Arial.ttf").touch()
    code = (
        "import sys, ultralytics as u; u.settings.update(sync=False, tensorboard=False); "
        "model = u.YOLO('yolov5n.yaml'); "
        "model.train(data=sys.argv[1], epochs=1, imgsz=64, amp=False, plots=False, save=False); "
        "print('boxes', sum(len(one['cls']) for one in model.trainer.train_loader.dataset.labels))"
    )
    private = {
        "YOLO_CONFIG_DIR": str(home.parent),
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
    }
    command = [sys.executable, "-c", code, moved / "data.yaml"]
    output = subprocess.check_output(command, cwd=home.parent, env=os.environ | private, text=True)
    assert output.endswith("boxes 6\n")


def test_overwriting_takes_away_an_earlier_set_s_labels_but_not_a_user_s(run):
    Path("out").mkdir()
    Path("out/annotations.json").write_text("mine")
    small = ("export", "--count", 1, "--grains", 1, "--side", 128, "-o", "out", "--overwrite")
    run(*small)
    assert Path("out/annotations.json").read_text() == "mine"
    run(*small, "--format", "coco")
    assert not Path("out/labels").exists() and not Path("out/data.yaml").exists()
