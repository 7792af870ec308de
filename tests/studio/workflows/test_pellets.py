from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from palynology.io.images import read_image
from palynology.pellets import producers
from palynology.pellets.segmentation import Patch, segment

COLOURS = np.array([(225, 180, 40), (215, 115, 30), (110, 55, 90), (150, 150, 50)])
MIXES = {"Ana &": (6, 2, 1, 1), "Bea": (1, 6, 2, 1), "Cruz": (1, 1, 4, 4)}
CHART = [(200, 40, 40), (40, 160, 60), (50, 60, 190), (30, 30, 30), (240, 240, 240)]
PATCHES = tuple(Patch((14 + 20 * n, 14, 26 + 20 * n, 26), one) for n, one in enumerate(CHART))


def photograph(mix, seed, light=(1, 1, 1)):
    """Pellets with shadows on a sheet, beside a colour chart; and where the pellets are."""
    rng, image = np.random.default_rng(seed), Image.new("RGB", (320, 240), (215, 215, 220))
    pen, truth = ImageDraw.Draw(image), Image.new("1", image.size)
    places = rng.uniform((40, 70), (280, 210), (70, 2))
    for x, y in places:
        pen.circle((x + 4, y + 4), 7, (130, 130, 133))
    for place, kind in zip(
        places.tolist(), rng.choice(4, 70, p=np.divide(mix, sum(mix))), strict=True
    ):
        pen.circle(place, 7, tuple((COLOURS[kind] * rng.uniform(0.85, 1.05)).astype(int)))
        ImageDraw.Draw(truth).circle(place, 7, 1)
    for n, colour in enumerate(CHART):
        pen.rectangle((10 + 20 * n, 10, 30 + 20 * n, 30), colour)
    levels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.6))) * np.array(light)
    return (levels + rng.normal(0, 1.5, levels.shape)).clip(0, 255).astype(np.uint8), np.asarray(
        truth
    )


@pytest.mark.parametrize("seed", range(3))
def test_pellets_are_told_from_sheet_shadows_and_chart(seed):
    pixels, truth = photograph((1, 1, 1, 1), seed)
    mask = segment(pixels)[1]
    assert (mask & truth).sum() > 0.9 * truth.sum() and (mask & ~truth).sum() < 0.25 * truth.sum()
    assert not mask[:40].any()


def test_a_reference_undoes_a_colour_cast():
    (true, truth), (cast, _) = (
        photograph((1, 1, 1, 1), 0, light) for light in ((1, 1, 1), (1, 0.85, 0.7))
    )
    assert np.abs(segment(cast, PATCHES)[0].astype(int) - true)[truth].mean() < 4


def test_a_real_photograph_s_table_is_no_pellet(data):
    mask = segment(read_image(data / "pellets/beesypollen_test_img.jpg").pixels)[1]
    assert 0.06 < mask.mean() < 0.1 and not mask[:, :150].any() and not mask[:, 700:].any()


def test_photographs_of_one_sample_never_judge_each_other():
    rng = np.random.default_rng(0)
    samples = np.repeat(np.arange(24), 2)  # Each has a colour of its own, and its producer none.
    places = [rng.normal(centre, 0.1, (50, 2)) for centre in 50 * rng.normal(size=(24, 2))[samples]]
    assert producers.cross_validate(places, samples % 3, samples, "svm", 32).accuracy < 0.6


@pytest.mark.parametrize(("space", "method"), [("uv", "svm"), ("hs", "forest"), ("luv", "mlp")])
def test_producers_are_learned_from_mixtures(run, space, method):
    for number, (name, mix) in enumerate(MIXES.items()):
        for shot in range(4):
            (folder := Path("lots", name, f"lot {shot // 2}")).mkdir(parents=True, exist_ok=True)
            Image.fromarray(photograph(mix, [number, shot])[0]).save(folder / f"{shot}.png")
    Path("chart.csv").write_text(
        "x0;y0;x1;y1;R;G;B\n"
        + "\n".join(";".join(map(str, one.box + one.colour)) for one in PATCHES)
    )
    options = ("--space", space, "--method", method, "--colours", 8, "--reference", "chart.csv")
    report = run("pellets", "train", "lots", *options, "-o", "model", "--json")
    assert (report["samples"], report["folds"]) == (6, 2) and np.trace(report["confusion"]) >= 11
    assert "Ana &amp;" in Path("model/report.html").read_text("utf-8")
    Image.fromarray(photograph(MIXES["Bea"], 9, (0.8, 0.9, 1))[0]).save("new.png")
    Image.new("RGB", (320, 240), "white").save("blank.png")
    rows = run(
        "pellets", "predict", "new.png", "blank.png", "--model", "model", "-o", "out", "--json"
    )
    assert [row["producer"] for row in rows] == ["Bea", None]
    assert "two producers" in run("pellets", "train", "lots/Bea/lot 0", "-o", "other", status=1)
