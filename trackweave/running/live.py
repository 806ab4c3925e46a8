"""Tracking cameras and streams: several at once, with shared networks, and without waiting for the detector."""

import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import cast

from trackweave.core.data.frame import Frame
from trackweave.core.data.tracks import Tracks
from trackweave.core.errors import InputError, RecipeError, TrackweaveWarning
from trackweave.core.runtime.perception import perceive_together
from trackweave.io.frames import SourceFrame
from trackweave.io.sources import Clip
from trackweave.io.streams import Live, Receiver
from trackweave.models.sharing import SharedNetworks
from trackweave.running.late_detections import DetectorThread, Question
from trackweave.running.loading import Loader
from trackweave.running.run import Accepted, Run, Tracked
from trackweave.running.settings import Settings

SLACK = 0.5  # seconds for which a tracker may be held up without losing a frame

Stepped = tuple[SourceFrame, Frame, Tracks]


def live_runs(sequences: list[Clip], settings: Settings) -> tuple[list[Run], Iterator[Tracked]]:
    """A run for each live source, and their frames as they come."""
    if settings.recipe.of_kind("postprocess"):
        raise RecipeError(f"recipe '{settings.recipe.name}' post-processes whole tracks, and live sources have no end")
    loader = Loader(settings, len(sequences))
    runs = loader.runs(sequences)
    return runs, ((source, tracks) for source, _, tracks in live_steps(runs, loader.networks))


class _Stream:
    """A run with its source, and the frames of it that the detector has been asked about."""

    def __init__(self, run: Run, receiver: Receiver, detector: DetectorThread | None) -> None:
        self.run, self.receiver, self._detector = run, receiver, detector
        self.held: SourceFrame | None = None
        """The next frame to track."""
        self.held_until = 0.0
        self._is_due = False
        self._questions: list[Question] = []
        self._timestamp = 0.0

    def hold(self, source: SourceFrame) -> list[Question]:
        """Take a frame, and return what to offer the detector. One that is quick enough is waited for."""
        run, detector = self.run, self._detector
        self.held, self.held_until, self._is_due = source, 0.0, run.is_due(source)
        is_overdue = not all(question.is_taken for question in self._questions)
        if detector is None or not (self._is_due or is_overdue):
            return []
        self._questions.append(Question(run.tracker, Frame(source.number, source.image, source.timestamp)))
        if detector.seconds < 1 / run.sequence.fps:
            self.held_until = time.monotonic() + 1 / run.sequence.fps
        return self._questions[-1:]

    def is_ready(self) -> bool:
        """Whether to track the frame that it holds."""
        return self.held is not None and (time.monotonic() >= self.held_until or self._questions[-1].is_answered)

    def has_news(self) -> bool:
        return self.is_ready() if self.held else self.receiver.ready

    def accept(self) -> Accepted:
        source, self.held = cast(SourceFrame, self.held), None
        now = Frame(source.number, source.image)
        now.steps, self._timestamp = (source.timestamp - self._timestamp) * self.run.sequence.fps, source.timestamp
        if self._detector is None:
            return self.run.accept(source, self._is_due)
        questions = self._questions
        answered = [question for question in questions if question.is_answered]
        self._questions = [one for one in questions if one not in answered and (one.is_taken or one is questions[-1])]
        return (
            self.run.accept(source, True, answered[-1].answer_at(now)) if answered else self.run.accept(source, False)
        )

    def step(self, source: SourceFrame, frame: Frame) -> Stepped:
        _, tracks = self.run.step(source, frame)
        for question, follower in product(self._questions, self.run.tracker.assembly.of_kind("follower")):
            question.remember(follower.picture(frame))
        return source, frame, tracks


def live_steps(runs: list[Run], networks: SharedNetworks) -> Iterator[Stepped]:
    """Track the sources that have a frame together, so that a silent one holds up no other."""
    news, limit = threading.Condition(), runs[0].settings.max_frames
    failure: InputError | None = None
    with ExitStack() as stack:
        detector, streams = stack.enter_context(DetectorThread(news)), []
        for run in runs:
            receiver = stack.enter_context(Receiver(cast(Live, run.sequence.footage), news, SLACK))
            is_beside = run.table is None and detector.can_serve(run.tracker)
            streams.append(_Stream(run, receiver, detector if is_beside else None))
        while streams:
            with news:
                patience = min((one.held_until - time.monotonic() for one in streams if one.held), default=1)
                news.wait_for(lambda: detector.failure or any(one.has_news() for one in streams), patience)
            if detector.failure:
                raise detector.failure
            offers = []
            for stream in [one for one in streams if not one.held]:
                try:
                    source = stream.receiver.take()
                except InputError as error:
                    failure, source = error, None
                    streams.remove(stream)
                    stream.run.close(None)
                    if streams:
                        warnings.warn(f"{error}; the others go on", TrackweaveWarning, stacklevel=2)
                offers += stream.hold(source) if source else []
            detector.offer(offers)
            ready = [stream for stream in streams if stream.is_ready()]
            for stream, (source, frame, tracks) in zip(ready, _step_together(ready, networks), strict=True):
                if stream.run.count == limit:
                    streams.remove(stream)
                    stream.run.close(tracks)
                yield source, frame, tracks
    if failure:
        raise failure


def _step_together(streams: list[_Stream], networks: SharedNetworks) -> list[Stepped]:
    accepted = list(zip(streams, networks.together([stream.accept for stream in streams]), strict=True))
    perceive_together((stream.run.tracker.assembly, frame) for stream, (_, frame) in accepted)
    return networks.together([partial(stream.step, *frames) for stream, frames in accepted])
