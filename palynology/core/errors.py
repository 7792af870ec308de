"""User-facing errors and warnings, and helpers for skipping bad files."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

_ROOT = Path(__file__).parents[2]  # The repository or, once installed, the `studio` package.
_PACKAGES = ("palynology", "training", "projector", "vectors", "studio")
_FOLDERS = [_ROOT] if __name__.startswith("studio.") else [_ROOT / name for name in _PACKAGES]
_SOURCE_PREFIXES = tuple(f"{folder}{os.sep}" for folder in _FOLDERS)


class PollenError(Exception):
    """A problem with the user's input, described in one line that names the cause."""


class PollenNote(UserWarning):
    """A warning about a result, such as an input that was left out."""


def note(text: str) -> None:
    """Issue a :class:`PollenNote` at the caller's line. The command line prints it."""
    warnings.warn(text, PollenNote, skip_file_prefixes=_SOURCE_PREFIXES)


OnError = Callable[[PollenError], None]  # Called with each bad file's error.


def raise_error(error: PollenError) -> None:
    """Raise ``error``: the :data:`OnError` handler that stops at the first bad file."""
    raise error


def attempt[T](work: Callable[..., T], *arguments: object) -> T | PollenError:
    """Return ``work(*arguments)``, or the :class:`PollenError` that it raised."""
    try:
        return work(*arguments)
    except PollenError as error:
        return PollenError(*error.args)  # Its traceback would keep a whole image alive.


def successes[T](outcomes: Iterable[T | PollenError], skip: OnError) -> Iterator[T]:
    """Yield the results and pass errors to ``skip``. Raise if there are only errors."""
    pending, any_succeeded = list[PollenError](), False
    for outcome in outcomes:
        if isinstance(outcome, PollenError):
            pending.append(outcome)
        else:
            any_succeeded = True
        if any_succeeded:
            for error in pending:
                skip(error)
            pending.clear()
        if not isinstance(outcome, PollenError):
            yield outcome
    if pending:
        others = f" (nor could {len(pending) - 1} more be read)" if pending[1:] else ""
        raise PollenError(f"{pending[0]}{others}")


def short_list(things: Sequence[object], most: int = 5) -> str:
    """Join the first ``most`` items with commas, followed by a count of the rest."""
    rest = f" and {len(things) - most:,} more" if len(things) > most else ""
    return ", ".join(map(str, things[:most])) + rest


def reason_of(error: BaseException) -> str:
    """Return the first line of an exception's message, or else the name of its type."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
