import json
import shutil
import socket
from pathlib import Path

import pytest
import torch
import transformers
from PIL import Image

import studio
from palynology.classification.taxon_cnn import TaxonCNN
from palynology.detection import yolo
from palynology.detection.detector import BUNDLED_WEIGHTS
from palynology.detection.duplicates import Provenance, signature_of
from palynology.detection.pipeline import embedder
from palynology.detection.splits import split_fields
from palynology.io.labels import coco, read_fields
from palynology.io.tables.csv_file import read_table
from palynology.nn.tensors import save_weights
from studio.model.card import BUNDLED
from studio.reports.proof import verdict_of
from tests.shapes import TAXA, ellipse, labelled_field, paint, placed


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went online"))


def test_a_retrained_pipeline_reports_and_counts(run, fields, tiny_networks):
    run("export", "--count", 1, "--grains", 4, "--side", 192, "-o", "foreign")
    options = ("--synthetic", "foreign", "--steps", 4, *tiny_networks[2:])
    report = run("retrain", fields, *options, "-o", "p", "--json")
    assert report["threshold_from"] == "val" and report["training_fields"] == 10 + 1
    assert json.loads(Path("p/pipeline.json").read_text())["settings"]["taxa"] == list(TAXA)
    assert report["test"]["grains"] == 18 and report["test"]["map50"] > 0.9
    stored, page = json.loads(Path("p/report.json").read_text()), Path("p/report.html").read_text()
    assert stored["silhouette"] > 0.3 and stored["mosaics"]["taxon_accuracy"] > 0.7
    assert [row["iou"] for row in stored["nms"]] == [0.3, 0.5, 0.65, 0.8]
    assert "Trigona &lt;b&gt;" in page and "<b>" not in page and "http" not in page

    Path("p").rename("moved")
    photographs = shutil.copytree(fields / "test", "photographs")
    labelled_field(Path("16.png"), 16)
    Image.open("16.png").resize((1720, 1400)).save("photographs/larger.jpg")
    trap = ("--honey", "--sweeps", 4, "--field-mm", 0.45)
    counts = run("detect", photographs, "--pipeline", "moved", *trap, "-o", "found", "--json")
    assert counts == {"=Rotunda": 18, "Trigona <b>": 6}
    first, second = read_table("found/summary.csv")
    assert (first["frequency_class"], second["frequency_class"]) == ("predominant", "secondary")
    assert float(first["share_low"]) < 0.75 < float(first["share_high"])
    assert float(first["per_m3"]) == pytest.approx(18 * 0.54, abs=0.01)
    assert "'=Rotunda" in Path("found/detections.csv").read_text()
    assert len(list(Path("found/overlays").iterdir())) == 4
    assert "--field-mm" in run("detect", photographs, "--sweeps", 4, "-o", "other", status=1)


def test_a_set_is_refused_if_its_generator_or_backgrounds_saw_the_test(run, fields, tiny_networks):
    run("prepare", fields / "test", "--resolution", 64, "-o", "frames")
    run("prepare", "frames", "--like", "bundled", "-o", "again")
    run("train", "again", "--from", "bundled", "--kimg", 0.008, "--unlabelled", "-o", "model")
    slides = ("export", "--count", 1, "--grains", 2, "--side", 128)
    run(*slides, "--model", "model", "-o", "leaky")
    run(*slides, "--backgrounds", fields / "test", "-o", "pasted")
    run(*slides, "--backgrounds", fields / "train", "-o", "clean")
    Path("resaved").mkdir()
    for field in (test := read_fields(fields / "test")):
        Image.open(field.path).save(Path("resaved", field.path.name).with_suffix(".jpg"))
    shutil.copy(fields / "test/annotations.json", "resaved")
    for made in ("leaky", "pasted"):
        sources = (fields / "train", "--test", "resaved", "--synthetic", made)
        error = run("retrain", *sources, *tiny_networks[2:], "-o", "p", status=1)
        assert "saw this photograph" in error
    assert "saw this" in run(
        "prove", fields, "--generator", "model", *tiny_networks[2:], "-o", "p", status=1
    )
    assert not any(Provenance.read(BUNDLED).among(list(map(signature_of, test))))
    with pytest.warns(UserWarning, match="saw every photograph"):
        splits = split_fields(fields, synthetic="clean")
    assert [len(part) for part in vars(splits).values()] == [12, 0, 3, 1]


