from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from studio import read_image


def test_a_dragged_slider_ends_in_a_measured_edit_that_a_command_repeats(me, run):
    before = {trait: me.measured(trait) for trait in ("size", "spike", "round")}
    slider, image = me("#trait-spike input[type=range]"), me("#explore .stage img").first
    box, first = slider.bounding_box(), image.get_attribute("src")
    me.page.mouse.move(box["x"] + 10, box["y"] + box["height"] / 2)
    me.page.mouse.down()
    for share in (0.9, 0.2, 0.6):
        me.page.mouse.move(box["x"] + share * box["width"], box["y"] + 10, steps=4)
    expect(image).not_to_have_attribute("src", first)
    last = float(slider.input_value())
    me.page.mouse.up()
    me.settled()
    assert float(slider.input_value()) == pytest.approx(last, abs=0.001)
    assert me.measured("spike") == pytest.approx(last, abs=0.05) and last > before["spike"] + 0.5
    assert me.measured("size") == pytest.approx(before["size"], rel=0.02)
    expect(me("#nearest .tile")).to_have_count(5)

    me.page.get_by_label("Lock size").click()
    expect(me.page.get_by_label("Lock size")).to_have_attribute("aria-pressed", "false")
    me.request("round", 0.95)
    (row,) = me.table()
    assert float(row["round"]) == pytest.approx(0.95, abs=0.01) and row["requested_round"] == "0.95"
    shown, command = read_image(me.download("Picture")), me.command()
    assert "--no-hold" in command
    run(*command)
    np.testing.assert_allclose(read_image("grain.png").pixels.astype(int), shown.pixels, atol=2)

    me.text("Undo").click()
    expect(me("#trait-round input[type=number]")).not_to_have_value("0.95")
    me.request("spike", 50)
    expect(me("#explore .warning").first).to_contain_text("beyond what real grains reach")
    me.text("Reset").click()
    expect(me("#explore h2")).not_to_contain_text("edited")
    assert me.measured("spike") == before["spike"]


def test_the_shelf_is_private_outlasts_a_reload_and_loads_another_day(arrive):
    me, hostile = arrive(), "<img src=x onerror=oops()>{{7*7}}${oops()}"
    me.go("Taxa")
    me.page.get_by_label("Find a taxon").fill("cosmos")
    me("#gallery .tile:visible").click()
    expect(me("#taxon h2")).to_have_text("Cosmos caudatus")
    me("#references .tile").first.click()
    expect(me("#explore h2")).to_have_text("Cosmos caudatus, reference")
    expect(me("#explore .kind")).to_have_text("Reconstructed")
    size, me.answer = me.measured("size"), hostile
    me.text("Keep on the shelf").click()
    me("#shelf .name").click()
    expect(me("#shelf .name")).to_have_text(hostile)
    me.page.reload()
    expect(me("#explore h2")).to_have_text("Cosmos caudatus, reference")
    shelf = me.download("Download shelf")

    other = arrive()
    expect(other("#shelf")).to_contain_text("Grains that you keep")
    link = me("#shelf a").evaluate("link => link.href")
    assert other.page.request.get(link).status == 400
    other.upload("Load a shelf", shelf)
    other("#shelf .tile").click()
    expect(other("#explore h2")).to_have_text(hostile)
    assert other.measured("size") == size


def test_the_map_shows_the_grain_at_a_click(me, lab):
    me.go("Morphospace")
    expect(me("#map .yours")).to_have_count(1)
    me.click_at("#map .map", -1, 1)
    expect(me("#there h2")).to_have_text("The grain at -1.0, -1.0")
    me.text("Explore this grain").click()
    expect(me("#explore h2")).to_have_text("at -1.0, -1.0")
    place = lab.morphospace().place(lab.grain(me.download("Latent")))
    assert place[:2] == pytest.approx([-1, -1], abs=0.03)


def test_a_grid_of_two_chosen_traits(me):
    me.go("Grid")
    for axis, trait in (("Across", "Spike"), ("Upwards", "Size")):
        me.page.get_by_label(axis).click()
        me.page.get_by_role("option", name=trait).click()
        expect(me.page.get_by_role("option")).to_have_count(0)
    me.page.get_by_label("Lock the other traits").uncheck()
    me.text("Make the grid").click()
    expect(me("#grid .tile")).to_have_count(25)
    rows = me.table()
    sizes, spikes = (
        np.reshape([float(row[name]) for row in rows], (5, 5)) for name in ("diameter", "spike")
    )
    assert (np.diff(sizes[:, 2]) < 0).all() and spikes[2, 4] > spikes[2, 2] + 0.1
    assert me.command()[2:7] == ["--x", "spike", "--y", "size", "--no-hold"]
    assert Path(me.download("PDF")).read_bytes().startswith(b"%PDF")
