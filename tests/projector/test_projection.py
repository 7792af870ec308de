import numpy as np
import pytest
import torch

from benchmarks.projection import crop
from palynology.io.collection import list_specimens
from palynology.io.images import read_image
from studio import PollenError
from tests.shapes import draw, ellipse, paint


def test_refining_improves_on_the_encoder_and_blanks_keep_their_place(lab):
    pictures = [paint([], (90, 90)), lab.render("seed:5")]
    (_, guess), (blank, refined) = lab.fit(pictures, steps=0), lab.fit(pictures)
    assert blank is None
    assert refined.psnr_db > max(guess.psnr_db, 25) and not refined.poor


def test_a_batch_on_several_cores_keeps_its_order(lab):
    pictures, threads = lab.samples(range(3)).pictures, torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        together = lab.fit(pictures, steps=1)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    alone = [lab.fit([picture], steps=1)[0].mismatch for picture in pictures]
    assert [fit.mismatch for fit in together] == pytest.approx(alone, abs=0.005)


def test_a_calibrated_grain_keeps_its_true_size_in_an_uncalibrated_model(lab):
    traits = lab.measure(lab.project(draw(ellipse(1.2), 100, noise=2), um_per_px=0.3))
    assert (traits.unit, traits.diameter) == ("um", pytest.approx(30, rel=0.03))


def test_what_the_model_cannot_draw_is_a_poor_fit(lab):
    picture = draw(ellipse(), 100, colour=(0, 200, 0))
    confetti = np.random.default_rng(0).choice([0, 255], (13, 13, 3)).repeat(10, 0).repeat(10, 1)
    inside = picture.pixels[..., 0] == 0
    picture.pixels[inside] = confetti[inside]
    with pytest.warns(UserWarning, match="poor fit: it is not a grain, or one beyond"):
        lab.project(picture)


def test_a_preview_needs_a_grain_too(lab):
    assert lab.identify(lab.preview(lab.render("seed:2:zea_mays"))).taxon == "zea_mays"
    with pytest.raises(PollenError, match="no grain found"):
        lab.preview(paint([], (90, 90)))


def test_a_projected_latent_alone_redraws_its_picture(lab, tmp_path):
    grain = lab.fit([draw(ellipse(1.5), noise=2)], steps=3)[0].latent
    grain.save(tmp_path / "a.npz")
    stored = dict(np.load(tmp_path / "a.npz"))
    np.savez(tmp_path / "a.npz", **stored | {"picture": 0 * stored["picture"]})
    np.testing.assert_array_equal(lab.grain(tmp_path / "a.npz").frame.pixels, stored["picture"])


def test_real_grains_are_rebuilt(lab, data):
    taxa = ("cosmos_caudatus", "serjania_erecta", "ricinus_communis", "cissus_spinosa")
    originals = [read_image(min((data / "pollen73s" / "test" / taxon).iterdir())) for taxon in taxa]
    fits = lab.fit(originals)
    rebuilt = [lab.measure(fit.drawing) for fit in fits]
    assert np.median([fit.psnr_db for fit in fits]) > 25
    assert [traits.diameter for traits in rebuilt] == pytest.approx(
        [lab.measure(picture).diameter for picture in originals], rel=0.03
    )
    assert rebuilt[0].spike > max(traits.spike for traits in rebuilt[1:])


def test_another_laboratorys_grains_are_rebuilt(lab, data):
    specimens = list_specimens(data / "cretan-fields" / "val")
    fits = lab.fit([crop(specimens[0]), crop(specimens[-1])])
    assert min(fit.psnr_db for fit in fits) > 22
    assert max(abs(fit.diameter_error) for fit in fits) < 0.03
