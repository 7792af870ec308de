"""Server-side state: of the whole app, of each user, and of each browser tab."""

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
from studio.app.markup import render
from studio.app.uploads import Uploads
from studio.app.workspace import Entry

_AWAY_S = 12 * 3600


@lru_cache(4)
def load(folder: Path) -> Studio:
    """Load a model, caching the four used most recently."""
    return Studio.load(folder)


@dataclass
class Tab:
    """The state of one browser tab."""

    key: str
    history: EditHistory
    memory: dict[str, Any] = field(default_factory=dict)  # What each view keeps between events.


class User:
    """The state of one browser, identified by its cookie. Its keys reach only its own data."""

    def __init__(self, app_state: AppState, name: str) -> None:
        self.app_state, self.lab, self.seen_at = app_state, app_state.lab, time.monotonic()
        self.scratch, self.workspace = app_state.scratch / name, app_state.workspace / name
        self.shelf, self.uploads = Shelf(), Uploads(self.scratch)
        self.grains, self.downloads = LruStore[Grain](1500), LruStore[Download](150)
        self.tabs = LruStore[Tab](12)
        self.turn = threading.Lock()  # Held while a model is shown or deleted.
        self.jobs: dict[str, Job] = {}
        self.collection: tuple[Path, Counter[str]] | None = None  # Uploaded for training.

    def tab(self, key: str) -> Tab:
        """Return the tab with this key. A new or reloaded tab copies the last one used."""
        if key not in self.tabs:
            last = self.tabs.latest()
            states = list(last.history.states) if last else [first_state(self.lab)]
            memory = dict(last.memory) if last else {}
            self.tabs.put(Tab(key, EditHistory(states), memory), key)
        return self.tabs[key]

    def key_of(self, grain: Grain) -> str:
        """Store a grain and return its key. Its cached picture, ten times larger, is dropped."""
        return self.grains.put(replace(grain, latent=replace(grain.latent)), grain.key)

    def grain(self, key: str) -> Grain:
        """Look up a measurable grain. One from another model is projected into the current one."""
        grain = self.shelf.get(key) or self.grains[key]
        if grain.model_id != self.lab.model.card.id:
            grain = Grain.named(self.lab.grain(grain.latent), f"{grain.name}, rebuilt anew")
        values_of(grain.latent)
        return grain

    def plain(self, message: object) -> str:
        """Return a message with the server's paths removed."""
        roots = [self.scratch, self.workspace, self.app_state.lab.model.folder.resolve().parent]
        if self.app_state.pipeline:
            roots.append(self.app_state.pipeline.parent)
        text = str(message)
        for root in roots:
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
        """Delete the output of the task's previous job, and return a new folder for the next."""
        self.check_idle(task)
        if last := self.jobs.pop(task, None):
            shutil.rmtree(last.folder, ignore_errors=True)
        return self.new_folder()

    def delete(self, entry: Entry) -> None:
        """Delete one of the user's models, unless a job or a grain on the shelf needs it."""
        if any(job.running and job.folder == entry.folder for job in self.jobs.values()):
            raise PollenError(f"{entry.name} is being worked on; stop that first")
        if any(grain.latent.model.folder == entry.model for grain in self.shelf.values()):
            raise PollenError(f"{entry.name} draws some grains on your shelf; take them off first")
        with self.turn:
            if self.lab.model.folder == entry.model:
                self.lab = self.app_state.lab
            entry.delete()


class AppState:
    """The state of all users. As a context manager, it sweeps regularly and stops jobs on exit."""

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
        """Delete stale uploads, and reset users who have been away long, keeping their shelves."""
        for name, user in list(self._users.items()):
            user.uploads.sweep()
            busy = any(job.running for job in list(user.jobs.values()))
            if not busy and time.monotonic() - user.seen_at > _AWAY_S:
                self._users[name] = fresh = User(self, name)
                fresh.shelf, fresh.lab = user.shelf, user.lab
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
    """The user and the browser tab that an event comes from."""

    user: User
    tab: Tab

    @property
    def lab(self) -> Studio:
        return self.user.lab

    @property
    def state(self) -> State:
        """The tab's current edit state. It starts afresh if any tab has switched the model."""
        if self.tab.history.state.lab.model.card.id != self.lab.model.card.id:
            self.tab.history.states = [first_state(self.lab)]
        return self.tab.history.state

    @property
    def memory(self) -> dict[str, Any]:
        """What the views keep between events. It is cleared when the model changes."""
        if self.tab.memory.get("model") != self.lab.model.card.id:
            self.tab.memory = {"model": self.lab.model.card.id}
        return self.tab.memory

    def render(self, template: str, **values: object) -> str:
        """Render a template, in which this is ``context``."""
        return render(template, context=self, **values)

    def offer(self, download: Download) -> str:
        """Register a download and return its base URL. It replaces this tab's last of its kind."""
        key = f"{self.tab.key}-{next(iter(download.files))}"
        return f"/studio/downloads/{self.user.downloads.put(download, key)}"

    def start_editing(self, grain: Grain) -> None:
        """Make ``grain`` the one being edited, keeping the locks."""
        self.tab.history.push(State(self.lab, grain, grain, locks=self.state.locks))

    def at_hand(self) -> list[Grain]:
        """Return the grain being edited, followed by those on the shelf."""
        return list(({self.state.grain.key: self.state.grain} | self.user.shelf).values())
