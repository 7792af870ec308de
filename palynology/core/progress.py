"""How long work reports its progress."""

from collections.abc import Callable, Iterator, Sequence

OnProgress = Callable[[str, float], None]  # The name of a stage, and the share of it that is done.


def no_progress(stage: str, done: float) -> None:
    """The report for callers that want none."""


def track[T](items: Sequence[T], stage: str, report: OnProgress) -> Iterator[T]:
    for index, item in enumerate(items):
        report(stage, index / len(items))
        yield item
    report(stage, 1)
