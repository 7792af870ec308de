from pathlib import Path

import numpy as np
import pytest

from palynology.io.tables.spreadsheet import read_values
from studio import PollenError, Studio, vector_from_table


def change(lab, vector, column):
    grains = lab.samples(range(20, 26))
    pairs = zip(grains, grains + 0.5 * vector, strict=True)
    return np.median([getattr(b.traits, column) / getattr(a.traits, column) for a, b in pairs])


def test_a_measured_column_gives_its_direction(lab):
    assert change(lab, lab.vector_of("length"), "length") > 1.2
    assert change(lab, lab.vector_of("Solidity"), "solidity") > 1
    np.testing.assert_allclose(lab.vector_of("round").w, lab.vectors["round"].w, atol=1e-4)


def test_a_table_of_values_recovers_a_known_direction(lab, tmp_path):
    lines = ["Soaked for an hour", "File;Swelling;Remarks"]
    for number, amount in enumerate([-0.4, -0.2, 0, 0.2, 0.4]):
        (lab.sample(1) + amount * lab.vectors["size"]).save(tmp_path / f"{number}.npz")
        lines.append(f"{number}.npz;{10 + amount}".replace("10.", "10,").replace("9.", "9,"))
    (tmp_path / "mine.csv").write_text("\r\n".join([*lines, "unseen.npz;", ";"]), "utf-8-sig")
    learned = vector_from_table(lab, tmp_path / "mine.csv")
    np.testing.assert_allclose(learned.w, 0.384 * lab.vectors["size"].w, atol=0.01)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "must name a `file` column"),
        (b"file,a,b\nx,1,2", "choose one column out of a, b"),
        (b"file,a\nx,1,5", "more cells"),
        (b'file,a\nx,"1,500"', "not a plain number"),
        (b"file;a\nx;1.500\ny;2,5", "not a plain number"),
        (b'file,a\n"x,1\ny,2', "not a readable table"),
        (b"file,a\nx,1e999", "not a plain number"),
        (b"file,a\nx,1\nx,2", "two different values"),
        (b"file,a\n\x81\x00\x8d,1", "save it as UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(PollenError, match=cause):
        read_values(tmp_path / "a.csv")


def test_two_sets_of_calibrated_grains_keep_their_difference_in_size(lab):
    dry, wet = (lab.preview(lab.render("seed:1"), um_per_px=size) for size in (0.1, 0.15))
    swelling = lab.vector_between([dry], [wet])
    assert (dry + swelling).traits.diameter == pytest.approx(wet.traits.diameter)
    assert (lab.sample(2) + swelling).traits.unit == "px"
    with pytest.raises(PollenError, match="only some of these grains are calibrated"):
        lab.vector_between([dry], ["seed:1"])


def test_a_vector_is_saved_with_a_model_and_used_by_name(lab, run):
    learn = ("vector", "../$wet$", "--from", "seed:1", "--to", "seed:2")
    assert "bundled model stays as it is" in run(*learn, status=1)
    run(*learn, "-o", "mine")
    run("vector", "long", "--column", "length", "--model", "mine")
    assert "has a vector" in run(*learn, "--model", "mine", status=1)
    assert "is not empty" in run(*learn, "-o", "mine", "--overwrite", status=1)
    mine = Studio.load("mine")
    assert list(mine.vectors) == ["size", "spike", "round", "../$wet$", "long"]
    assert [path.name for path in Path().iterdir()] == ["mine"]

    run("edit", "seed:1", "--add", "../$wet$=+100%", "--model", "mine", "-o", "a.png")
    np.testing.assert_allclose(lab.grain("a.npz").w, lab.sample(2).w, atol=1e-5)
    axes = ("--x", "../$wet$", "--y", "spike", "--no-hold", "--model", "mine")
    assert len(run("grid", "seed:1", *axes, "-o", "grid.svg", "--json")) == 25
    assert "no vector 'wide'" in run("grid", "seed:1", "--x", "wide", "-o", "b.png", status=1)


def test_a_bad_example_is_named_and_the_vector_is_learned_from_the_rest(lab, run):
    rows = ["file,value", "lost.npz,9", "broken.png,7"]
    Path("broken.png").write_text("no image")
    for number in range(4):
        (lab.sample(1) + number / 10 * lab.vectors["size"]).save(f"{number}.npz")
        rows.append(f"{number}.npz,{number}")
    Path("a.csv").write_text("\n".join(rows))
    lost, broken = run("vector", "v", "--table", "a.csv", "-o", "mine", status=1).splitlines()
    assert "lost.npz" in lost and "broken.png" in broken
    np.testing.assert_allclose(
        Studio.load("mine").vectors["v"].w, 0.144 * lab.vectors["size"].w, atol=0.01
    )
