"""Tracks, draws and scores a video with the installed base package, as a new user would.

The footage is real where ../shared/data is present, and generated otherwise.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from trackweave.io.video import Video
from trackweave.testing.scenes import make_scene

REAL = Path(__file__).resolve().parents[2] / "shared/data/video/people-val/MOT17-09"
LEAST_HOTA = 60


def trackweave(*arguments: object) -> str:
    """Any warning fails the run: the input is sound, so it would be a false alarm."""
    strict = ["-W", "error::UserWarning"]
    return subprocess.check_output([sys.executable, "-P", *strict, "-m", "trackweave", *map(str, arguments)], text=True)


def main(folder: Path) -> None:
    sequence = REAL if REAL.is_dir() else make_scene("easy", frames=120).write(folder / "generated", "video")
    tracks, drawn = folder / "tracks.txt", folder / "drawn.mp4"
    trackweave("track", sequence, "-o", tracks, "--video", drawn)
    assert sum(1 for _ in Video.open(drawn).frames()) == Video.open(sequence / "video.mp4").length
    hota = json.loads(trackweave("eval", sequence, tracks, "--json"))["combined"]["HOTA"]
    print(f"{sequence.name}: HOTA {hota}")
    assert hota > LEAST_HOTA


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
