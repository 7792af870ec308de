"""The page in a real browser. These tests need Chromium on PATH."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.studio.app.driving import CHROMIUM, Person, Server

expect.set_options(timeout=180_000)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def arrive(browser, server, tmp_path, monkeypatch):
    """Gives a new visitor at each call. None of them may meet a script error or another host."""
    people = []
    monkeypatch.chdir(tmp_path)

    def arrive():
        people.append(Person(browser, server.address, tmp_path))
        return people[-1]

    yield arrive
    for person in people:
        person.page.context.close()
        assert person.faults == []


@pytest.fixture
def me(arrive):
    return arrive()
