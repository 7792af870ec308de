import json
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from timm.models._hub import save_for_hf

from palynology.io.labels import coco
from studio import Studio
from studio.cli import main
from tests import shapes

os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # For the commands that tests start.
if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has a core; so do the commands that it runs.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    """The longest test goes first, or one worker would be left alone with it."""
    items.sort(key=lambda item: item.path.name != "test_chain.py")


@pytest.fixture(scope="session")
def lab():
    return Studio.load()


@pytest.fixture(scope="session")
def data():
    if "POLLEN_DATA" not in os.environ:
        pytest.skip("POLLEN_DATA does not name the real data")
    return Path(os.environ["POLLEN_DATA"])


@pytest.fixture(scope="session")
def collection(tmp_path_factory):
    """Two taxa of six drawn grains each."""
    folder, rng = tmp_path_factory.mktemp("collection"), np.random.default_rng(0)
    for taxon, shape, diameter in (
        ("Spiny one", shapes.spiny(), 110),
        ("smooth", shapes.ellipse(1.4), 60),
    ):
        (folder / taxon).mkdir()
        for index in range(6):
            picture = shapes.draw(
                shape, diameter * rng.uniform(0.85, 1.15), rng.uniform(0, 3), noise=2
            )
            picture.save(folder / taxon / f"{index}.png")
    return folder


@pytest.fixture(scope="session")
def tiny_networks(tmp_path_factory):
    """Options for `score`: small random networks, loaded by the same code as Inception and DINO."""
    folder = tmp_path_factory.mktemp("networks")
    torch.manual_seed(0)
    save_for_hf(timm.create_model("test_resnet"), folder / "net", safe_serialization=True)
    shape = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 56}
    model = transformers.Dinov2Model(transformers.Dinov2Config(layerscale_value=10.0, **shape))
    model.save_pretrained(folder / "dino")
    return "--network", f"local-dir:{folder / 'net'}", "--dino", folder / "dino"


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    """Labelled fields of two drawn taxa: twelve to train on, and three to test on."""
    folder = tmp_path_factory.mktemp("fields")
    for split, seeds in (("train", range(12)), ("test", range(12, 15))):
        (folder / split).mkdir()
        made = [shapes.labelled_field(folder / split / f"{seed}.png", seed) for seed in seeds]
        coco.write(folder / split, made, list(shapes.TAXA))
    return folder


@pytest.fixture(autouse=True)
def _private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def _small_fixed_costs(monkeypatch):
    """A toy run would spend most of its time on these."""
    monkeypatch.setattr("training.monitor.CPU_SAMPLES", 16)
    monkeypatch.setattr("training.classifiers.fit._MAX_VIEWS", 2)
    monkeypatch.setattr("studio.model.references._MAX_STEPS", 8)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder. Returns its output, or its errors if it should fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert ending.value.code == status, err
        return err if status else json.loads(out) if "--json" in arguments else out

    return run
