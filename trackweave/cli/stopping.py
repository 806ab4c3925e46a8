"""Ending a command in good order on Ctrl-C or SIGTERM."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

GRACE_SECONDS = 3.0


@contextmanager
def stoppable() -> Iterator[None]:
    """Turn a signal to stop into `KeyboardInterrupt`, and exit with the shell's status for it: 128 plus its number.

    Repeats are ignored for a moment, so that an impatient second Ctrl-C cannot break off the closing of files.
    After that they end the process at once: one that only broke off Python's wait for its threads would abort it.
    """
    received, when = 0, -math.inf

    def stop(number: int, _: object) -> None:
        nonlocal received, when
        if time.monotonic() - when > GRACE_SECONDS:
            received, when = number, time.monotonic()
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    except BaseException:
        if not received:
            raise
        raise typer.Exit(128 + received) from None  # compiled code may have turned the interrupt into another error
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if received else handler)
