"""Times what plugins cost: a cost in plain NumPy in each frame, and 50 installed packages at start-up.

    python benchmarks/plugins.py

The cost and the packages are those that `trackweave new-plugin` writes. Times are processor time, the least of several
runs. The packages are laid out in a temporary folder as pip would install them, with their bytecode.
"""

import compileall
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trackweave
from trackweave.testing import make_scene
from trackweave.tooling.scaffold import NewPackage

BOXES, PACKAGES, REPEATS = 35, 50, 9

START_UP = """
import time
import trackweave.core.runtime.tracker
from trackweave.core.runtime.registry import registry
start = time.process_time()
trackweave.load_recipe("default")
print(time.process_time() - start, len(registry().names("cost")))
"""


def install(name: str, folder: Path) -> Path:
    package = NewPackage(name, "cost")
    package.write(folder / name)
    record = folder / "site" / f"{package.module}-0.1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package.module}\nVersion: 0.1.0\n")
    (record / "entry_points.txt").write_text(f"[trackweave]\n{name} = {package.module}\n")
    return (folder / name / package.module).rename(folder / "site" / package.module)


def seconds_a_frame(tracker: trackweave.Tracker, frames: list) -> float:
    tracker.reset()
    start = time.process_time()
    for detections in frames:
        tracker.update(detections)
    return (time.process_time() - start) / len(frames)


def time_cost(name: str) -> None:
    scene = make_scene("crossing", frames=600, objects=BOXES, size=(1920, 1080))
    frames = [frame.detections for frame in scene]
    for recipe in ("default", "bytetrack"):
        first_round = trackweave.load_recipe(recipe).of_kind("association")[0]
        costs = [cost.to_dict() for cost in first_round.costs]
        trackers = [trackweave.Tracker(recipe, {f"{first_round.name}.costs": costs + more}) for more in ([], [name])]
        runs = [[seconds_a_frame(tracker, frames) for tracker in trackers] for _ in range(REPEATS)]
        without, with_it = (1e6 * min(times) for times in zip(*runs, strict=True))
        print(f"A NumPy cost in {recipe}, {BOXES} boxes: +{with_it - without:.1f} µs a frame, from {without:.1f}")


def start_up(path: str) -> tuple[float, int]:
    output = subprocess.check_output([sys.executable, "-c", START_UP], env=os.environ | {"PYTHONPATH": path})
    seconds, costs = output.split()
    return float(seconds), int(costs)


def time_start_up(site: Path) -> None:
    runs = [(start_up(""), start_up(str(site))) for _ in range(REPEATS)]
    (without, built_in), (with_them, costs) = map(min, zip(*runs, strict=True))
    added, base = 1e3 * (with_them - without), 1e3 * without
    print(f"{costs - built_in} installed packages: +{added:.1f} ms to find plugins and load a recipe, from {base:.1f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        modules = [install(f"width{number}", folder) for number in range(PACKAGES)]
        compileall.compile_dir(folder / "site", quiet=1)
        trackweave.register("width")(runpy.run_path(str(modules[0] / "stage.py"))["Width0"])
        time_cost("width")
        time_start_up(folder / "site")


if __name__ == "__main__":
    main()
