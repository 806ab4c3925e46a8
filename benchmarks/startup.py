"""Times a new process: the command's help, and the first tracked frame with a cold and a warm numba cache.

python -m benchmarks.startup
"""

import os
import sys
import tempfile

from benchmarks.measuring import TRACKWEAVE, command_seconds, duration, table

FIRST_FRAME = "import trackweave; trackweave.Tracker({!r}).update([[100, 100, 150, 200, 0.9]])"


def main() -> None:
    rows = [["`trackweave --help`", duration(command_seconds([TRACKWEAVE, "--help"], repeats=5)), ""]]
    for recipe in ("default", "bytetrack"):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_FRAME.format(recipe)]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            cold, warm = (command_seconds(command, repeats, env=environment) for repeats in (1, 3))
        rows.append([f"Import, and track one frame with `{recipe}`", duration(warm), duration(cold)])
    print(table(["", "Warm cache", "Cold cache"], rows))


if __name__ == "__main__":
    main()
