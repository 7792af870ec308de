import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import Image

from palynology.nn import checkpoints
from studio import Studio, list_collection, prepare, train
from training.classifiers.fit import fit

TOY = ("--width", "8", "--batch", "4")
EAGER = """
import palynology.nn.checkpoints, studio.cli, training.monitor
palynology.nn.checkpoints.EVERY_S, training.monitor.CPU_SAMPLES = 0, 16
studio.cli.main()
"""


@pytest.fixture(scope="module")
def frames(collection, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    prepare(collection, folder, resolution=64)
    return folder


def test_a_killed_run_ends_in_the_same_model_as_an_unbroken_one(run, frames, monkeypatch):
    monkeypatch.setattr(checkpoints, "EVERY_S", 0)
    options = ["train", str(frames), "--kimg", "0.016", *TOY, "--json", "-o"]
    with subprocess.Popen([sys.executable, "-c", EAGER, *options, "killed"]) as process:
        while (
            process.poll() is None
            and not Path("killed/in-progress/checkpoint.safetensors").exists()
        ):
            time.sleep(0.02)
        process.kill()
    assert Path("killed/in-progress/checkpoint.safetensors").exists()
    assert process.returncode != 0 and not Path("killed/model.json").exists()
    assert run(*options, "killed") == run(*options, "whole")
    assert sorted(path.name for path in Path("killed").iterdir()) == sorted(
        ["logs", "samples", "model.json", "photographs.json", "references.safetensors"]
        + [
            f"{part}.safetensors"
            for part in ("contour", "contour.caution", "cnn.caution", "prints")
        ]
        + [
            f"{part}.safetensors"
            for part in ("generator", "encoder", "critic", "trunk", "cnn", "vectors", "atlas")
        ]
    )


def test_ctrl_c_while_the_cnn_trains_loses_nothing(frames, tmp_path, monkeypatch):
    def longer(folder, about, examples, budget, *rest, **options):
        fit(folder, about, examples, type(budget)(images=96), *rest, **options)

    def report(stage, done):
        stages.append((stage, done))
        if interrupt and stage == "Training the taxon CNN" and done > 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "EVERY_S", 0)
    monkeypatch.setattr("studio.workflows.train.fit", longer)
    settings = {"kimg": 0.004, "width": 8, "batch": 4, "report": report}
    interrupt, stages = True, []
    with pytest.raises(KeyboardInterrupt):
        train(frames, tmp_path, **settings)
    interrupt, stages = False, []
    train(frames, tmp_path, **settings)
    trained = [(stage, done) for stage, done in stages if stage.startswith("Training")]
    assert trained[:2] == [("Training the generator", 1), ("Training the taxon CNN", 2 / 3)]


def test_under_torchrun_the_first_worker_writes_one_model(frames, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    words = ["train", str(frames), "--kimg", "0.016", *TOY, "--json", "-o", str(tmp_path)]
    command = [sys.executable, *launch, "-m", "studio", *words]
    card = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    assert card["kimg"] == 0.016 and Studio.load(tmp_path).model.card.id == card["id"]


def test_a_grey_unbalanced_collection_trains_without_its_labels(run, collection):
    for path in [*collection.glob("Spiny one/*"), min(collection.glob("smooth/*"))]:
        (folder := Path("grey", path.parent.name)).mkdir(parents=True, exist_ok=True)
        for turn in (0, 90) if "Spiny" in folder.name else (0,):
            Image.open(path).convert("L").rotate(turn).save(folder / f"{turn}-{path.name}")
    options = ("--from", "bundled", "--kimg", 0.008, "--unlabelled", "--json")
    card = run("train", "grey", "-o", "model", *options)
    assert card["taxa"] == {} and card["cnn_taxa"] == ["Spiny one", "smooth"]
    lab = Studio.load("model")
    pixels = lab.render("seed:1").pixels
    assert (pixels == pixels[..., :1]).all() and pixels.std() > 5
    assert lab.identify(collection / "smooth/1.png").likeliest in card["cnn_taxa"]


def test_a_zip_of_the_folder_of_taxa_has_those_taxa(collection, tmp_path):
    path = shutil.make_archive(tmp_path / "grains", "zip", collection.parent, collection.name)
    assert set(list_collection(path)) == {"Spiny one", "smooth"}
