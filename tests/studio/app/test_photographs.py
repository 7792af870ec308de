import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect

from palynology.io.tables.csv_file import read_table

PLACES = {"cosmos_caudatus": (110, 120), "cissus_spinosa": (330, 200), "zea_mays": (420, 200)}


@pytest.fixture
def field(lab, tmp_path):
    """Three generated grains, in a calibrated 16-bit TIFF."""
    levels = np.full((360, 520, 3), 190.0)
    for taxon, (x, y) in PLACES.items():
        picture = lab.sample(1, taxon).frame
        levels[y - 64 : y + 64, x - 64 : x + 64] *= picture.pixels / picture.background
    path, about = tmp_path / "<b>field.tif", {"PhysicalSizeX": 0.5, "axes": "YXS"}
    tifffile.imwrite(path, (levels.clip(0, 255) * 257).astype(np.uint16), ome=True, metadata=about)
    return path


def test_grains_are_picked_scaled_rebuilt_and_morphed(me, field, lab, server, run):
    def size():
        expect(me("#fit")).to_contain_text("It is on your shelf")
        return float(me("#fit td").nth(1).inner_text())

    me.go("Micrograph")
    me.upload("Choose a micrograph", field)
    expect(me("#scale")).to_contain_text("0.5 µm per pixel, from the file")
    expect(me("#field b").first).to_have_text("<b>field.tif")
    assert not [path for path in server.files() if path.suffix == ".tif"]
    me.click_at(".viewer svg", *PLACES["cosmos_caudatus"])
    across = lab.sample(1, "cosmos_caudatus").outline.body.diameter / 2
    assert size() == pytest.approx(0.5 * across, rel=0.05)
    expect(me("#fit .good")).to_contain_text("Good fit")
    points = np.array(
        me("#field .outline").get_attribute("points").replace(",", " ").split(), float
    )
    assert points.reshape(-1, 2).mean(0) == pytest.approx(PLACES["cosmos_caudatus"], abs=4)

    me.text("Measure a scale bar").click()
    me.click_at(".viewer svg", 100, 300)
    me.click_at(".viewer svg", 300, 300)
    me.page.get_by_label("Length of the bar").fill("50,0 µm")
    me.text("Use this bar").click()
    expect(me("#scale")).to_contain_text("from the bar")
    assert (before := size()) == pytest.approx(0.25 * across, rel=0.05)
    run(*me.command())
    assert Path("fit/figures/grain.png").exists()
    assert lab.measure("fit/grain.npz").diameter == pytest.approx(before, rel=0.03)

    Path("notes.png").write_text("not an image")
    me.upload("Another micrograph", "notes.png")
    expect(me.text("notes.png: not a readable image")).to_be_visible()
    assert size() == before

    me.click_at(".viewer svg", *PLACES["cissus_spinosa"])
    expect(me("#shelf .kept")).to_have_count(2)
    me.go("Morph")
    expect(me("#strip .tile")).to_have_count(9)
    rows = me.table()
    for step in (0, 32):
        me("#morph input").fill(str(step))
        expect(me("#morph .step:visible")).to_contain_text(
            f"spike {float(rows[step]['spike']):.2f}"
        )
    assert len(rows) == 33 and float(rows[0]["spike"]) > float(rows[-1]["spike"]) + 0.3
    steps = run(*me.command(), "--json")
    assert steps[4]["diameter"] == pytest.approx(float(rows[16]["diameter"]), rel=0.005)


def test_a_set_is_exported_while_photographs_are_counted(me, field, tmp_path):
    me.go("Export")
    expect(me("#export-preview rect")).to_have_count(20)
    me.page.get_by_label("How many").fill("2")
    me.text("Export the set").click()
    me.go("Count")
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8")
    me.upload("Choose photographs", [field, tmp_path / "broken.jpg"])
    expect(me("#count .counts h2")).to_have_text("3 grains in 1 photograph")
    expect(me("#count .warning")).to_contain_text("broken.jpg: not a readable image")
    counts = me.table("Counts")
    assert {row["file"] for row in counts} == {field.name}
    assert "cosmos_caudatus" in [row["taxon"] for row in counts]

    me.go("Export")
    with zipfile.ZipFile(me.download("The set, as a zip")) as archive:
        archive.extractall(tmp_path / "set")
    assert len(list(tmp_path.glob("set/labels/*/*.txt"))) == 2
    assert len(read_table(tmp_path / "set/manifest.csv")) == 40
