"""Counts the exit statuses of `track` with a network, with stderr not a terminal.

python -m benchmarks.exits [RUNS]
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measuring import table
from trackweave.testing.scenes import make_scene


def main(runs: int = 100) -> None:
    with tempfile.TemporaryDirectory() as folder:
        video = make_scene(frames=3, size=(320, 180)).write_video(Path(folder, "clip.mp4"))
        command = [sys.executable, "-m", "trackweave", "track", video, "--detector", "centernet"]
        command += ["-o", Path(folder, "tracks.txt")]
        statuses = Counter(subprocess.run(command, capture_output=True).returncode for _ in range(runs))
    print(table(["Exit status", "Runs"], [[str(status), str(count)] for status, count in sorted(statuses.items())]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
