"""Cameras and network streams: always the newest frame, and a new connection when one breaks."""

import re
import threading
import time
import warnings
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import ClassVar

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.background import Background
from trackweave.io.frames import DEFAULT_FPS, SourceClock, SourceFrame, opencv
from trackweave.io.secrets import redact
from trackweave.io.video import Feed, Video, decoded, upright_bgr

FIRST_RETRY, LONGEST_RETRY = 0.05, 2.0  # seconds
MAX_BACKLOG = 0.5  # seconds of stream that may wait to be decoded
RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video"}
QUICK_START = {"analyzeduration": "100000", "fpsprobesize": "0"}
UNTIMED_FORMATS = frozenset({"mpjpeg", "mjpeg", "h264", "hevc"})  # FFmpeg makes up 25 fps for these
CATCH_UP = 1.1  # HLS arrives seconds at a time, and is played this much faster than real time, so that no delay lasts
MAX_WAITING = 1000  # packets, for a stream that has no more key frames

Pixels = Callable[[], np.ndarray]
"""Converts a picture when called, so that dropped frames are never converted."""
Connection = Generator[tuple[float | None, Pixels], None, None]


@dataclass(frozen=True)
class Live(ABC):
    """A source that does not wait for its reader, and has no end."""

    label: str
    fps: float
    size: tuple[int, int]
    patience: float | None
    """Seconds to keep trying after a break; None is for ever."""

    length: ClassVar[None] = None
    files: ClassVar[tuple[Path, ...]] = ()

    @abstractmethod
    def connect(self) -> Connection:
        """Yield each picture with its time, until the connection breaks."""

    def frames(self) -> Iterator[SourceFrame]:
        """Yield the newest frame whenever the reader is ready. The numbers of dropped frames are skipped."""
        with Receiver(self) as receiver:
            while True:
                if frame := receiver.take(timeout=1):
                    yield frame

    def moments(self) -> Iterator[SourceFrame]:
        return self.frames()


class Standby:
    """Keeps a connection current until it is read: a source may refuse a second client, or drop an idle one."""

    def __init__(self, feed: Feed, label: str) -> None:
        self._feed, self._taken = feed, False
        self._waiting: deque[av.Packet] = deque(maxlen=MAX_WAITING)  # from the last key frame on
        self._thread = Background(self._follow, f"hold {label}")
        self._thread.start()

    def take(self) -> Feed:
        self._taken = True
        self._thread.stop()
        self._feed.packets = chain(self._waiting, self._feed.packets)
        return self._feed

    def release(self) -> None:
        self._thread.stopping.set()

    def _follow(self) -> None:
        for packet in filter(None, self._feed.packets):
            if packet.is_keyframe:
                self._waiting.clear()
            self._waiting.append(packet)
            if self._thread.stopping.is_set():
                break
        self._thread.stopping.wait()
        if not self._taken:
            self._feed.container.close()


@dataclass(frozen=True)
class Stream(Live):
    """An RTSP, RTMP, HTTP, TCP or UDP stream."""

    url: str = field(repr=False)
    kept: list[Standby] = field(default_factory=list, repr=False, compare=False)
    """The connection that was probed, until it is first read."""

    def connect(self) -> Connection:
        reformatter = VideoReformatter()
        with self.kept.pop().take() if self.kept else Feed(self.url, self.label, RTSP_OPTIONS | QUICK_START) as feed:
            name, due = feed.container.format.name, 0.0
            for picture in self._keeping_up(feed):
                if name == "hls":
                    time.sleep(max(due - time.monotonic(), 0))
                    due = time.monotonic() + 1 / (CATCH_UP * self.fps)
                when = time.monotonic() if name in UNTIMED_FORMATS else picture.time
                yield when, partial(upright_bgr, picture, reformatter)

    def _keeping_up(self, feed: Feed) -> Iterator[av.VideoFrame]:
        """Decode every packet or, where decoding is slower than the stream, skip ahead to the next key frame."""
        backlog, skipping = 0.0, False
        for packet in filter(None, feed.packets):
            backlog = max(backlog - 1 / self.fps, 0)
            skipping = backlog > MAX_BACKLOG or (skipping and not packet.is_keyframe)
            if not skipping:
                started = time.monotonic()
                pictures = decoded(feed.decoder, packet)
                backlog += time.monotonic() - started
                yield from filter(None, pictures)


@dataclass(frozen=True)
class Webcam(Live):
    """A camera of this computer, numbered as OpenCV numbers them."""

    index: int

    def connect(self) -> Connection:
        capture = opencv().VideoCapture(self.index)
        try:
            while (image := capture.read()[1]) is not None:
                yield time.monotonic(), image.view
        finally:
            capture.release()


