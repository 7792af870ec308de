"""Take the pictures of the botanist's guide. Every grain in them is generated.

python -m recipes.screenshots DIR [--dark] [--minutes 3]
"""

import argparse
import math
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from playwright.sync_api import Page, sync_playwright

import studio

_TAXA = ("cosmos_caudatus", "serjania_erecta", "cissus_spinosa", "croton_urucurana")
_BAR = ((50, 980), (310, 980))


def draw_inputs(folder: Path) -> dict[str, tuple[float, ...]]:
    """Generate a collection and a slide; return each taxon's most central (x, y) on the slide."""
    lab = studio.Studio.load()
    studio.export(lab, folder / "grains", 80, "crops", taxa=_TAXA)
    studio.export(lab, folder / "slides", 2, taxa=_TAXA, seed=4, grains=10, side=1024)
    with Image.open(folder / "slides/images/train/000000.png") as slide:
        ImageDraw.Draw(slide).line(_BAR, "black", 6)
        ImageDraw.Draw(slide).text((180, 970), "100 um", "black", anchor="mb", font_size=24)
        slide.save(folder / "slide.tif")
    places = []
    for row in studio.read_table(folder / "slides/manifest.csv"):
        if row["file"].endswith("0.png"):
            centre = tuple((float(row[f"{axis}0"]) + float(row[f"{axis}1"])) / 2 for axis in "xy")
            places.append((centre, row["taxon"]))
    places.sort(key=lambda place: -math.dist(place[0], (512, 512)))
    return {taxon: place for place, taxon in places}


def tour(page: Page, inputs: Path, options: argparse.Namespace) -> None:
    """Visit each tab of the browser app and save its screenshot."""

    def open_tab(tab: str) -> None:
        page.get_by_role("tab", name=tab, exact=True).click()

    def press(text: str) -> None:
        page.get_by_text(text, exact=True).locator("visible=true").click()

    def screenshot(name: str, shown: str) -> None:
        page.wait_for_selector(shown)
        page.mouse.move(0, 0)
        page.wait_for_timeout(700)
        page.screenshot(path=options.output / f"{name}.jpg", quality=80)

    def click(svg: str, place: tuple[float, ...]) -> None:
        script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
        point = page.locator(svg).evaluate(script, place)
        page.mouse.click(point["x"], point["y"])

    places = draw_inputs(inputs)
    page.locator("#trait-spike [type=range]").fill("1.1")
    screenshot("explore", "#explore h2:has-text('edited')")
    press("Reset")
    open_tab("Taxa")
    page.locator("#gallery .tile", has_text="Aspilia").click()
    screenshot("taxa", "#taxon h2:has-text('Aspilia')")
    open_tab("Micrograph")
    page.locator("#field [type=file]").set_input_files(inputs / "slide.tif")
    press("Measure a scale bar")
    for end in _BAR:
        click(".viewer svg", end)
    page.get_by_label("Length of the bar").fill("100")
    press("Use this bar")
    page.wait_for_selector("#scale:has-text('from the bar')")
    for count, taxon in enumerate(_TAXA[1::-1]):
        click(".viewer svg", places[taxon])
        page.locator("#shelf .kept").nth(count).wait_for()
    screenshot("micrograph", "#fit a")
    open_tab("Morph")
    screenshot("morph", "#strip")
    open_tab("Grid")
    press("Make the grid")
    screenshot("grid", "#grid img")
    open_tab("Morphospace")
    page.wait_for_selector("#there img")
    click("#map .map", (-1.2, 0.4))
    screenshot("morphospace", "#there h2:has-text('-1.2')")
    open_tab("Export")
    page.get_by_label("How many").fill("5")
    press("Export the set")
    screenshot("export", "#export-status a")
    open_tab("Count")
    slides = sorted(inputs.glob("slides/images/train/*"))
    page.locator("#count [multiple]").set_input_files(slides)
    screenshot("count", "#count table")
    open_tab("Model")
    screenshot("model", "#report img")
    open_tab("Train")
    page.locator("#collection [webkitdirectory]").set_input_files(inputs / "grains/images")
    page.wait_for_selector("#collection table")
    page.get_by_label("Minutes").fill(str(options.minutes))
    press("Start training")
    screenshot("train", "#runs .sheet >> nth=1")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--minutes", type=float, default=3, help="of training")
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        command = [sys.executable, "-m", "studio", "ui", "--no-browser", "--workspace", scratch]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                window = chromium.new_page(
                    viewport={"width": 1366, "height": 768},
                    color_scheme="dark" if chosen.dark else "light",
                )
                window.set_default_timeout(180_000)
                window.goto(*re.findall(r"http://\S+", server.stdout.readline()))
                tour(window, Path(scratch), chosen)
            finally:
                server.terminate()
