import numpy as np
import pytest

from palynology.images import read_image
from tests.shapes import draw, ellipse, paint


def test_refining_improves_on_the_encoder_and_blanks_keep_their_place(lab):
    pictures = [paint([], (90, 90)), lab.render("seed:5")]
    (_, guess), (blank, refined) = lab.fit(pictures, steps=0), lab.fit(pictures)
    assert blank is None
    assert refined.psnr_db > max(guess.psnr_db, 25)


def test_a_calibrated_grain_keeps_its_true_size_in_an_uncalibrated_model(lab):
    traits = lab.measure(lab.project(draw(ellipse(1.2), 100, noise=2), um_per_px=0.3))
    assert (traits.unit, traits.diameter) == ("um", pytest.approx(30, rel=0.08))


def test_what_the_model_cannot_draw_is_a_poor_fit(lab):
    picture = draw(ellipse(), 100, colour=(0, 200, 0))
    squares = (np.indices(picture.pixels.shape[:2]) // 12).sum(0) % 2 == 0
    picture.pixels[squares & (picture.pixels[..., 0] == 0)] = 0
    assert [fit.poor for fit in lab.fit([picture, lab.render("seed:5")])] == [True, False]


def test_real_grains_are_rebuilt(lab, data):
    taxa = ("cosmos_caudatus", "serjania_erecta", "ricinus_communis", "cissus_spinosa")
    originals = [read_image(min((data / "pollen73s" / "test" / taxon).iterdir())) for taxon in taxa]
    fits = lab.fit(originals)
    rebuilt = [lab.measure(fit.latent) for fit in fits]
    assert np.median([fit.psnr_db for fit in fits]) > 25
    assert [traits.diameter for traits in rebuilt] == pytest.approx(
        [lab.measure(picture).diameter for picture in originals], rel=0.1
    )
    assert rebuilt[0].spike > max(traits.spike for traits in rebuilt[1:])
