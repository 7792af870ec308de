import json

import numpy as np
import pytest
from PIL import Image

from studio import Latents, PollenError


def test_latent_arithmetic(lab):
    a, b = lab.samples([1, 2])
    np.testing.assert_allclose((sum([a, b]) / 2 - np.float32(0.5) * b).w, (-a * -0.5).w, atol=1e-5)


def test_arithmetic_applies_to_each_of_a_batch(lab):
    batch, vector = lab.samples(range(3)), lab.vectors["size"]
    moved = np.float32(2) * (vector + batch - vector / 2) / 2
    np.testing.assert_allclose(moved.w, batch.w + vector.w / 2, atol=1e-5)
    np.testing.assert_allclose((vector - batch).mean().w, vector.w - batch.w.mean(0), atol=1e-5)
    assert batch[:1].join(batch[1:2], [batch[2]]) == batch
    with pytest.raises(PollenError, match="holds no latents"):
        Latents().mean()


def test_mixing_takes_the_layers_named(lab):
    a, b = lab.samples([1, 2])
    for layers, rows in (("coarse", [0, 1, 2, 3]), ("fine", [8, 9, 10, 11]), ([1, -1], [1, 11])):
        assert np.flatnonzero((a.mix(b, layers).w == b.w).all(1)).tolist() == rows
    for wrong in ("colour", [12], [0.5]):
        with pytest.raises(PollenError, match="name layers as coarse"):
            a.mix(b, wrong)


def test_a_batch_is_saved_and_loaded_whole(lab, run):
    batch = lab.samples([1]).join([lab.preview(lab.render("seed:2"), um_per_px=0.2)])
    batch.save("both.npz")
    again = lab.batch("both.npz")
    np.testing.assert_array_equal(again.w, batch.w)
    assert [(one.kind, one.scale) for one in again] == [(one.kind, one.scale) for one in batch]
    assert len(run("generate", "--latents", "both.npz", "-o", "out", "--json")) == 2
    assert "holds 2 latents" in run("edit", "both.npz", "-o", "a.png", status=1)


def test_a_folder_gives_each_grain_once(lab, tmp_path):
    a, b = lab.samples([1, 2])
    a.save(tmp_path / "a.1.npz")
    for name, grain in (("a.1.png", a), ("a.1.target.png", a), ("b.png", b)):
        grain.picture.save(tmp_path / name)
    assert [one.kind for one in lab.batch(tmp_path)] == ["sampled", "reconstructed"]


def test_another_models_batch_is_projected_from_its_pictures(lab, tmp_path):
    batch = lab.samples([4, 5])
    batch.save(tmp_path / "a.npz")
    stored = dict(np.load(tmp_path / "a.npz"))
    about = json.loads(str(stored["about"])) | {"model": "other"}
    np.savez(tmp_path / "a.npz", **stored | {"about": json.dumps(about), "w": np.zeros((2, 3, 3))})
    with pytest.warns(UserWarning, match="projected anew"):
        again = lab.batch(tmp_path / "a.npz")
    sizes = [[one.traits.diameter for one in latents] for latents in (again, batch)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.03)


def test_latents_and_batches_show_as_pictures_in_jupyter(lab, tmp_path):
    for shown, size in ((lab.sample(), (256, 256)), (lab.samples(range(9)), (2048, 512))):
        (tmp_path / "a.png").write_bytes(shown._repr_png_())
        assert Image.open(tmp_path / "a.png").size == size


def test_batches_add_pair_by_pair(lab):
    first, second = lab.samples([1, 2]), lab.samples([3, 4])
    np.testing.assert_allclose(((first + second) / 2).w, (first.w + second.w) / 2, atol=1e-5)
    np.testing.assert_allclose(sum([first, second, -first]).w, second.w, atol=1e-5)
    with pytest.raises(PollenError, match=r"first\.join\(second\)"):
        first + second[:1]


def test_micrometres_survive_arithmetic_with_grains_in_pixels(lab):
    a, b, c = lab.preview(lab.render("seed:2"), um_per_px=0.2), *lab.samples([7, 8])
    for near in ((a + a) / 2, a + 0.01 * (b - c), a + 0.01 * b - 0.01 * c, 0.01 * b + 0.99 * a):
        assert near.traits.unit == "um"
        assert near.traits.diameter == pytest.approx(a.traits.diameter, rel=0.05)
    assert (b + 0.01 * (a - a)).traits.unit == "px" and b.mix(a, "fine").traits.unit == "um"


@pytest.mark.parametrize("amount", [1e308, -1.5, float("nan")])
def test_a_nudge_beyond_its_range_is_refused(lab, amount):
    with pytest.raises(PollenError, match="1"):
        lab.nudge("seed:1", size=amount)


def test_projections_are_read_without_their_figures(lab, run):
    lab.render("seed:1").calibrated(0.2).save("1.png")
    run("project", "1.png", "--figure", "png", "-o", "fits")
    assert [one.traits.unit for one in lab.batch("fits")] == ["um"]
