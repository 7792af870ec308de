"""Progress, error and result output for the commands."""

import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import typer

from palynology.core.errors import PollenError
from studio.progress import Progress, say


def complain(message: object, label: str = "error") -> None:
    say(f"{label}: {' '.join(str(message).splitlines())}", sys.stderr)


class CommandProgress(Progress):
    """A command's progress display. If a file was skipped, it exits with status 1 at the end."""

    def __init__(self) -> None:
        super().__init__(logs=True)
        self._skipped = False

    def skip(self, error: PollenError) -> None:
        self._skipped = True
        complain(error)

    def call[R](self, work: Callable[..., R], options: Mapping[str, Any], **others: Any) -> R:
        """Call `work` with the `options` and `others` whose names match its parameters."""
        values = {**options, "report": self.report, "skip": self.skip, **others}
        names = values.keys() & inspect.signature(work).parameters.keys()
        return work(**{name: values[name] for name in names})

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if self._skipped and not failure[0]:
            raise typer.Exit(1)


def show(
    result: Mapping[str, object] | Sequence[Mapping[str, object]],
    as_json: bool,
    summary: str | None = None,
) -> None:
    """Print a result as JSON, or else its summary if there is one, or else as plain text."""
    if as_json:
        text = json.dumps(result, indent=2)
    elif isinstance(result, Mapping):
        text = summary or "\n".join(f"{key}: {_text(value)}" for key, value in result.items())
    else:
        text = summary or "\n".join(map(_text, result))
    say(text, sys.stdout)


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    return f"{value:.5g}" if isinstance(value, float) else str(value)
