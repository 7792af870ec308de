"""A running studio, and a person in front of it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile

from playwright.sync_api import expect

from palynology.io.tables.csv_file import read_table

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")


class Server:
    def __init__(self, folder, *options, **environment):
        self.scratch, self.workspace = folder / "scratch", folder / "workspace"
        self.scratch.mkdir()
        words = ["ui", "--no-browser", "--workspace", str(self.workspace), *options]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "studio", *words],
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # Or other tests would starve its low-priority jobs.
            env=os.environ | {"TMPDIR": str(self.scratch)} | environment,
        )
        self.address = re.search(r"http://127\.0\.0\.1:\d+", self.process.stdout.readline())[0]

    def files(self):
        """Those that it holds for its visitors."""
        return [path for path in self.scratch.glob("pollen-studio-*/**/*") if path.is_file()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()


class Person:
    def __init__(self, browser, address, folder):
        self.page, self.folder, self.faults = browser.new_page(), folder, []
        self.page.set_viewport_size({"width": 1366, "height": 768})
        self.page.set_default_timeout(90_000)
        self.page.on("pageerror", lambda error: self.faults.append(error.message))
        self.page.on("console", self._hear)
        self.page.on("dialog", lambda dialog: dialog.accept(self.answer))
        self.page.route(
            re.compile(f"^(?!{re.escape(address)}/)"),
            lambda route: (self.faults.append(route.request.url), route.abort()),
        )
        self.answer = ""
        self.page.goto(address)
        expect(self("#explore .bench")).to_be_visible()

    def _hear(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def __call__(self, selector):
        return self.page.locator(selector)

    def text(self, text):
        return self.page.get_by_text(text, exact=True).locator("visible=true")

    def go(self, tab):
        self.page.get_by_role("tab", name=tab, exact=True).click()

    def upload(self, button, files):
        with self.page.expect_file_chooser() as chooser:
            self.text(button).click()
        chooser.value.set_files(files)

    def download(self, link):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name=link, exact=True).click()
        started.value.save_as(path := self.folder / "downloads" / started.value.suggested_filename)
        return path

    def table(self, link="Measurements"):
        return read_table(self.download(link))

    def command(self):
        """Unpacks its inputs into the present folder, and returns its arguments."""
        self.text("The command that reproduces it").click()
        with zipfile.ZipFile(self.download(re.compile("Download the command"))) as archive:
            archive.extractall()
            return shlex.split(archive.read("command.txt").decode())[1:]

    def settled(self):
        expect(self("#explore .bench:not([aria-busy])")).to_be_visible()

    def request(self, trait, value):
        field = self(f"#trait-{trait} input[type=number]")
        field.fill(str(value))
        field.press("Enter")
        self.settled()

    def measured(self, trait):
        return float(self(f"#trait-{trait} b.reading").inner_text().split()[0])

    def click_at(self, svg, x, y):
        """In the SVG's own coordinates."""
        script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
        point = self(svg).evaluate(script, [x, y])
        self.page.mouse.click(point["x"], point["y"])
