"""The whole studio at toy size, through its commands."""

from pathlib import Path

import pytest

from palynology.io.tables.csv_file import read_table
from studio import read_image


def test_train_project_edit_score_export_retrain_detect(
    run, lab, tiny_networks, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    taxa = ["cissus_spinosa", "cosmos_caudatus"]
    run(
        "export",
        "--format",
        "crops",
        "--count",
        16,
        "--taxon",
        taxa[0],
        "--taxon",
        taxa[1],
        "-o",
        "crops",
    )
    assert run("prepare", "crops/images", "-o", "frames", "--json") == {
        "frames": 16,
        "without_grain": 0,
    }

    card = run("train", "frames", "-o", "model", "--from", "bundled", "--kimg", 0.048, "--json")
    assert list(card["taxa"]) == taxa
    assert card["id"] != lab.model.card.id
    assert list(Path("model/samples").glob("*.png"))
    mine = ("--model", "model")

    images = [min(Path("crops/images", taxon).iterdir()) for taxon in taxa]
    assert all(
        row["psnr_db"] > 22 for row in run("project", *images, "-o", "fits", *mine, "--json")
    )
    first, second = (f"fits/{image.stem}.npz" for image in images)
    steps = run("interpolate", first, second, "--steps", 5, "-o", "strip.png", *mine, "--json")
    assert {step["likeliest"] for step in steps} <= set(taxa)
    assert steps[0]["spike"] < steps[-1]["spike"]
    edit = run("edit", first, "--spike", "+1sd", "-o", "spinier.png", *mine, "--json")
    assert edit["measured"]["spike"] > edit["before"]["spike"]
    assert run("measure", "spinier.png", "--json")[0]["spike"] == pytest.approx(
        edit["measured"]["spike"]
    )
    assert read_image("spinier.png").model_id == card["id"]

    scoring = ("score", "--real", "frames", "--samples", 16, *tiny_networks, "--json")
    scores = run(*scoring, *mine, "-o", "scores")
    assert 0 < scores["fid"] < run(*scoring)["fid"]
    assert 0 <= scores["js_bits"] < 1

    run(
        "export",
        "--format",
        "yolo",
        "--count",
        12,
        "--grains",
        6,
        "--side",
        192,
        "-o",
        "slides",
        *mine,
    )
    report = run("retrain", "slides", "--steps", 3, *tiny_networks[2:], "-o", "pipeline", "--json")
    assert report["training_fields"] == 12
    counts = run("detect", "slides/images", "--pipeline", "pipeline", "-o", "found", "--json")
    rows = read_table(Path("found/detections.csv"))
    assert sum(counts.values()) == len(rows) > 0
    assert all(
        0 <= float(row["x0"]) < float(row["x1"]) <= 192 and row["taxon"] in taxa for row in rows
    )
    assert not (tmp_path / "config" / "Ultralytics").exists()
