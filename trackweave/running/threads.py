"""Letting the steps of a run work side by side. Decoders, networks and encoders all release the GIL."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item], depth: int) -> Iterator[Item]:
    """Yield `items`, which another thread produces at most `depth` ahead. None of them may be None."""
    worker = ThreadPoolExecutor(1)
    try:
        pending = deque(worker.submit(next, items, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(worker.submit(next, items, None))
            yield item
    finally:
        worker.shutdown(wait=False, cancel_futures=True)  # closing files matters more than a slow batch


class Behind:
    """Makes calls on another thread, in order and at most `depth` behind. An error surfaces in a later call."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._worker = ThreadPoolExecutor(1)
        self._pending: deque[Future[None]] = deque()

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        self._pending.append(self._worker.submit(function, *arguments))
        if len(self._pending) > self._depth:
            self._pending.popleft().result()

    def finish(self) -> None:
        self._worker.shutdown()
        while self._pending:
            self._pending.popleft().result()
