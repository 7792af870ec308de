"""Progress display: a bar in a terminal or notebook, or occasional lines in a log."""

import inspect
import sys
import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Self, TextIO

lazy from tqdm import tqdm

from palynology.core.progress import no_progress

_PATIENCE_S, _TICK_S, _MAX_LOG_GAP_S = 1.5, 0.25, 60
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {unit}"
_COMMON_ARGS = {
    "overwrite": "Replace earlier results. Without it, they raise a PollenError.",
    "report": "Called with a stage's name and the share done, 0 to 1. By default, a bar shows.",
    "skip": "Called with each bad file's PollenError, and work goes on. By default it is raised.",
}
_DISPLAY_LOCK = threading.Lock()  # Held by the outermost call, so nested calls show no bar.


class Progress:
    """A context manager that shows the latest progress report, or else the elapsed time."""

    def __init__(self, logs: bool = False) -> None:
        self._draws = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._shows = self._draws or logs
        self._began, self._ended = time.monotonic(), threading.Event()
        self._latest, self._stage_start = ("", 1.0), (self._began, 0.0)
        display = self._draw if self._draws else self._log
        self._ticker = threading.Thread(target=display, daemon=True)

    def report(self, stage: str, done: float) -> None:
        if stage != self._latest[0]:
            self._stage_start = time.monotonic(), done
        self._latest = stage, done

    def __enter__(self) -> Self:
        if self._shows and _DISPLAY_LOCK.acquire(blocking=False):
            self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._ticker.ident is not None:
            self._ticker.join()
            _DISPLAY_LOCK.release()

    def _eta(self) -> str:
        (since, done_then), done = self._stage_start, self._latest[1]
        if done <= done_then:
            return ""
        seconds = (time.monotonic() - since) * (1 - done) / (done - done_then)
        return f"{seconds / 60:.0f} min left" if seconds > 90 else f"{seconds:.0f} s left"

    def _draw(self) -> None:
        if self._ended.wait(_PATIENCE_S):
            return
        with tqdm(total=1, leave=False, dynamic_ncols=True, bar_format="Working") as bar:
            while not self._ended.wait(_TICK_S):
                stage, bar.n = self._latest
                bar.desc, bar.unit = stage, self._eta()
                elapsed = time.monotonic() - self._began
                bar.bar_format = _BAR if bar.n < 1 else f"Working: {elapsed:.0f} s"
                bar.refresh()

    def _log(self) -> None:
        gap = _PATIENCE_S
        while not self._ended.wait(gap):
            stage, done = self._latest
            if done < 1 and time.monotonic() - self._stage_start[0] > _TICK_S:
                say(", ".join(filter(None, [f"{stage}: {done:.0%}", self._eta()])), sys.stderr)
                gap = min(2 * gap, _MAX_LOG_GAP_S)


def say(text: str, stream: TextIO) -> None:
    """Print a line without corrupting an active progress bar."""
    if bars := getattr(sys.modules.get("tqdm"), "tqdm", None):
        bars.write(text, stream)
    else:
        stream.write(f"{text}\n")


def with_progress[**P, R](work: Callable[P, R]) -> Callable[P, R]:
    """Show a progress bar during a public call, and add the common arguments to its docstring."""
    signature = inspect.signature(work)
    parameters = signature.parameters

    @wraps(work)
    def shown(*arguments: Any, **options: Any) -> R:
        call = signature.bind(*arguments, **options)
        if call.arguments.get("report", no_progress) is not no_progress:
            return work(*arguments, **options)
        with Progress() as progress:
            if "report" in parameters:
                call.arguments["report"] = progress.report
            return work(*call.args, **call.kwargs)

    shared = [f"    {name}: {text}" for name, text in _COMMON_ARGS.items() if name in parameters]
    if shared:
        shown.__doc__ = "\n".join([inspect.cleandoc(work.__doc__ or ""), "\nCommon args:", *shared])
    return shown
