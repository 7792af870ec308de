"""What the server refuses, asked directly. No browser is needed."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlparse

import httpx
import pytest

from studio import PollenError
from studio.app import uploads
from studio.app.grains import Grain
from studio.app.number_fields import micrometres
from studio.app.state import AppState
from studio.app.uploads import Uploads
from tests.studio.app.driving import Server

BATCH = "0123456789abcdef"


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server.address, trust_env=False, timeout=120) as client:
        assert client.get("/").status_code == 200
        yield client


def test_no_file_of_the_server_can_be_named(client, server, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("not for visitors")
    up = "..%2f" * 12 + str(secret).lstrip("/")
    for path in (f"gradio_api/file={secret}", f"static/{up}", f"studio/downloads/{BATCH}/{up}"):
        reply = client.get(path)
        assert reply.status_code >= 400 and "not for visitors" not in reply.text
    assert client.post("gradio_api/upload", files={"files": b"x"}).status_code == 404
    for name in ("../out.png", str(tmp_path / "out.png"), "a/../../out.png", "", "a\0"):
        reply = client.put(f"studio/uploads/{BATCH}", params={"name": name}, content=b"x")
        assert reply.status_code == 400 and str(server.scratch) not in reply.text
    assert not [*server.scratch.rglob("out.png"), *tmp_path.rglob("out.png")]


def test_other_sites_are_turned_away(client):
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403
    assert client.get("/config", headers={"Origin": "http://other.example"}).status_code == 403


def test_listening_elsewhere_needs_a_password(run, monkeypatch):
    monkeypatch.delenv("POLLEN_STUDIO_PASSWORD", raising=False)
    assert "needs a password" in run("ui", "--host", "0.0.0.0", status=1)


def test_a_password_guards_every_route_and_uploads_go_with_the_server(tmp_path):
    with (
        Server(tmp_path, POLLEN_STUDIO_PASSWORD="pöllen") as server,
        httpx.Client(base_url=server.address, trust_env=False, timeout=120) as client,
    ):
        for path in ("/", "/config", f"/studio/downloads/{BATCH}/grain.png"):
            assert client.get(path).status_code == 401
            assert client.get(path, auth=("", "pollen")).status_code == 401
        client.auth = ("anyone", "pöllen")
        assert client.get("/").status_code == 200
        client.put(f"studio/uploads/{BATCH}?name=a.png", content=b"x").raise_for_status()
        assert [path.name for path in server.files()] == ["a.png"]
    assert not server.files()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlparse(server.address).port))


def send(store, name, size):
    async def chunks():
        yield bytes(size)

    with ThreadPoolExecutor() as pool:  # Playwright may hold this thread's event loop.
        pool.submit(asyncio.run, store.receive(BATCH, name, chunks())).result()


def test_an_upload_over_a_limit_is_refused_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "MOST_BYTES", 10)
    monkeypatch.setattr(uploads, "MOST_FILES", 2)
    store = Uploads(tmp_path)
    send(store, "a/small.png", 10)
    with pytest.raises(PollenError, match=r"large\.png: is over the limit"):
        send(store, "a/large.png", 11)
    assert not list(tmp_path.iterdir())
    with pytest.raises(PollenError, match="2 files in all"):
        for name in "abc":
            send(store, name, 1)


def test_what_an_absent_visitor_left_is_cleared_away(lab, tmp_path, monkeypatch):
    app_state = AppState(lab, tmp_path, tmp_path / "workspace", None)
    user = app_state.user("cookie")
    send(user.uploads, "a.png", 1)
    app_state.sweep()
    assert list(tmp_path.rglob("a.png"))
    monkeypatch.setattr(uploads, "_STALE_S", -1)
    app_state.sweep()
    assert not list(tmp_path.rglob("a.png")) and app_state.user("cookie") is user
    monkeypatch.setattr("studio.app.state._AWAY_S", -1)
    user.shelf.keep(grain := Grain.sample(lab, 1, None))
    app_state.sweep()
    assert not user.scratch.exists() and app_state.user("cookie").grain(grain.key) is grain


@pytest.mark.parametrize("text", ["0.25", " 0,25 ", ".25 µm", "0.25um/px", "0,250", "2.5e-1"])
def test_a_scale_is_read_as_people_type_it(text):
    assert micrometres(text) == 0.25


@pytest.mark.parametrize("text", ["0", "-1", "nan", "inf", "0.25 mm", "1,000"])
def test_a_doubtful_scale_is_refused(text):
    with pytest.raises(PollenError):
        micrometres(text)
