"""A projected grain carries its photograph through edits, morphs, arithmetic and files."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from studio import Latents, Picture, PollenError, grid, read_image, read_latents
from tests.shapes import BRIGHT, draw, ellipse, paint, placed, polar

ANGLES = np.linspace(0, 2 * np.pi, 720, endpoint=False)
BEAN = polar(0.5 + 0.08 * np.cos(2 * ANGLES) + 0.03 * np.sin(3 * ANGLES), ANGLES)


def porate(shape, diameter, pores, turn=0.0):
    """A grain with small pale pores at these places, which are in diameters."""
    picture = draw(shape, diameter, turn, noise=1)
    side = len(picture.pixels)
    discs = [placed(0.06 * ellipse() + pore, diameter, (side / 2,) * 2, turn) for pore in pores]
    holes = paint(discs, (side, side), (0, 0, 0), (1, 1, 1)).pixels
    return Picture(np.where(holes, np.uint8(BRIGHT), picture.pixels))


def pores_of(latent):
    """Return the brightness of each pale spot on the face."""
    green, body = latent.picture.pixels[..., 1], latent.outline.body
    face = np.hypot(*(np.indices(green.shape).T - body.centre[::-1]).T) < 0.3 * body.diameter
    labels, count = ndimage.label(face & (green > 95))
    return ndimage.maximum(green, labels, np.arange(count) + 1)


@pytest.fixture(scope="module")
def photograph():
    return porate(BEAN, 200, [(0.2, 0), (-0.2, 0.05), (0, -0.2)], turn=0.7).calibrated(0.2)


@pytest.fixture(scope="module")
def fit(lab, photograph):
    return lab.fit([photograph], steps=8)[0]


@pytest.fixture(scope="module")
def other(lab):
    return lab.preview(porate(ellipse(1.1), 150, [(0.1, 0.2), (-0.15, -0.15)], turn=2), 0.2)


def test_an_unedited_grain_is_its_photograph_but_w_alone_is_not(fit, photograph):
    picture, alone = fit.latent.picture, fit.drawing
    np.testing.assert_array_equal(picture.pixels, fit.target.pixels)
    assert picture.scale.um_per_px == pytest.approx(0.2) and picture.photograph
    assert alone.pixels.shape == picture.pixels.shape and not alone.photograph
    assert not fit.poor and "loses its pores" in fit.without_photograph.fault


@pytest.mark.parametrize(
    ("trait", "there", "back"),
    [("size", "+25%", "-20%"), ("round", "-1sd", "+1sd"), ("spike", "+1sd", "-1sd")],
)
def test_edits_keep_the_pores_and_can_be_taken_back(lab, fit, trait, there, back):
    result = lab.try_edit(fit.latent, **{trait: there})
    assert result.reached[trait] and not result.notes
    assert (pores_of(result.latent) > 190).sum() == 3
    assert result.latent.picture.scale == fit.latent.picture.scale
    returned = lab.edit(result.latent, **{trait: back})
    np.testing.assert_array_equal(returned.picture.pixels, fit.target.pixels)


def test_a_quarter_larger_looks_a_quarter_larger_and_w_alone_follows(lab, fit):
    for grain in (fit.latent, lab.sample(1, "ricinus_communis")):
        larger = lab.edit(grain, size="+25%")
        assert larger.outline.body.diameter / grain.outline.body.diameter == pytest.approx(
            1.25, rel=0.02
        )
        assert lab.measure(larger.frame).diameter > 1.1 * lab.measure(grain.frame).diameter


def test_a_morph_joins_two_photographs_without_showing_both_faintly(lab, fit, other):
    path = lab.interpolate(fit.latent, other, steps=7)
    assert [len(pores_of(end)) for end in (path[0], path[-1])] == [3, 2]
    assert all(step.picture.photograph for step in path)
    assert np.median(np.concatenate([pores_of(step) for step in path[2:5]])) > 180
    sizes = [step.traits.diameter for step in path]
    assert sizes == pytest.approx(np.geomspace(sizes[0], sizes[-1], 7), rel=0.02)


def test_a_turned_copy_has_nearly_the_same_latent(lab, fit, photograph, other):
    turned = lab.fit([Picture(np.rot90(photograph.pixels).copy(), photograph.scale)], steps=8)[
        0
    ].latent
    assert (fit.latent.turn - turned.turn) % 360 == pytest.approx(90, abs=2)
    assert np.linalg.norm(turned.w - fit.latent.w) < 0.25 * np.linalg.norm(other.w - fit.latent.w)
    mean, own = ((fit.latent + turned) / 2).traits, fit.latent.traits
    assert (mean.diameter, mean.elongation) == pytest.approx(
        (own.diameter, own.elongation), rel=0.02
    )


def test_a_mean_has_the_mean_size_and_a_direction_brings_no_detail(lab, fit, other):
    grains = Latents([fit.latent, other, lab.preview(draw(BEAN, 170, 4), 0.2)])
    sizes = [grain.traits.diameter for grain in grains]
    assert grains.mean().traits.diameter == pytest.approx(np.mean(sizes), rel=0.02)
    assert len(pores_of(fit.latent + 0.3 * (other - grains[2]))) == 3


def test_a_file_redraws_the_picture_and_can_leave_the_photograph_out(lab, fit, other, tmp_path):
    grains = Latents(
        [lab.edit(fit.latent, spike=0.8), (fit.latent + other) / 2, fit.latent.without_photograph]
    )
    grains.save(tmp_path / "all.npz")
    for saved, read in zip(grains, read_latents(tmp_path / "all.npz", lab.model), strict=True):
        np.testing.assert_array_equal(read.picture.pixels, saved.picture.pixels)
        assert (read.picture.scale, read.turn) == (saved.picture.scale, saved.turn)
    grains[2].save(tmp_path / "bare.npz")
    assert set(np.load(tmp_path / "bare.npz")) == {"w", "picture", "about", "anchor.0"}


def test_a_tiff_has_imagejs_calibration_and_the_latent_its_name(lab, run, photograph):
    photograph.save("Bean 7.png")
    run("edit", "Bean 7.png", "--size", "50um", "-o", "a.tif", "--figure", "a.pdf")
    with tifffile.TiffFile("a.tif") as tiff:
        assert tiff.imagej_metadata["unit"] == "um"
        assert tiff.pages.first.resolution == pytest.approx((5, 5))
    picture = read_image("a.tif")
    assert (picture.kind, picture.photograph, lab.grain("a.npz").name) == ("edited", True, "Bean 7")
    assert lab.measure(picture).diameter == pytest.approx(50, rel=0.02)


def test_grid_headings_state_the_cells_and_no_line_repeats(lab, fit):
    cells = grid(lab, fit.latent, "size", "spike", x_values=["30um", "+25%"])
    assert cells.column_headings[0] in ("size 29.9 µm", "size 30.0 µm", "size 30.1 µm")
    stated = [float(heading.split()[1]) for heading in cells.row_headings]
    assert stated == pytest.approx([cell.traits.spike for cell in cells[::2]], abs=0.03)
    assert (np.diff(stated) < -0.1).all()
    with pytest.raises(PollenError, match="give the same grain"):
        grid(lab, fit.latent, "size", "spike", y_values=["-1sd", "0"])


def test_a_caption_is_the_users_text(lab, fit):
    panel = lab.describe(fit.latent)
    assert panel.labelled("$ {0.__class__} {size}") == [
        f"$ {{0.__class__}} {panel.traits.diameter:.1f} µm"
    ]
    assert panel.labelled("") == []


def test_real_pinus_and_betula_keep_their_kind_in_arithmetic(lab, data):
    for taxon in ("Pinus", "Betula"):
        grains = Latents(
            lab.preview(path) for path in sorted((data / "temperate" / taxon).iterdir())[:4]
        )
        mean, traits = grains.mean().traits, [grain.traits for grain in grains]
        assert mean.diameter == pytest.approx(np.mean([one.diameter for one in traits]), rel=0.03)
        assert mean.elongation == pytest.approx(
            np.mean([one.elongation for one in traits]), rel=0.1
        )
