"""The exception and the warning that users are meant to read, and going on past a bad file."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

_ROOT = Path(__file__).parents[2]  # The repository or, once installed, the `studio` package.
_PACKAGES = ("palynology", "training", "projector", "vectors", "studio")
_FOLDERS = [_ROOT] if __name__.startswith("studio.") else [_ROOT / name for name in _PACKAGES]
_OWN_CODE = tuple(f"{folder}{os.sep}" for folder in _FOLDERS)


class PollenError(Exception):
    """A problem with the user's input, described in one line that names the cause."""


class PollenNote(UserWarning):
    """Something that the user should know of a result."""


def note(text: str) -> None:
    """Commands print it, and in Python it is a warning at the caller's line."""
    warnings.warn(text, PollenNote, skip_file_prefixes=_OWN_CODE)


OnError = Callable[[PollenError], None]  # Told of each bad file, so that the rest can be done.


def raise_error(error: PollenError) -> None:
    """The :data:`Skip` for callers that want the first bad file to end the work."""
    raise error


def attempt[T](work: Callable[..., T], *arguments: object) -> T | PollenError:
    try:
        return work(*arguments)
    except PollenError as error:
        return PollenError(*error.args)  # Its traceback would keep a whole image alive.


def successes[T](outcomes: Iterable[T | PollenError], skip: OnError) -> Iterator[T]:
    """The successes, while failures go to ``skip``. If nothing succeeds, that is an error."""
    held, any_good = list[PollenError](), False
    for outcome in outcomes:
        if isinstance(outcome, PollenError):
            held.append(outcome)
        else:
            any_good = True
        if any_good:
            for error in held:
                skip(error)
            held.clear()
        if not isinstance(outcome, PollenError):
            yield outcome
    if held:
        others = f" (nor could {len(held) - 1} more be read)" if held[1:] else ""
        raise PollenError(f"{held[0]}{others}")


def short_list(things: Sequence[object], most: int = 5) -> str:
    """For a message: the first few, and how many more there are."""
    rest = f" and {len(things) - most:,} more" if len(things) > most else ""
    return ", ".join(map(str, things[:most])) + rest


def reason_of(error: BaseException) -> str:
    """A library's complaint, in one line."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
