"""Small stages that stand in for networks, and a way to call the program."""

import sys
from contextlib import contextmanager
from typing import ClassVar
from unittest.mock import patch

import numpy as np
import pytest

import trackweave
from trackweave.cli.main import main
from trackweave.core.runtime.registry import registry


class Pixels(trackweave.Detector):
    """Finds two still objects, with scores that depend on the pixels."""

    calls: ClassVar[list]

    def load(self):
        self.class_names = ["person", "dog"]
        self.calls.append("load")

    def detect(self, frame):
        score = 0.8 + frame.image[-1, -1, 0] / 2550
        return np.array([[2, 2, 20, 40, score, 0], [30, 2, 50, 40, score, 1]])


class Batched(Pixels):
    def detect_batch(self, images):
        self.calls.append(len(images))
        return super().detect_batch(images)


class Shift(trackweave.Postprocess):
    def process(self, trajectories):
        return trajectories.with_rows(trajectories.frames, trajectories.rows + np.array([7, 0, 7, 0, 0, 0, 0, 0]))


@contextmanager
def installed(stage):
    """Register a stage class under its own name, and yield a list for it to note its calls in."""
    stage.calls = []
    trackweave.register(stage.__name__.lower())(stage)
    try:
        yield stage.calls
    finally:
        registry().remove(stage.kind, stage.__name__)


def command(*arguments):
    """Run the program in this process, and return its exit status."""
    with patch.object(sys, "argv", ["trackweave", *map(str, arguments)]), pytest.raises(SystemExit) as caught:
        main()
    return caught.value.code
