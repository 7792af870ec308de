"""Showing progress: a bar in a terminal or a notebook, and a line now and then in a log."""

import inspect
import sys
import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Self, TextIO

lazy from tqdm import tqdm

from palynology.core.progress import no_progress

_PATIENCE_S, _TICK_S, _LONGEST_SILENCE_S = 1.5, 0.25, 60
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {unit}"
_SHARED = {
    "overwrite": "Replace earlier results. Without it, they raise a PollenError.",
    "report": "Called with a stage's name and the share done, 0 to 1. By default, a bar shows.",
    "skip": "Called with each bad file's PollenError, and work goes on. By default it is raised.",
}
_SCREEN = threading.Lock()  # Work within work shows no bar of its own.


class Progress:
    """While it is open, it shows the latest report, or else that time is passing."""

    def __init__(self, logs: bool = False) -> None:
        self._draws = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._shows = self._draws or logs
        self._began, self._ended = time.monotonic(), threading.Event()
        self._now, self._first = ("", 1.0), (self._began, 0.0)
        self._ticker = threading.Thread(
            target=self._draw if self._draws else self._log, daemon=True
        )

    def report(self, stage: str, done: float) -> None:
        if stage != self._now[0]:
            self._first = time.monotonic(), done
        self._now = stage, done

    def __enter__(self) -> Self:
        if self._shows and _SCREEN.acquire(blocking=False):
            self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._ticker.ident is not None:
            self._ticker.join()
            _SCREEN.release()

    def _left(self) -> str:
        (since, done_then), done = self._first, self._now[1]
        if done <= done_then:
            return ""
        seconds = (time.monotonic() - since) * (1 - done) / (done - done_then)
        return f"{seconds / 60:.0f} min left" if seconds > 90 else f"{seconds:.0f} s left"

    def _draw(self) -> None:
        if self._ended.wait(_PATIENCE_S):
            return
        with tqdm(total=1, leave=False, dynamic_ncols=True, bar_format="Working") as bar:
            while not self._ended.wait(_TICK_S):
                stage, bar.n = self._now
                bar.desc, bar.unit = stage, self._left()
                bar.bar_format = (
                    _BAR if bar.n < 1 else f"Working: {time.monotonic() - self._began:.0f} s"
                )
                bar.refresh()

    def _log(self) -> None:
        silence = _PATIENCE_S
        while not self._ended.wait(silence):
            stage, done = self._now
            if done < 1 and time.monotonic() - self._first[0] > _TICK_S:
                say(", ".join(filter(None, [f"{stage}: {done:.0%}", self._left()])), sys.stderr)
                silence = min(2 * silence, _LONGEST_SILENCE_S)


def say(text: str, stream: TextIO) -> None:
    """A line, which a bar makes way for."""
    if bars := getattr(sys.modules.get("tqdm"), "tqdm", None):
        bars.write(text, stream)
    else:
        stream.write(f"{text}\n")


def with_progress[**P, R](work: Callable[P, R]) -> Callable[P, R]:
    """Show a progress bar during a public call, and document the parameters that all share."""
    signature = inspect.signature(work)

    @wraps(work)
    def shown(*arguments: Any, **options: Any) -> R:
        call = signature.bind(*arguments, **options)
        if call.arguments.get("report", no_progress) is not no_progress:
            return work(*arguments, **options)
        with Progress() as progress:
            if "report" in signature.parameters:
                call.arguments["report"] = progress.report
            return work(*call.args, **call.kwargs)

    shared = [
        f"    {name}: {text}" for name, text in _SHARED.items() if name in signature.parameters
    ]
    if shared:
        shown.__doc__ = "\n".join([inspect.cleandoc(work.__doc__ or ""), "\nCommon args:", *shared])
    return shown
