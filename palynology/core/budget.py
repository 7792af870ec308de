"""How long a training run may take."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from palynology.core.errors import PollenError


def check_minutes(minutes: float) -> float:
    """A user's time limit, in seconds."""
    if not 0 < minutes < math.inf:
        raise PollenError(f"minutes must be a positive number, not {minutes}")
    return minutes * 60


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit it reaches first."""

    seconds: float = math.inf
    images: float = math.inf

    def steps(self, batch: int, seconds_spent: float = 0, images_seen: int = 0) -> Iterator[float]:
        """Before each step, the share that is spent. A fresh run gets at least one step."""
        start, done = time.monotonic() - seconds_spent, 0.0
        while True:
            if images_seen:
                done = max((time.monotonic() - start) / self.seconds, images_seen / self.images)
            if done >= 1:
                return
            yield done
            images_seen += batch
