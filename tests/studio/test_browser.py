"""The page, driven in a real browser. It needs Chromium on PATH."""

import re
import shutil
import subprocess
import sys
from urllib.parse import urlparse

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, "-m", "studio", "ui", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture
def page(address):
    elsewhere = []

    def watch(route):
        if urlparse(route.request.url).hostname == "127.0.0.1":
            route.continue_()
        else:
            elsewhere.append(route.request.url)
            route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.route("**/*", watch)
        page.goto(address)
        expect(page.locator("#grain img")).to_be_visible()
        yield page
    assert elsewhere == []


def upload(page, button, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(path)


def test_a_slider_changes_the_grain_and_a_bad_upload_leaves_it(page, tmp_path):
    def size():
        return float(re.search(r"([\d.]+) px", page.locator("#grain").inner_text())[1])

    before = size()
    page.get_by_label("number input for Size (%)").fill("50")
    expect(page.locator("#grain")).to_contain_text("edited")
    after = size()
    assert after > before

    (tmp_path / "notes.png").write_text("not an image")
    upload(page, "Use my micrograph", tmp_path / "notes.png")
    expect(page.get_by_text("notes.png: not a readable image")).to_be_visible()
    assert size() == after


def test_two_uploads_morph_into_each_other(page, lab, tmp_path):
    page.get_by_role("tab", name="Morph two grains").click()
    for end, taxon in (("First", "cosmos_caudatus"), ("Second", "cissus_spinosa")):
        lab.sample(1, taxon).picture.save(tmp_path / f"{end}.png")
        upload(page, f"{end} micrograph", tmp_path / f"{end}.png")
        expect(page.locator(f"#{end.lower()}")).to_contain_text("good fit")
    cards = page.locator("#strip .card")
    expect(cards).to_have_count(9)
    expect(cards.first).to_contain_text("cosmos caudatus")
    expect(cards.last).to_contain_text("cissus spinosa")
    page.get_by_label("number input for Way from first").fill("0")
    expect(page.locator("#between")).to_contain_text("cosmos caudatus")
