"""Background jobs. Each runs in a low-priority process, so that the sliders stay responsive."""

import json
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from studio.app.downloads import Command

_TASK_SLOTS = {"train": threading.Semaphore(1)}
_SHARED_SLOTS = threading.Semaphore(2)
_STOP_TIMEOUT_S = 20  # Time allowed for a stopped worker to save its state.


class Job:
    """Queues a task of `studio.app.worker`, runs it in ``folder`` and tracks its progress."""

    def __init__(self, task: str, folder: Path, **settings: object) -> None:
        self.folder, self.settings = folder, settings
        self.stage, self.done, self.stopped = "Waiting for other work to finish", 0.0, False
        self.result: Any = None
        self.error: str | None = None
        self.command: Command | None = None  # The equivalent command line.
        self.skipped: list[str] = []
        self._stage_start, self._done_at_start = time.monotonic(), 0.0
        self._process: subprocess.Popen[str] | None = None
        self._thread = threading.Thread(target=self._run, args=(task,), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    def seconds_left(self) -> float | None:
        """The estimated time left in the current stage, or ``None`` if it is too soon to tell."""
        elapsed, gained = time.monotonic() - self._stage_start, self.done - self._done_at_start
        return elapsed * (1 - self.done) / gained if gained > 0 and elapsed > 3 else None

    def stop(self) -> None:
        """Ask the job to stop. Its pipe is then closed, which ends the worker at its next write."""
        self.stopped = self.stopped or self.running

    def wait(self) -> None:
        """Wait for a stopped job to end, and kill its worker if that takes too long."""
        self._thread.join(_STOP_TIMEOUT_S)
        if self._process and self.running:
            self._process.kill()

    def _run(self, task: str) -> None:
        slots = _TASK_SLOTS.get(task, _SHARED_SLOTS)
        while not slots.acquire(timeout=0.5):
            if self.stopped:
                return
        try:
            self._run_worker(json.dumps([task, self.folder, self.settings], default=str))
        finally:
            slots.release()

    def _run_worker(self, order: str) -> None:
        self.stage = "Starting"
        self._process = subprocess.Popen(
            # Without -P, a file in the working directory could shadow a library.
            [sys.executable, "-P", "-m", "studio.app.worker", order],
            stdout=subprocess.PIPE,
            text=True,
            creationflags=getattr(subprocess, "IDLE_PRIORITY_CLASS", 0),
        )
        with self._process as process:
            for line in process.stdout or ():
                self._handle_message(*json.loads(line))
                if self.stopped:
                    break
        if self.result is None and not self.error and not self.stopped:
            self.error = "the work ended without a result; the studio's terminal may say why"

    def _handle_message(self, kind: str, news: Any) -> None:
        if kind == "progress":
            if news[0] != self.stage:
                self._stage_start, self._done_at_start = time.monotonic(), news[1]
            self.stage, self.done = news
        elif kind == "skipped":
            self.skipped.append(news)
        elif kind == "error":
            self.error = news
        else:
            self.result = news
