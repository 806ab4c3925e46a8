"""What the benchmarks share: timing a command, reading memory, and writing figures down."""

import re
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
TRACKWEAVE = Path(sys.executable).with_name("trackweave")


def command_seconds(command: Sequence[str | Path], repeats: int = 1, **options: Any) -> float:
    """The least elapsed time of a whole process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def command_cost(*arguments: str | Path) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of one `trackweave` command. The process reads its own peak, because the
    one that a parent is told starts from the parent's size."""
    report = "atexit.register(lambda: print('\\n', time.process_time(), megabytes('VmHWM')))"
    script = f"import atexit, time; from benchmarks.measuring import megabytes; {report}; import runpy; "
    command = [sys.executable, "-c", script + "runpy.run_module('trackweave', run_name='__main__')", *arguments]
    seconds, peak = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT).stdout.split()[-2:]
    return float(seconds), float(peak)


def megabytes(field: str) -> float:
    """This process's resident memory on Linux: now (`VmRSS`) or at its peak (`VmHWM`)."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)}\N{NO-BREAK SPACE}{unit}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """Markdown, with the columns after the first `labels` aligned as numbers."""
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))
