"""Things that a page refers to by a random key, so that it never names a file or an object."""

import secrets
import threading
from collections import OrderedDict

from studio import PollenError


def new_key() -> str:
    return secrets.token_hex(8)


class LruStore[T]:
    """Holds those used last."""

    def __init__(self, most: int) -> None:
        self._most, self._things, self._lock = most, OrderedDict[str, T](), threading.Lock()

    def put(self, thing: T, key: str | None = None) -> str:
        key = key or new_key()
        with self._lock:
            self._things[key] = thing
            self._things.move_to_end(key)
            while len(self._things) > self._most:
                self._things.popitem(last=False)
        return key

    def __getitem__(self, key: str) -> T:
        thing = self._things.get(key)
        if thing is None:
            raise PollenError("this page is out of date; reload it")
        self.put(thing, key)
        return thing

    def __contains__(self, key: str) -> bool:
        return key in self._things

    def latest(self) -> T | None:
        with self._lock:
            return next(reversed(self._things.values()), None)
