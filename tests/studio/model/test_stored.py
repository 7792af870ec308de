"""What users stored opens whole; what is damaged, foreign or newer is refused with its cause."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import studio
from palynology.core.errors import raise_error
from palynology.core.progress import no_progress
from palynology.detection.duplicates import Provenance
from palynology.detection.pipeline import Pipeline
from palynology.detection.splits import split_fields
from studio import PollenError, Studio, read_image
from studio.workflows.prepare import frames_of
from tests.shapes import TAXA
from tests.studio.workflows.test_pellets import MIXES, photograph


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in (Path(__file__).parents[2] / "fixtures").glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_model_draws_and_names_as_its_release_did(stored, collection, version):
    old, then = (
        Studio.load(stored / f"model-{version}"),
        read_image(stored / f"model-{version}.png"),
    )
    for grain in (old.sample(3, "smooth", 0.7), old.grain(stored / f"model-{version}.npz")):
        np.testing.assert_allclose(grain.frame.pixels.astype(int), then.pixels, atol=1)
        assert (grain.scale, grain.kind, old.model.card.id) == (
            then.scale,
            then.kind,
            then.model_id,
        )
    chances = json.loads((stored / f"model-{version}.json").read_bytes())["chances"]
    assert old.model.cnn.probabilities([then.pixels])[0] == pytest.approx(chances, abs=1e-3)
    assert old.taxa == ["smooth", "Épineux"]
    assert list(old.vectors) == ["size", "spike", "round"] + ["mine"] * (version == 3)
    assert np.isfinite(old.preview(collection / "smooth/0.png").w).all()


def test_latents_keep_their_names_and_outlive_their_model(stored, lab):
    old = Studio.load(stored / "model-3")
    batch = old.batch(stored / "latents-2.npz")
    assert [one.name for one in batch] == ["één", "two"]
    np.testing.assert_allclose(batch.w, old.samples([1, 2]).w, atol=1e-4)
    (picture,) = studio.read_latents(stored / "latent-1.npz", lab.model)
    with pytest.warns(UserWarning, match="projected anew"):
        traits = lab.grain(stored / "latent-1.npz").traits
    assert (traits.unit, traits.diameter) == (
        "um",
        pytest.approx(lab.measure(picture).diameter, rel=0.08),
    )


def test_a_latent_keeps_its_photograph_in_any_model(stored, lab):
    (grain,) = studio.read_latents(stored / "latent-3.npz", Studio.load(stored / "model-3").model)
    (picture,) = studio.read_latents(stored / "latent-3.npz", lab.model)
    for one in (grain.picture, picture):
        np.testing.assert_array_equal(one.pixels, read_image(stored / "latent-3.png").pixels)
        assert one.photograph and one.scale.um_per_px == pytest.approx(0.125)  # Enlarged by two.


def test_a_dataset_and_a_set_open(stored, fields):
    frames = frames_of(stored / "dataset-1", None, None, no_progress, raise_error)
    assert (frames.taxa, frames.framing.unit) == ({"smooth": 4, "Épineux": 4}, "um")
    assert all(25 < size < 65 for size in frames.traits["diameter"])
    (slide,) = split_fields(fields, synthetic=stored / "export-1").synthetic
    assert len(slide.annotations) == 2 and len(Provenance.read(stored / "export-1").signatures) == 3


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_pipeline_detects(stored, fields, tiny_networks, tmp_path, monkeypatch, version):
    monkeypatch.chdir(tiny_networks[3].parent)  # The later ones name a folder `dino`.
    pipeline = Pipeline(stored / f"pipeline-{version}")
    named = pipeline.name(read_image(fields / "test/12.png").pixels, np.array([[9, 9, 70, 70, 1]]))
    assert pipeline.settings.taxa == list(TAXA) and named[0].taxon in TAXA
    studio.detect(fields / "test/12.png", stored / f"pipeline-{version}", tmp_path)
    assert len(studio.read_table(tmp_path / "counts.csv")) >= 1


def test_a_classifier_and_a_pellet_model_name(stored, collection, tmp_path):
    classifier = studio.Classifier.load(stored / "classifier-1")
    for folder, taxon in (("smooth", "smooth"), ("Spiny one", "Épineux")):
        assert classifier.identify(read_image(collection / folder / "0.png")).taxon == taxon
    Image.fromarray(photograph(MIXES["Bea"], 9)[0]).save(tmp_path / "a.png")
    (row,) = studio.predict_pellets(tmp_path / "a.png", stored / "pellets-1", tmp_path / "out")
    assert row["producer"] == "Bea"


USES = {
    "model-3/model.json": lambda at, image: Studio.load(at).preview(image).picture,
    "pipeline-1/pipeline.json": lambda at, image: studio.detect(image, at, "out", overwrite=True),
    "dataset-1/framing.json": lambda at, _: frames_of(at, None, None, no_progress, raise_error),
    "classifier-1/classifier.json": lambda at, image: studio.Classifier.load(at).identify(
        read_image(image)
    ),
    "pellets-1/pellets.json": lambda at, image: studio.predict_pellets(
        image, at, "out", overwrite=True
    ),
}


@pytest.fixture
def document(request, stored, collection, tmp_path, monkeypatch):
    """A copy of a stored folder's description, and a call that uses that folder."""
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree((stored / request.param).parent, Path("mine"))
    return folder / Path(request.param).name, lambda: USES[request.param](
        folder, collection / "smooth/0.png"
    )


