"""Objects stored under random keys, so that a page never names a path or object directly."""

import secrets
import threading
from collections import OrderedDict

from studio import PollenError


def new_key() -> str:
    return secrets.token_hex(8)


class LruStore[T]:
    """A thread-safe store that keeps the ``most`` items used most recently."""

    def __init__(self, most: int) -> None:
        self._capacity, self._items, self._lock = most, OrderedDict[str, T](), threading.Lock()

    def put(self, thing: T, key: str | None = None) -> str:
        key = key or new_key()
        with self._lock:
            self._items[key] = thing
            self._items.move_to_end(key)
            while len(self._items) > self._capacity:
                self._items.popitem(last=False)
        return key

    def __getitem__(self, key: str) -> T:
        thing = self._items.get(key)
        if thing is None:
            raise PollenError("this page is out of date; reload it")
        self.put(thing, key)
        return thing

    def __contains__(self, key: str) -> bool:
        return key in self._items

    def latest(self) -> T | None:
        with self._lock:
            return next(reversed(self._items.values()), None)
