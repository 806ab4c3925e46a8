"""Labelling footage with a slow general detector, so that a fast small one can learn from it."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from trackweave.core.data.conversion import as_detected
from trackweave.core.errors import InputError, nearest
from trackweave.core.recipe.merge import parse_overrides
from trackweave.core.runtime.detectors import class_names_of
from trackweave.core.runtime.kinds import Detector
from trackweave.core.runtime.parameters import declared_parameters
from trackweave.core.runtime.tracker import Tracker
from trackweave.io import sources
from trackweave.io.formats.classes import name_key
from trackweave.models.centernet.targets import IGNORED
from trackweave.training.detection.examples import Collection, Example, ImageLabels, spread_frames

FORMAT_VERSION = 1


def make_detector(name: str, settings: Sequence[str], device: str) -> Detector:
    """Load a detector plugin, with `settings` of the form `parameter=value`."""
    overrides = {"detector.use": name} | parse_overrides([f"detector.{setting}" for setting in settings])
    detector = Tracker("sort", overrides, device=device).stage("detector")
    if detector.needs != ("image",):
        raise InputError(f"The detector '{name}' does not work from images alone, so it cannot be a teacher.")
    return detector


class Teacher:
    """A detector whose answers are kept in a file, so that no run waits twice for the same frame.

    Boxes scored `min_score` or more are labels. Those above half of it are doubtful: neither objects nor background.
    """

    def __init__(self, detector: Detector, classes: Sequence[str], min_score: float, file: Path) -> None:
        self.detector, self.min_score, self.file = detector, min_score, file
        self.answers = _read_answers(file)
        plugin: type = type(detector)
        parameters = {name: getattr(detector, name) for name in declared_parameters(plugin)}
        self.identity = f"{plugin.__qualname__} {detector.version} {parameters}".encode()
        self.class_names = class_names_of(detector)
        numbers = {name_key(name): number for number, name in self.class_names.items()}
        for name in classes:
            if name_key(name) not in numbers:
                raise InputError(f"The teacher has no class '{name}'. {nearest(name, self.class_names.values())}")
        self.wanted = [numbers[name_key(name)] for name in classes]

    def label(self, clip: sources.Clip, size: int, frames: int) -> Collection:
        console, count = Console(stderr=True, markup=False, soft_wrap=True), min(frames, clip.length or frames)
        console.print(f"labelling {count} frames of {clip.origin}")
        images = track(spread_frames(clip, frames), "", count, console=console, disable=not console.is_terminal)
        examples = [Example.of_frame(image, self._truth(self._ask(image)), size) for _, image in images]
        return Collection(clip.origin, examples, self.class_names, is_clip=True)

    def _ask(self, image: np.ndarray) -> np.ndarray:
        key = hashlib.sha256(self.identity + str(image.shape).encode() + image.tobytes()).hexdigest()[:24]
        if key not in self.answers:
            rows, _ = as_detected(self.detector.detect_batch([image])[0])
            self.answers[key] = np.pad(rows, [(0, 0), (0, 6 - rows.shape[1])]).round(3).tolist() if len(rows) else []
            with self.file.open("a") as file:
                print(
                    "\n" + json.dumps({"format": FORMAT_VERSION, "key": key, "boxes": self.answers[key]}),
                    end="",
                    file=file,
                )
        return np.array(self.answers[key]).reshape(-1, 6)

    def _truth(self, rows: np.ndarray) -> ImageLabels:
        rows = rows[rows[:, 4] >= self.min_score / 2]
        if self.wanted:
            rows = rows[np.isin(rows[:, 5], self.wanted)]
        return ImageLabels(rows[:, :4], np.where(rows[:, 4] >= self.min_score, rows[:, 5].astype(int), IGNORED))


def _read_answers(file: Path) -> dict[str, list[list[float]]]:
    answers = {}
    for line in file.read_bytes().splitlines() if file.is_file() else []:
        try:
            answer = json.loads(line)
            if answer["format"] == FORMAT_VERSION:
                answers[answer["key"]] = answer["boxes"]
        except (ValueError, KeyError, TypeError):
            continue  # a line cut off by a killed run: that frame is labelled again
    return answers
