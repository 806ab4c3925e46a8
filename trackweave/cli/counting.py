"""Progress through a number of steps, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trackweave.cli.watching import LOG_INTERVAL


@contextmanager
def counting(what: str, quiet: bool) -> Iterator[Callable[[int, int], None] | None]:
    """Give a function to call with the steps done and their total. It moves a bar, or now and then prints a line."""
    if quiet:
        yield None
    elif sys.stderr.isatty():
        from rich import progress
        from rich.console import Console

        columns = what, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(what, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        last = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > LOG_INTERVAL:
                last = time.monotonic()
                print(f"{what}: {done:,} of {total:,}", file=sys.stderr, flush=True)

        yield log
