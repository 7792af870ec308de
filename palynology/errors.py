"""The one exception that users are meant to read."""


class PollenError(Exception):
    """A problem with the user's input, described in one line that names the cause."""