def test_a_proof_resumes_and_compares_three_arms(fields, tiny_networks, tmp_path):
    def interrupt(stage, done):
        if stage == "Cutting out real grains":
            raise KeyboardInterrupt

    coco.write(tmp_path, read_fields(fields / "train")[:2], list(TAXA))
    small = {"minutes": 0.15, "slides": 1, "steps": 1, "seeds": 2, "detector": "bundled"}
    options = small | {"test": fields / "test", "dino": tiny_networks[3]}
    with pytest.raises(KeyboardInterrupt):
        studio.prove(tmp_path, tmp_path / "proof", **options, report=interrupt)
    stages = set()
    result = studio.prove(
        tmp_path, tmp_path / "proof", **options, report=lambda stage, _: stages.add(stage)
    )
    assert "Training the arms" in stages and "Exporting" not in stages
    assert {arm: len(runs) for arm, runs in result["runs"].items()} == dict.fromkeys(
        result["arms"], 2
    )
    assert result["arms"]["real"]["ap50"]["mean"] > 0.9
    assert (
        len(Provenance.read(tmp_path / "proof/synthetic").signatures)
        == len(Provenance.read(BUNDLED).signatures) + 2
    )
    kept = sorted(path.name for path in (tmp_path / "proof").iterdir())
    assert kept == ["generator", "pipeline", "report.html", "synthetic", "verdict.json"]


@pytest.mark.parametrize(
    ("synthetic", "words"),
    [
        (0.8, ["helped", "closes the shortfall by 50%", "better than"]),
        (0.61, ["no clear difference", "worse than"]),
        (0.5, ["made the pipeline worse", "widens the shortfall by 25%"]),
    ],
)
def test_the_verdict_follows_the_figures(synthetic, words):
    names = ("map50", "map50_95", "ap50", "f1", "taxon_accuracy")
    means = {"real": 0.6, "copy_paste": 0.7, "synthetic": synthetic}
    runs = {
        arm: [dict.fromkeys(names, mean + luck) for luck in (-0.01, 0, 0.01)]
        for arm, mean in means.items()
    }
    assert all(part in verdict_of(runs)["verdict"] for part in words)


def test_a_pipeline_in_format_1_still_detects(fields, tmp_path):
    cnn = TaxonCNN(2)
    torch.nn.init.zeros_(cnn.head[2].weight)
    cnn.head[2].bias.data = torch.tensor([0.0, 5.0])
    save_weights(cnn, tmp_path / "classifier.safetensors")
    shutil.copy(BUNDLED_WEIGHTS, tmp_path)
    settings = {"detector": "yolo12t", "side": 640, "threshold": 0.5, "taxa": ["a", "b"]}
    (tmp_path / "pipeline.json").write_text(json.dumps({"format": 1, "settings": settings}))
    assert studio.detect(fields / "test", tmp_path, tmp_path / "found") == {"b": 18}


@pytest.mark.parametrize("kind", ["ViT", "ConvNext"])
def test_dinov3_embeds(tmp_path, fields, kind):
    shape = {
        "ViT": {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2},
        "ConvNext": {"hidden_sizes": [8, 8, 8, 32], "depths": [1] * 4},
    }
    config = getattr(transformers, f"DINOv3{kind}Config")(**shape[kind])
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path)
    pixels = studio.read_image(fields / "test/12.png").pixels
    assert embedder(str(tmp_path))(pixels[None, :112, :112]).shape == (1, 32)


def test_a_pipeline_outlives_its_dino_folder_and_knows_no_stranger(run, fields, tiny_networks):
    shutil.copytree(tiny_networks[3], "dino")
    run("retrain", fields / "test", "--steps", 2, "--threshold", 0.3, "--dino", "dino", "-o", "p")
    shutil.rmtree("dino")
    grains = [placed(ellipse(1.5), 36, (70 + 90 * n, 60 + 70 * n), n) for n in range(4)]
    paint(grains, (430, 350), colour=(10, 30, 20), noise=2).save("foreign.png")
    assert run("detect", "foreign.png", "--pipeline", "p", "-o", "a", "--json") == {"unknown": 4}


def test_a_file_of_weights_is_read_from_where_it_lies(tmp_path):
    (folder := tmp_path / "Anna's weights").mkdir()
    torch.save({"model": (network := yolo.build("yolo11n"))}, folder / "yolo11n.pt")
    layout, weights = yolo.pretrained(folder / "yolo11n.pt")
    assert layout == "yolo11n"
    torch.testing.assert_close(weights, network.state_dict())
