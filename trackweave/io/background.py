"""Threads that work beside a run, and never outlive the interpreter."""

import atexit
import threading
from collections.abc import Callable


class Background(threading.Thread):
    """Calls `work`, which must return soon after the event `stopping` is set.

    It is a daemon, so that a program that forgets it can still end, but it is stopped and awaited at exit. Python kills
    a daemon that wakes later than that, and the process aborts if it was in C++ code, even if only to free a tensor.
    """

    def __init__(self, work: Callable[[], None], name: str) -> None:
        super().__init__(target=work, name=name, daemon=True)
        self.stopping = threading.Event()

    def stop(self, timeout: float | None = None) -> None:
        self.stopping.set()
        self.join(timeout)


@atexit.register
def _stop_all() -> None:
    threads = [thread for thread in threading.enumerate() if isinstance(thread, Background)]
    for thread in threads:
        thread.stopping.set()
    for thread in threads:
        thread.join()
