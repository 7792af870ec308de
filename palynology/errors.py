"""The one exception that users are meant to read."""

from collections.abc import Callable


class PollenError(Exception):
    """A problem with the user's input, described in one line that names the cause."""


Skip = Callable[[PollenError], None]  # Told of each bad file, so that the rest can be done.


def stop(error: PollenError) -> None:
    """The :data:`Skip` for callers that want the first bad file to end the work."""
    raise error
