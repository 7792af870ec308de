"""What the server holds for each browser, and for each of its tabs."""

import hashlib
import re
import shutil
import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from studio import PollenError, Studio
from studio.app.downloads import Download
from studio.app.edit_history import EditHistory, State, first_state, values_of
from studio.app.grains import Grain, Shelf
from studio.app.jobs import Job
from studio.app.lru_store import LruStore, new_key
from studio.app.uploads import Uploads
from studio.app.workspace import Entry

_AWAY_S = 12 * 3600


@lru_cache(4)
def load(folder: Path) -> Studio:
    return Studio.load(folder)


@dataclass
class Tab:
    key: str
    history: EditHistory
    memory: dict[str, Any] = field(default_factory=dict)  # What each view keeps between events.


class User:
    """A browser. It reaches nothing but by keys of its own."""

    def __init__(self, app_state: AppState, name: str) -> None:
        self.app_state, self.lab, self.seen_at = app_state, app_state.lab, time.monotonic()
        self.scratch, self.workspace = app_state.scratch / name, app_state.workspace / name
        self.shelf, self.uploads = Shelf(), Uploads(self.scratch)
        self.grains, self.downloads = LruStore[Grain](1500), LruStore[Download](150)
        self.tabs = LruStore[Tab](12)
        self.turn = threading.Lock()  # To show or to delete a model.
        self.jobs: dict[str, Job] = {}
        self.collection: tuple[Path, Counter[str]] | None = None  # Uploaded, and not yet trained.

    def tab(self, key: str) -> Tab:
        """A new or reloaded tab goes on from where the last one was."""
        if key not in self.tabs:
            last = self.tabs.latest()
            history = list(last.history.states) if last else [first_state(self.lab)]
            self.tabs.put(
                Tab(key, EditHistory(history), memory=dict(last.memory) if last else {}), key
            )
        return self.tabs[key]

    def key_of(self, grain: Grain) -> str:
        """Its picture is not kept, as it takes ten times the room."""
        return self.grains.put(replace(grain, latent=replace(grain.latent)), grain.key)

    def grain(self, key: str) -> Grain:
        """As a grain of the model in use. One of another model is rebuilt from its picture."""
        grain = self.shelf.get(key) or self.grains[key]
        if grain.model_id != self.lab.model.card.id:
            grain = Grain.named(self.lab.grain(grain.latent), f"{grain.name}, rebuilt anew")
        values_of(grain.latent)
        return grain

    def plain(self, message: object) -> str:
        """A message without the server's paths."""
        roots = (self.scratch, self.workspace, self.app_state.lab.model.folder.resolve().parent)
        text = str(message)
        for root in (
            *roots,
            *([self.app_state.pipeline.parent] if self.app_state.pipeline else ()),
        ):
            if root.parent != root:
                text = re.sub(rf"{re.escape(str(root))}[/\\]?([0-9a-f]{{16}}[/\\]?)*", "", text)
        return text.removeprefix(".").removeprefix(": ")

    def new_folder(self) -> Path:
        (folder := self.scratch / new_key()).mkdir(parents=True)
        return folder

    def running(self, task: str) -> bool:
        return task in self.jobs and self.jobs[task].running

    def check_idle(self, task: str) -> None:
        if self.running(task):
            raise PollenError("the last one is still running; wait for it, or stop it")

    def stop(self, task: str) -> None:
        if task in self.jobs:
            self.jobs[task].stop()

    def clear_job(self, task: str) -> Path:
        """Delete what the last such job made, and return a folder for the next."""
        self.check_idle(task)
        if last := self.jobs.pop(task, None):
            shutil.rmtree(last.folder, ignore_errors=True)
        return self.new_folder()

    def delete(self, entry: Entry) -> None:
        if any(job.running and job.folder == entry.folder for job in self.jobs.values()):
            raise PollenError(f"{entry.name} is being worked on; stop that first")
        if any(grain.latent.model.folder == entry.model for grain in self.shelf.values()):
            raise PollenError(f"{entry.name} draws some grains on your shelf; take them off first")
        with self.turn:
            if self.lab.model.folder == entry.model:
                self.lab = self.app_state.lab
            entry.delete()


class AppState:
    """All visitors. While open, it clears away what they leave behind."""

    def __init__(self, lab: Studio, scratch: Path, workspace: Path, pipeline: Path | None) -> None:
        self.lab, self.scratch, self.workspace = lab, scratch, workspace.resolve()
        self.pipeline = pipeline and pipeline.resolve()
        self._users: dict[str, User] = {}
        self._closed = threading.Event()

    def user(self, cookie: str | None) -> User:
        if not cookie:
            raise PollenError("the studio needs its cookie to tell your grains from others'")
        name = hashlib.sha256(cookie.encode()).hexdigest()[:16]
        user = self._users.get(name) or self._users.setdefault(name, User(self, name))
        user.seen_at = time.monotonic()
        return user

    def sweep(self) -> None:
        """Of those who are long away, only the shelf stays."""
        for name, user in list(self._users.items()):
            user.uploads.sweep()
            busy = any(job.running for job in list(user.jobs.values()))
            if not busy and time.monotonic() - user.seen_at > _AWAY_S:
                self._users[name] = returning = User(self, name)
                returning.shelf, returning.lab = user.shelf, user.lab
                if not user.shelf:
                    del self._users[name]
                shutil.rmtree(user.scratch, ignore_errors=True)

    def __enter__(self) -> Self:
        def sweep_regularly() -> None:
            while not self._closed.wait(60):
                self.sweep()

        threading.Thread(target=sweep_regularly, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        jobs = [job for user in self._users.values() for job in user.jobs.values()]
        for job in jobs:
            job.stop()
        for job in jobs:
            job.wait()


@dataclass(frozen=True)
class Context:
    """Who an event comes from."""

    user: User
    tab: Tab

    @property
    def lab(self) -> Studio:
        return self.user.lab

    @property
    def state(self) -> State:
        """Another tab may have switched the model."""
        if self.tab.history.state.lab.model.card.id != self.lab.model.card.id:
            self.tab.history.states = [first_state(self.lab)]
        return self.tab.history.state

    @property
    def memory(self) -> dict[str, Any]:
        """The views' memory. What was made with another model is forgotten."""
        if self.tab.memory.get("model") != self.lab.model.card.id:
            self.tab.memory = {"model": self.lab.model.card.id}
        return self.tab.memory

    def offer(self, download: Download) -> str:
        """The address of its files. It replaces this tab's earlier download of that kind."""
        key = f"{self.tab.key}-{next(iter(download.files))}"
        return f"/studio/downloads/{self.user.downloads.put(download, key)}"

    def take_up(self, grain: Grain) -> None:
        self.tab.history.push(State(self.lab, grain, grain, locks=self.state.locks))

    def at_hand(self) -> list[Grain]:
        """The grain in hand, and those on the shelf."""
        return list(({self.state.grain.key: self.state.grain} | self.user.shelf).values())
