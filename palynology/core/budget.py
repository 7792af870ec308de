"""Time and image limits for a training run."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from palynology.core.errors import PollenError


def check_minutes(minutes: float) -> float:
    """Check that a time limit in minutes is positive and finite, and return it in seconds."""
    if not 0 < minutes < math.inf:
        raise PollenError(f"minutes must be a positive number, not {minutes}")
    return minutes * 60


@dataclass(frozen=True)
class Budget:
    """Limits on a run's duration and images seen. It ends at whichever it reaches first."""

    seconds: float = math.inf
    images: float = math.inf

    def steps(self, batch: int, seconds_spent: float = 0, images_seen: int = 0) -> Iterator[float]:
        """Yield the fraction spent before each step. A fresh run gets at least one step."""
        start, done = time.monotonic() - seconds_spent, 0.0
        while True:
            if images_seen:
                done = max((time.monotonic() - start) / self.seconds, images_seen / self.images)
            if done >= 1:
                return
            yield done
            images_seen += batch
