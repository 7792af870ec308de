"""Progress callbacks for long operations."""

from collections.abc import Callable, Iterator, Sequence

OnProgress = Callable[[str, float], None]  # Called with a stage's name and the fraction done.


def no_progress(stage: str, done: float) -> None:
    """Ignore progress: the default :data:`OnProgress` callback."""


def track[T](items: Sequence[T], stage: str, report: OnProgress) -> Iterator[T]:
    """Yield the items, reporting the fraction done before each one and at the end."""
    for index, item in enumerate(items):
        report(stage, index / len(items))
        yield item
    report(stage, 1)
