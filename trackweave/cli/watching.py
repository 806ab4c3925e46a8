"""Running a recording in a terminal: progress, a summary, and where the files are. All of it goes to stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import timedelta
from typing import Any

from trackweave.cli.stopping import stoppable
from trackweave.core.errors import InputError
from trackweave.io.background import Background
from trackweave.running.job import TrackJob
from trackweave.running.run import Run

BAR_WIDTH = 24
REDRAW_INTERVAL = 0.25  # seconds
LOG_INTERVAL = 10.0  # seconds between progress lines where stderr is no terminal
MOST_FILES_NAMED = 4


def record_in_view(recording: TrackJob, quiet: bool = False) -> None:
    """What analysis stages found is said even if `quiet`, and also when the run is stopped."""
    progress, told = nullcontext() if quiet else _progress(recording), set()
    with _files_named(recording, quiet):
        try:
            with progress, closing(recording.record()) as finished:
                for run in finished:
                    if not quiet:
                        say(_summary(run))
                    _say_findings(run.sequence.name, run.tracker.summary, named=quiet)
                    told.add(run.sequence.name)
        except (KeyboardInterrupt, InputError):
            for run in recording.running:
                if run.count and run.sequence.name not in told:
                    _say_findings(run.sequence.name, run.tracker.summary, named=True)
            raise


def spread_in_view(recording: TrackJob, jobs: int, ray: str | None, quiet: bool) -> None:
    from trackweave.running.parallel import ParallelTrackJob

    with _files_named(recording, quiet), closing(ParallelTrackJob(recording, jobs, ray).record()) as finished:
        for done, (sequence, facts) in enumerate(finished, 1):
            if not quiet:
                say(f"{sequence.name}: done, {done} of {len(recording.sequences)}{_unusual(facts.counts)}")
            _say_findings(sequence.name, facts.summary, named=quiet)


def _say_findings(sequence: str, summary: Mapping[str, Mapping[str, Any]], named: bool) -> None:
    if lines := list(_outline(summary, "  ")):
        say("\n".join([f"{sequence}:"] * named + lines))


def _outline(parts: Mapping[str, Mapping[str, Any]], indent: str) -> Iterator[str]:
    """A line for each part, with its classes below it."""
    for name, part in parts.items():
        classes = part.get("classes") if isinstance(part.get("classes"), Mapping) else None
        facts = [f"{str(key).replace('_', ' ')} {value}" for key, value in part.items() if value is not classes]
        if facts:
            yield f"{indent}{name}: {', '.join(facts)}"
        if classes and all(isinstance(one, Mapping) for one in classes.values()):
            yield from _outline(classes, indent + "  ")


@contextmanager
def _files_named(recording: TrackJob, quiet: bool) -> Iterator[None]:
    with stoppable():
        try:
            yield
        except BaseException:
            if recording.written:
                say(f"The run is incomplete. The results so far are in {_files(recording)}")
            raise
    if recording.written and not quiet:
        say(f"Wrote {_files(recording)}")


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _files(recording: TrackJob) -> str:
    if len(recording.written) <= MOST_FILES_NAMED:
        return ", ".join(map(str, recording.written))
    return f"{len(recording.written)} files in {' and '.join(sorted({str(path.parent) for path in recording.written}))}"


def _summary(run: Run) -> str:
    seconds = time.monotonic() - run.started
    return f"{run.sequence.name}: {run.count:,} frames in {seconds:.1f} s{_unusual(run.counts)}"


def _unusual(counts: dict[str, int]) -> str:
    return "".join(f"; {what}: {count:,}" for what, count in counts.items() if count and what != "frames")


def _status(run: Run) -> str:
    name, frames = run.sequence.name, run.count if run.sequence.live else run.position
    length = min(filter(None, [run.settings.max_frames, run.sequence.length]), default=None)
    rate = frames / max(time.monotonic() - run.started, 1e-3)
    if run.sequence.live:
        return f"{name}  {frames:,} frames  {rate:,.1f} fps  {max(run.position - frames, 0):,} dropped"
    if not length or not frames:
        return f"{name}  {frames:,} frames  {rate:,.1f} fps"
    done = min(frames / length, 1)
    bar = ("━" * round(BAR_WIDTH * done)).ljust(BAR_WIDTH, "·")
    left = timedelta(seconds=round(length * (1 - done) / rate))
    return f"{name}  {bar}  {frames:,}/{length:,} frames  {rate:,.1f} fps  {left} left"


def _progress(recording: TrackJob) -> AbstractContextManager[None]:
    to_stdout = recording.destinations.stdout or recording.destinations.events_to_stdout
    return progress_of(lambda: recording.shown, rows_on_screen=to_stdout and sys.stdout.isatty())


@contextmanager
def progress_of(runs: Callable[[], Iterable[Run]], rows_on_screen: bool = False) -> Iterator[None]:
    """Look at the runs from another thread, so that the frame loop pays nothing for progress."""

    def status() -> str:
        return "\n".join(map(_status, runs())) or "Loading"

    if sys.stderr.isatty() and not rows_on_screen:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        live = Live(console=console, get_renderable=status, auto_refresh=False, transient=True, redirect_stdout=False)
        with live, _every(REDRAW_INTERVAL, live.refresh):  # rich does not wait for a thread of its own to end
            yield
    else:
        with _every(LOG_INTERVAL, lambda: say(status())):
            yield


@contextmanager
def _every(seconds: float, show: Callable[[], None]) -> Iterator[None]:
    def repeat() -> None:
        while not thread.stopping.wait(seconds):
            show()

    thread = Background(repeat, "progress")
    thread.start()
    try:
        yield
    finally:
        thread.stop()
