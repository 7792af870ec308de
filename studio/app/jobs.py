"""Long work. It runs in a process of low priority, so that sliders come first."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from studio.app.downloads import Command

_TURNS = {"train": threading.Semaphore(1)}
_OTHER_TURNS = threading.Semaphore(2)
_PATIENCE_S = 20  # For a stopped worker to save its state.


class Job:
    """A task of `studio.app.worker`, in ``folder``."""

    def __init__(self, task: str, folder: Path, **settings: object) -> None:
        self.folder, self.settings = folder, settings
        self.stage, self.done, self.stopped = "Waiting for other work to finish", 0.0, False
        self.result: Any = None
        self.error: str | None = None
        self.command: Command | None = None  # That would do the same.
        self.skipped: list[str] = []
        self._began, self._done_then = time.monotonic(), 0.0
        self._process: subprocess.Popen[str] | None = None
        self._thread = threading.Thread(target=self._run, args=(task,), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    def seconds_left(self) -> float | None:
        """Of this stage."""
        spent, gained = time.monotonic() - self._began, self.done - self._done_then
        return spent * (1 - self.done) / gained if gained > 0 and spent > 3 else None

    def stop(self) -> None:
        """The worker stops when nobody listens to it, as it also does if the server dies."""
        self.stopped = self.stopped or self.running

    def wait(self) -> None:
        self._thread.join(_PATIENCE_S)
        if self._process and self.running:
            self._process.kill()

    def _run(self, task: str) -> None:
        turns = _TURNS.get(task, _OTHER_TURNS)
        while not turns.acquire(timeout=0.5):
            if self.stopped:
                return
        try:
            self._follow(json.dumps([task, self.folder, self.settings], default=str))
        finally:
            turns.release()

    def _follow(self, order: str) -> None:
        self.stage = "Starting"
        self._process = subprocess.Popen(
            # Without -P, a file in the present folder could stand in for a library.
            [sys.executable, "-P", "-m", "studio.app.worker", order],
            stdout=subprocess.PIPE,
            text=True,
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
        )
        with self._process as process:
            for line in process.stdout or ():
                self._hear(*json.loads(line))
                if self.stopped:
                    break
        if self.result is None and not self.error and not self.stopped:
            self.error = "the work ended without a result; the studio's terminal may say why"

    def _hear(self, kind: str, news: Any) -> None:
        if kind == "progress":
            if news[0] != self.stage:
                self._began, self._done_then = time.monotonic(), news[1]
            self.stage, self.done = news
        elif kind == "skipped":
            self.skipped.append(news)
        elif kind == "error":
            self.error = news
        else:
            self.result = news
