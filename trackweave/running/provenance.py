"""What a result's `.run.yaml` says: enough to check the input and to run it again."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trackweave.io.events import wall_clock
from trackweave.io.frames import SourceFrame
from trackweave.io.images import Images
from trackweave.io.sidecar import sidecar_path, write_sidecar
from trackweave.io.sources import fingerprint
from trackweave.running.run import Run, stage_files

BREAK = 5  # times the usual interval between frames


class LiveTiming:
    """When a live source started and how fast it runs, which streams often state wrongly or not at all."""

    def __init__(self) -> None:
        self._started, self._frames, self._seconds = math.inf, 0, 0.0
        self._last: tuple[int, float] | None = None

    def note(self, frame: SourceFrame) -> None:
        if frame.wall_time is not None:  # a frame can arrive late, but never early
            self._started = min(self._started, frame.wall_time - frame.timestamp)
        if self._last:
            frames, seconds = frame.number - self._last[0], frame.timestamp - self._last[1]
            if not self._frames or seconds < 1 or seconds / frames < BREAK * self._seconds / self._frames:
                self._frames, self._seconds = self._frames + frames, self._seconds + seconds
        self._last = frame.number, frame.timestamp

    def facts(self) -> dict[str, Any]:
        facts = {"fps": round(self._frames / self._seconds, 2)} if self._seconds else {}
        return facts | ({"started": wall_clock(self._started)} if self._started < math.inf else {})


class Provenance:
    """The facts of a run. They outlive it, without holding on to its models and detections."""

    def __init__(self, run: Run, format: str | None) -> None:
        sequence, settings = run.sequence, run.settings
        self.recipe = settings.recipe.to_dict()
        self.timing = LiveTiming()
        self.update(run)
        footage_matters = run.needs_pixels or not isinstance(sequence.footage, Images)  # a video gives the times too
        self.input = {
            "source": sequence.origin,
            "name": sequence.name,
            "fps": sequence.fps,
            **({"nominal_fps": sequence.fps} if sequence.live else {}),
            "size": sequence.size and list(sequence.size),
            "detections": sequence.detections and str(sequence.detections),
            "fingerprint": None if sequence.live else sequence.fingerprint(pixels=footage_matters),
            "stage_files": {str(path): fingerprint([path]) for path in stage_files(settings, sequence)},
        }
        self.sources = [sequence.origin]
        """What its command starts with."""
        self.given_detections = settings.detections
        self.options = {
            "--detections": settings.detections and sequence.detections,
            "--detector": settings.recipe.of_kind("detector")[0].use if settings.own_detector else None,
            "--detections-format": settings.detections_format,
            "--first-frame": settings.first_frame,
            "--detect-every": settings.detect_every if settings.detect_every > 1 else None,
            "--set": None if settings.may_follow or settings.recipe.of_kind("follower") else "follower=none",
            "--max-frames": settings.max_frames,
            "--fps": sequence.fps if sequence.constant_rate else None,
            "--device": settings.device,
            "--format": format,
        }

    def update(self, run: Run) -> None:
        """Note how the run has gone so far."""
        self.counts, self._learned, self.summary = run.counts, run.tracker.learned, run.tracker.summary
        self._class_names = run.tracker.class_names

    def facts(self) -> dict[str, Any]:
        facts = {"input": self.input | self.timing.facts(), "counts": self.counts, "class_names": self._class_names}
        return facts | {name: part for name, part in (("learned", self._learned), ("summary", self.summary)) if part}


def write_record(result: Path, runs: Sequence[Provenance], complete: bool) -> None:
    """Where several runs share the result, each one's facts are under its name in `sequences`."""
    first, *others = runs
    options = {key: value for key, value in first.options.items() if all(one.options[key] == value for one in others)}
    options.setdefault("--detections", first.given_detections)
    given = [str(part) for option, value in options.items() if value is not None for part in (option, value)]
    sources = first.sources if len(first.sources) > 1 else [source for one in runs for source in one.sources]
    command = shlex.join(["trackweave", "track", *sources, *given, "--recipe", str(sidecar_path(result))])
    facts = {"sequences": {one.input["name"]: one.facts() for one in runs}} if others else first.facts()
    write_sidecar(result, {"complete": complete, "command": command, **facts}, first.recipe)
