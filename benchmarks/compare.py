"""Times `compare` and `tune` as whole commands, start-up included, with an empty cache.

python -m benchmarks.compare DATA
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("trackweave"))
TWELVE = "-r sort -r bytetrack -r ocsort -r default --swap lifecycle.birth_score=0.5,0.6,0.7"


def timed(command: str, data: Path, options: str, folder: str) -> tuple[float, dict]:
    """Run a command in `folder`, print its time, and return that with its result."""
    arguments = [PROGRAM, command, str(data.resolve()), *options.split(), "--json", "--quiet"]
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    environment = os.environ | {"TRACKWEAVE_CACHE": folder}
    done = subprocess.run(arguments, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    seconds, result = time.perf_counter() - start, json.loads(done.stdout)
    if failures := [row["error"] for row in result if command == "compare" and row["error"]]:
        sys.exit(failures[0])
    print(f"{seconds:5.1f} s ({sum(os.times()[2:4]) - cpu:5.1f} s of CPU)  {command} {data.name} {options}", flush=True)
    return seconds, result


def main(data: Path) -> None:
    boxes, video = data / "boxes" / "MOT17-val-half", data / "video" / "people-val"
    with tempfile.TemporaryDirectory() as folder:
        timed("compare", boxes, TWELVE, folder)
        timed("compare", boxes, f"{TWELVE} --jobs 2", folder)

        first, _ = timed("compare", video, "-r ghost --swap association.max_cost=0.6,0.7", folder)
        second, rows = timed("compare", video, "-r ghost --swap association.max_cost=0.8,0.9", folder)
        print(f"The second took {second / first:.1%} of the first's time. Cached: {', '.join(rows[0]['cached'])}.")

        _, tuning = timed("tune", boxes, "-r bytetrack --trials 200 --jobs 2", folder)
        gains = tuning["searched"]["gain"], tuning["held_out"]["gain"]
        print("HOTA changed by {:+.2f} on the searched sequences and by {:+.2f} on those held out.".format(*gains))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
