import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from palynology.io.tables.csv_file import read_table, write_table
from studio import Studio, prepare
from studio.model.card import BUNDLED, generator_id
from training.data.dataset import load_frames


def old_model(folder, version):
    """The bundled model, with only what that format had."""
    shutil.copytree(BUNDLED, folder, ignore=shutil.ignore_patterns("atlas.*"))
    for part, newer in (("generator", "spines."), ("vectors", "guides")):
        stored = load_file(BUNDLED / f"{part}.safetensors")
        kept = {name: value for name, value in stored.items() if not name.startswith(newer)}
        save_file(kept, folder / f"{part}.safetensors")
    card = json.loads((BUNDLED / "model.json").read_text("utf-8"))
    del card["architecture"]["spine_layer"]
    if version == 1:
        del card["architecture"]["plain_ground"], card["cnn_taxa"], card["draws_frames"]
    card |= {"format": version, "id": generator_id(folder)}
    (folder / "model.json").write_text(json.dumps(card))
    return Studio.load(folder)


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_model_opens_whole(lab, tmp_path, monkeypatch, version):
    monkeypatch.setattr("studio.model.folder._FALLBACK_SAMPLES", 16)
    old, card = old_model(tmp_path / "old", version), lab.model.card
    shape = replace(card.architecture, plain_ground=version > 1, spine_layer=False)
    assert old.model.card == replace(card, architecture=shape, id=old.model.card.id)
    assert old.identify("seed:3:zea_mays").taxon == "zea_mays"
    ours, theirs = (one.grain("seed:3").frame.pixels[48:80, 48:80] for one in (old, lab))
    np.testing.assert_allclose(ours.astype(int), theirs, atol=1)
    assert old.try_edit("seed:1:ricinus_communis", size="+10%").reached == {"size": True}
    space = old.morphospace()
    assert space.real is None and len(space.generated.places) == 16


def test_a_dataset_with_only_the_first_columns_opens(collection, tmp_path):
    prepare(collection / "smooth", tmp_path, resolution=64)
    columns = ["file", "taxon", "source", "box", "found", "unit"]
    columns += ["area", "diameter", "round", "spike", "circularity"]
    whole = load_frames(tmp_path).traits
    write_table(tmp_path / "grains.csv", columns, read_table(tmp_path / "grains.csv"))
    assert load_frames(tmp_path).traits == {name: whole[name] for name in columns[6:]}