@pytest.mark.parametrize("document", USES, indirect=True)
def test_a_bad_folder_is_refused_with_its_cause(document):
    path, use = document
    text = path.read_text("utf-8")
    for content, cause in {
        text[: len(text) // 2]: "cut short",
        json.dumps(json.loads(text) | {"format": 99}): "newer Pollen Studio",
        '{"format": "layers-model"}': "not written by Pollen Studio",
        "[" * 100_000: "damaged",
    }.items():
        path.write_text(content, "utf-8")
        with pytest.raises(PollenError, match=f"{path.name}: .*{cause}"):
            use()
    path.write_text(text, "utf-8")
    for weights in path.parent.glob("*.safetensors"):
        whole = weights.read_bytes()
        weights.write_bytes(whole[:-9])
        with pytest.raises(PollenError, match=f"{weights.name}: .*cut short"):
            use()
        weights.write_bytes(whole)


def places(content):
    """Every container in a document, with each of its first keys."""
    keys = list(content) if isinstance(content, dict) else range(min(1, len(content)))
    for key in keys:
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places(content[key])


@pytest.mark.parametrize("document", USES, indirect=True)
def test_no_wrong_value_in_a_description_ends_in_a_traceback(document):
    (path, use), rng, refused = document, np.random.default_rng(0), 0
    content, wrongs = json.loads(path.read_bytes()), [None, "x", -1, 0, [], {}, 1e300]
    for holder, key in list(places(content)):
        right, holder[key] = holder[key], wrongs[rng.integers(len(wrongs))]
        path.write_text(json.dumps(content))
        try:
            use()
        except PollenError as error:
            refused += str(error).startswith("mine")
        holder[key] = right
    assert refused > 0.7 * len(list(places(content)))


def test_a_bad_latent_is_refused_with_its_cause(lab, tmp_path):
    lab.sample(1).save(path := tmp_path / "a.npz")
    whole, parts = path.read_bytes(), dict(np.load(path))
    about = json.loads(str(parts["about"]))
    for change, cause in [
        ({"about": json.dumps(about | {"format": 99})}, "newer Pollen Studio"),
        ({"about": json.dumps(about | {"unit": "mm"})}, "damaged"),
        ({"about": json.dumps(about | {"model": "other"}), "picture": np.zeros(5)}, "damaged"),
        ({"w": parts["w"] * np.nan}, "damaged"),
        ({"about": np.array([print], object)}, "not a Pollen Studio latent"),
    ]:
        np.savez(path, **parts | change)
        with pytest.raises(PollenError, match=cause):
            lab.grain(path)
    for content in (b"", whole[:2000], whole[:-5], b"some text"):
        path.write_bytes(content)
        with pytest.raises(PollenError, match=r"a\.npz: not a"):
            lab.grain(path)
