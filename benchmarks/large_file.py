"""Times the whole `trackweave track` command on detections files of half a million and five million rows.

python benchmarks/large_file.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from trackweave.testing.scenes import make_scene

SCENE_FRAMES = 1000
PROGRAM = [sys.executable, "-c", "from trackweave.cli.main import main; main()"]


def write_detections(path: Path, rows: int) -> None:
    """Repeat a scene of 50 objects until the file is long enough."""
    scene = make_scene("easy", frames=SCENE_FRAMES, objects=50, size=(1920, 4000))
    frames = [
        [f",-1,{x1},{y1},{x2 - x1:.2f},{y2 - y1:.2f},{score}\n" for x1, y1, x2, y2, score, _ in frame.detections]
        for frame in scene
    ]
    with path.open("w") as file:
        for index in range(rows // 50):
            file.writelines(f"{index + 1}{line}" for line in frames[index % SCENE_FRAMES])


def main() -> None:
    print(f"{'rows':>10}{'seconds':>10}{'CPU s':>10}{'peak MB':>10}")
    with tempfile.TemporaryDirectory() as name:
        detections, result = Path(name, "det.txt"), Path(name, "tracks.txt")
        for rows in (50, 500_000, 5_000_000):
            write_detections(detections, rows)
            started = time.perf_counter()
            process = subprocess.Popen([*PROGRAM, "track", detections, "-o", result, "--quiet"])
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
            print(f"{rows:10,}{seconds:10.1f}{cpu:10.1f}{usage.ru_maxrss / 1024:10.0f}")


if __name__ == "__main__":
    main()
