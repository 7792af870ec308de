import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from studio import PollenError, Studio, read_image
from studio.model.card import BUNDLED


def test_bundled_weights_stay_under_45_mb():
    files = [*BUNDLED.iterdir(), *BUNDLED.parents[1].glob("*/weights/*")]
    assert sum(file.stat().st_size for file in files) < 45e6


def test_the_examples_of_the_scripting_guide_run(lab, tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    lab.render("seed:3").save("grain.png")
    for state, taxon in (("dry", "poaceae_sp"), ("hydrated", "zea_mays")):
        Path(state).mkdir()
        lab.samples(range(3), taxon).save(f"{state}/grains.npz")
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)), {})
    assert read_image("between.png").kind == "edited"


def test_samples_are_named_as_asked(lab):
    taxa = lab.taxa[::4]
    assert np.mean([lab.identify(lab.sample(0, taxon)).taxon == taxon for taxon in taxa]) > 0.7


def test_seeds_follow_the_training_frequencies(lab):
    counts, trained = (
        Counter(lab.model.labels(range(5000, 7000))),
        list(lab.model.card.taxa.values()),
    )
    assert [counts[label] for label in range(len(trained))] == pytest.approx(
        np.multiply(trained, 2000 / sum(trained)), abs=3
    )


def test_a_saved_latent_and_its_png_redraw_and_measure_alike(lab, tmp_path):
    grain = lab.sample(4) + 0.3 * lab.vectors["size"]
    grain.save(tmp_path / "a.npz")
    grain.picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(lab.render(tmp_path / "a.npz").pixels, grain.picture.pixels)
    assert lab.measure(tmp_path / "a.png") == lab.measure(tmp_path / "a.npz") == lab.measure(grain)


def test_a_generator_that_was_changed_is_refused(tmp_path):
    weights = shutil.copytree(BUNDLED, tmp_path / "model") / "generator.safetensors"
    weights.write_bytes(weights.read_bytes()[:-2] + b"\1\1")
    with pytest.raises(PollenError, match="not the one"):
        Studio.load(weights.parent)