class Receiver:
    """Reads a live source on a thread of its own, so that its reader never falls behind.

    Frames wait for a reader that is held up for less than `slack` seconds. After longer, it gets only the newest.
    """

    def __init__(self, source: Live, arrival: threading.Condition | None = None, slack: float = 0.0) -> None:
        self._source = source
        self._arrival = arrival or threading.Condition()
        self._waiting: deque[tuple[int, float, float, Pixels]] = deque(maxlen=1 + round(slack * source.fps))
        self._failure: BaseException | None = None
        self._thread = Background(self._run, f"receive {source.label}")

    def __enter__(self) -> "Receiver":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.stop(timeout=1)  # a silent server must not hold up the closing of files

    @property
    def ready(self) -> bool:
        """Whether `take` would return or raise at once."""
        return bool(self._waiting) or self._failure is not None

    def take(self, timeout: float = 0) -> SourceFrame | None:
        """Return a frame not taken before, or None if none comes in time."""
        with self._arrival:
            self._arrival.wait_for(lambda: self.ready, timeout)
            if len(self._waiting) == self._waiting.maxlen:
                self._waiting = deque([self._waiting[-1]], self._waiting.maxlen)
            taken = self._waiting.popleft() if self._waiting else None
        if taken is not None:
            number, timestamp, wall_time, pixels = taken
            return SourceFrame(number, timestamp, pixels(), wall_time=wall_time)
        if self._failure is not None:
            raise self._failure
        return None

    def _run(self) -> None:
        try:
            for number, (timestamp, pixels) in enumerate(self._pictures(), 1):
                with self._arrival:
                    self._waiting.append((number, timestamp, time.time(), pixels))
                    self._arrival.notify_all()
        except BaseException as error:
            with self._arrival:
                self._failure = error
                self._arrival.notify_all()

    def _pictures(self) -> Iterator[tuple[float, Pixels]]:
        """Chain one connection after another on one clock, so that a break counts as time gone by."""
        source, clock = self._source, SourceClock(self._source.fps)
        last_seen, broken = time.monotonic(), False
        while True:
            reason = "it sent no more frames"
            try:
                with closing(source.connect()) as connection:
                    for when, pixels in connection:
                        if self._thread.stopping.is_set():
                            return
                        if broken:
                            clock.resume(time.monotonic() - last_seen)
                        last_seen, broken = time.monotonic(), False
                        yield clock.stamp(when), pixels
            except InputError as error:
                reason = str(error)
            silence = time.monotonic() - last_seen
            if source.patience is not None and silence >= source.patience:
                raise InputError(f"gave up on {source.label} after {silence:.1f} s: {reason}")
            # Quick retries save the ids across a short break; slow ones spare a server that is down.
            if self._thread.stopping.wait(min(max(silence / 10, FIRST_RETRY), LONGEST_RETRY)):
                return
            if not broken:
                message = f"lost {source.label} at {time.strftime('%Y-%m-%d %H:%M:%S')}; reconnecting"
                warnings.warn(message, TrackweaveWarning, stacklevel=1)
            broken = True


def open_url(url: str, patience: float | None = None) -> Stream | Video:
    """Connect once to learn what is there. A video of known duration is a file, and none of its frames is dropped."""
    url = re.sub(r"^\w+", lambda scheme: scheme[0].lower(), url)
    label = redact(url)
    with ExitStack() as stack:
        feed = stack.enter_context(Feed(url, label, RTSP_OPTIONS))
        video = Video.probe(feed, url, label)
        if feed.container.duration and ((feed.container.size or 0) > 0 or feed.container.format.name == "hls"):
            return video  # a stored file, which can be fetched again
        stack.pop_all()
    if feed.container.duration:
        return replace(video, kept=[feed])
    standby = Standby(feed, label)
    stream = Stream(label, video.fps, video.size, patience, url, [standby])
    weakref.finalize(stream, standby.release)
    return stream


def open_camera(index: int, patience: float | None = None) -> Webcam:
    cv2 = opencv()
    capture = cv2.VideoCapture(index)
    image, fps = capture.read()[1], capture.get(cv2.CAP_PROP_FPS)
    capture.release()
    if image is None:
        raise InputError(f"camera {index} cannot be opened: it is absent, in use, or not permitted to this program")
    return Webcam(f"camera {index}", fps if fps > 0 else DEFAULT_FPS, image.shape[1::-1], patience, index)
