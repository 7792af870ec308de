"""Measure the web app in Chromium: start-up, slider delay and memory, under load. Linux only.

python -m benchmarks.browser GRAIN COLLECTION [--people 8]

GRAIN is a micrograph of one grain, and COLLECTION a small folder of taxa to train on. Slider delay
is the time from an input event to the frame that shows that position, or a later one.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

# Drags a slider at 60 events a second. Returns each event's delay and the settling time, in ms.
_DRAG = """async ([trait, seconds]) => {
  const range = document.querySelector(`#trait-${trait} input[type=range]`);
  const image = document.querySelector("#explore .stage img");
  const [waiting, delays, send] = [[], [], window.fetch];
  let answered = 0;
  window.fetch = async (...request) => {
    const asked = performance.now(), reply = await send(...request);
    if (`${request[0]}`.endsWith("glimpse")) answered = asked;
    return reply;
  };
  image.onload = () => {
    const shown = answered;
    requestAnimationFrame(() => {
      while (waiting[0] <= shown) delays.push(performance.now() - waiting.shift());
    });
  };
  for (const start = performance.now(); performance.now() - start < 1000 * seconds; ) {
    const share = 0.45 + 0.4 * Math.sin((performance.now() - start) / 400);
    range.value = +range.min + share * (range.max - range.min);
    waiting.push(performance.now());
    range.dispatchEvent(new Event("input", { bubbles: true }));
    await new Promise((next) => setTimeout(next, 16));
  }
  await new Promise((next) => setTimeout(next, 1000));
  [window.fetch, image.onload] = [send, null];
  const released = performance.now();
  range.dispatchEvent(new Event("change", { bubbles: true }));
  while (document.querySelector(".bench[aria-busy]")) await new Promise(requestAnimationFrame);
  return { delays, settled: performance.now() - released };
}"""


@contextmanager
def clock(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)


def arrive(browser: Browser, address: str) -> Page:
    """Open the app as a new user and wait for the first grain."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.set_default_timeout(180_000)
    page.goto(address)
    page.wait_for_selector("#explore .stage img")
    return page


def drag(name: str, *pages: Page) -> None:
    """Drag each slider on all pages at once, and print the delays."""
    results = []
    for trait in ("size", "spike", "round"):
        for page in pages:
            page.evaluate(f"job => {{ window.result = ({_DRAG})(job) }}", [trait, 3])
        results += [page.evaluate("window.result") for page in pages]
    median, high = np.percentile(np.concatenate([one["delays"] for one in results]), [50, 95])
    settled = np.median([one["settled"] for one in results])
    print(f"slider, {name}: median {median:.0f} ms, 95th percentile {high:.0f} ms; ", end="")
    print(f"measured {settled:.0f} ms after release", flush=True)


def go(page: Page, tab: str, shown: str) -> None:
    """Open a tab and wait for the selector ``shown``."""
    page.get_by_role("tab", name=tab, exact=True).click()
    page.wait_for_selector(shown)


def tour(page: Page, grain: Path) -> None:
    """Time a projection of ``grain``, and the first render of the main views."""
    go(page, "Micrograph", "#field .drop")
    with clock("upload to first picture"):
        page.locator("#field input[type=file]").set_input_files(grain)
        page.wait_for_selector("#fit img")
    with clock("from there to the fit"):
        page.wait_for_selector("#fit a")
    views = {"Taxa": "#gallery img", "Morph": "#strip", "Morphospace": "#there img"}
    for tab, shown in (views | {"Export": "#export-preview svg", "Model": "#report img"}).items():
        with clock(tab):
            go(page, tab, shown)
    go(page, "Grid", "#grid .empty")
    with clock("Grid"):
        page.get_by_role("button", name="Make the grid").click()
        page.wait_for_selector("#grid img")


def main(options: argparse.Namespace, browser: Browser, workspace: str) -> None:
    command = [sys.executable, "-m", "studio", "ui", "--no-browser", "--workspace", workspace]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            (address,) = re.findall(r"http://\S+", server.stdout.readline())
            first = arrive(browser, address)
            print(f"command to first grain: {time.perf_counter() - start:.1f} s")
            drag("alone", first)
            others = [arrive(browser, address) for _ in range(options.people - 1)]
            drag(f"all {options.people} dragging", first, *others)
            tour(busy := others[0], options.grain)

            go(busy, "Export", "#export-preview svg")
            busy.get_by_label("How many").fill("2000")
            busy.get_by_role("button", name="Export the set").click()
            busy.get_by_text("Exporting").wait_for()
            drag("while another exports", first)
            busy.get_by_role("button", name="Stop").click()
            go(busy, "Train", "#collection .drop")
            busy.locator("#collection [webkitdirectory]").set_input_files(options.collection)
            busy.wait_for_selector("#collection table")
            busy.get_by_role("button", name="Start training").click()
            busy.get_by_text("Training the generator").wait_for()
            drag("while another trains", first)
            (peak,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())
            print(f"the server's peak memory: {int(peak) * 1024 / 1e9:.2f} GB")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grain", type=Path)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--people", type=int, default=8)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        main(parser.parse_args(), chromium, folder)
