"""A detector that works beside the trackers of live sources, and whose answers are carried forward to the present."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.tracker import Tracker

MOST_PICTURES = 48  # kept for a late answer; beyond that, they are thinned evenly


@dataclass(eq=False)
class Question:
    """One frame that a tracker wants detections of."""

    tracker: Tracker
    frame: Frame
    pictures: list[Any] = field(default_factory=list)
    """The follower's pictures from that frame on."""
    is_taken: bool = False
    is_answered: bool = False

    def remember(self, picture: Any) -> None:
        pictures = self.pictures
        pictures.append(picture)
        if len(pictures) > MOST_PICTURES:
            at = min(range(1, len(pictures) - 1), key=lambda at: pictures[at].steps + pictures[at + 1].steps)
            pictures[at : at + 2] = [pictures[at + 1].after(pictures[at])]

    def answer_at(self, now: Frame) -> tuple[np.ndarray, dict[str, Any]]:
        """The detections and their fields, with the boxes moved to where their objects are in this frame."""
        assembly = self.tracker.assembly
        try:
            table, fields = assembly.detectors.found(self.frame)
        except Exception as error:
            raise assembly.blame(error, self.frame.number)  # noqa: B904
        if not self.pictures or now.image is None or table.ndim != 2:
            return table, fields
        (follower,), table = assembly.of_kind("follower"), table.copy()
        valid = np.flatnonzero(np.isfinite(table).all(axis=1))
        boxes, kept = table[valid, :4], np.ones(len(table), np.bool_)
        unit = np.tile(self.pictures[0].size, 2) if np.abs(boxes).max(initial=0) <= 2 else 1  # fractions of the image
        *_, (carried, kept[valid]) = follower.carry(boxes * unit, [*self.pictures, follower.picture(now)])
        table[valid, :4] = carried / unit
        return table[kept], {name: values[kept] for name, values in fields.items()}


class DetectorThread:
    """Whenever it is free, it detects in the newest frame that each tracker has offered, as one batch."""

    def __init__(self, news: threading.Condition) -> None:
        self.seconds = 0.0
        """How long the last batch took."""
        self.failure: BaseException | None = None
        self._news = news
        self._offers: dict[Tracker, Question] = {}
        self._worker = ThreadPoolExecutor(1)
        self._is_busy = False

    def __enter__(self) -> "DetectorThread":
        return self

    def __exit__(self, *_: object) -> None:
        with self._news:
            self._offers.clear()
        self._worker.shutdown(wait=False)

    @staticmethod
    def can_serve(tracker: Tracker) -> bool:
        """Whether the detectors need nothing but the image, and no other stage looks into their work."""
        assembly = tracker.assembly
        return all(
            stage.can_serve_many() and stage.inputs.keys() <= {"detector"} and not assembly.is_inspected(stage)
            for stage in assembly.of_kind("detector")
        )

    def offer(self, questions: list[Question]) -> None:
        """Each replaces its tracker's last offer, unless that has been taken."""
        with self._news:
            self._offers |= {question.tracker: question for question in questions}
            if self._offers and not self._is_busy:
                self._is_busy = True
                self._worker.submit(self._work, self._take())

    def _take(self) -> list[Question]:
        batch, self._offers = list(self._offers.values()), {}
        for question in batch:
            question.is_taken = True
        self._is_busy = bool(batch)
        return batch

    def _work(self, batch: list[Question]) -> None:
        while batch:
            started = time.monotonic()
            try:
                _detect(batch)
            except BaseException as error:
                self.failure = error
            with self._news:
                self.seconds = time.monotonic() - started
                self._news.notify_all()
                if self.failure:
                    return
                for question in batch:
                    question.is_answered = True
                batch = self._take()


def _detect(batch: list[Question]) -> None:
    """The trackers share their detectors."""
    assembly, frames = batch[0].tracker.assembly, [question.frame for question in batch]
    for stage in assembly.detectors.stages:
        for frame, result in zip(frames, assembly.work_ahead(stage, frames), strict=True):
            stage.publish(frame, result)
