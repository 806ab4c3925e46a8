"""Video files, read with FFmpeg's libraries."""

import heapq
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import tee
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.io.frames import DEFAULT_FPS, MAX_PIXELS, SourceClock, SourceFrame, check_size, opencv
from trackweave.io.packets import REORDER_DEPTH, is_timed, packets

NETWORK_TIMEOUTS = (10.0, 5.0)  # seconds to open, and to read
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8 unless told otherwise. 19 has no such option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


class Feed:
    """An open container, and its packets from where the reading has got to."""

    def __init__(self, address: str, label: str, options: dict[str, str] | None = None) -> None:
        self.container = open_container(address, label, options)
        self.packets = packets(self.container)
        self.decoder = self.container.streams.video[0].codec_context

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def pictures(self) -> Iterator[av.VideoFrame | None]:
        """Yield the pictures, and None for each place where the video is damaged."""
        return _decode(self.decoder, self.packets)

    def peek(self) -> av.VideoFrame | None:
        """Return the first picture, and leave its packets to be read again."""
        ahead, self.packets = tee(self.packets)
        first = next(filter(None, _decode(self.decoder, ahead)), None)
        self.decoder.flush_buffers()
        return first


@dataclass(frozen=True)
class Video:
    """A finite video: a file, or the URL of one."""

    address: str = field(repr=False)
    label: str
    fps: float
    size: tuple[int, int]
    """Width and height as shown, after the rotation tag."""
    length: int | None
    """The number of frames, where the container states it."""
    files: tuple[Path, ...] = ()
    kept: list[Feed] = field(default_factory=list, repr=False, compare=False)
    """The connection that was probed, for the first reading, where there may be no second one."""

    @classmethod
    def open(cls, path: Path) -> "Video":
        address = str(path.absolute())  # FFmpeg would take a relative "10:30.mp4" for a protocol
        with Feed(address, str(path)) as feed:
            return cls.probe(feed, address, str(path), (path,))

    @classmethod
    def probe(cls, feed: Feed, address: str, label: str, files: tuple[Path, ...] = ()) -> "Video":
        """Describe a video. This decodes one frame, since only frames carry the rotation tag."""
        stream, first = feed.container.streams.video[0], feed.peek()
        if first is None:
            raise InputError(f"{label}: its frames are all damaged, or past the limit of {MAX_PIXELS:,} pixels")
        size = (first.height, first.width) if _quarter_turns(first) % 2 else (first.width, first.height)
        return cls(address, label, _frame_rate(stream), size, stream.frames or None, files)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"kept": []}  # a worker makes its own connection

    def frames(self) -> Iterator[SourceFrame]:
        """Yield every frame that can be decoded, and warn once if some could not."""
        clock, reformatter = SourceClock(self.fps), VideoReformatter()
        number, damaged = 0, False
        with self._feed() as feed:
            if not feed.decoder.is_open:
                feed.decoder.thread_type = "AUTO"
            timed = is_timed(feed.container)
            for picture in feed.pictures():
                if picture is None:
                    damaged = True
                    continue
                number += 1
                yield SourceFrame(
                    number, clock.stamp(picture.time if timed else None), upright_bgr(picture, reformatter)
                )
        if damaged:
            self._warn_of_damage()

    def moments(self) -> Iterator[SourceFrame]:
        """Yield the frames without their pixels, which takes no decoding."""
        clock = SourceClock(self.fps)
        with self._feed() as feed:
            times = _presentation_times(self._shown_packets(feed), is_timed(feed.container))
            for number, time in enumerate(times, 1):
                yield SourceFrame(number, clock.stamp(time))

    def _feed(self) -> Feed:
        return self.kept.pop() if self.kept else Feed(self.address, self.label)

    def _shown_packets(self, feed: Feed) -> Iterator[av.Packet]:
        damaged = False
        for packet in feed.packets:
            if packet is None or packet.is_corrupt:
                damaged = True
            if packet is not None and not packet.is_discard:
                yield packet
        if damaged:
            self._warn_of_damage()

    def _warn_of_damage(self) -> None:
        message = f"{self.label} is damaged or cut short; using the frames that are left"
        warnings.warn(message, TrackweaveWarning, stacklevel=3)


def open_container(address: str, label: str, options: dict[str, str] | None = None) -> InputContainer:
    """Open something that holds video. Errors name `label` alone, since an address may hold a password."""
    options = {"max_pixels": str(MAX_PIXELS), "reconnect": "1", **(options or {})}  # a broken download resumes
    try:
        container = av.open(address, options=options, timeout=NETWORK_TIMEOUTS, **ANY_TAGS)
    except av.FFmpegError as error:
        reason = "no answer" if isinstance(error, av.ExitError) else error.strerror
    else:
        try:
            _check_stream(container, label)
        except InputError:
            container.close()
            raise
        return container
    raise InputError(f"{label} cannot be opened as a video: {reason}")


def _decode(decoder: av.VideoCodecContext, stored: Iterator[av.Packet | None]) -> Iterator[av.VideoFrame | None]:
    for packet in stored:
        if packet is None or packet.is_corrupt:
            yield None
        if packet is not None:
            yield from decoded(decoder, packet)
    yield from decoded(decoder, None)


def decoded(decoder: av.VideoCodecContext, packet: av.Packet | None) -> list[av.VideoFrame] | list[None]:
    """Return the pictures that a packet completes, or [None] if it is damaged. No packet drains the decoder."""
    try:
        return decoder.decode(packet)
    except av.FFmpegError:
        return [None]


def upright_bgr(picture: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """Convert a picture of any pixel format to 8-bit BGR, turned as its rotation tag asks."""
    image = reformatter.reformat(picture, format="bgr24").to_ndarray()
    if turns := _quarter_turns(picture):
        cv2 = opencv()
        return cv2.rotate(image, (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)[turns - 1])
    return np.ascontiguousarray(image)


def _check_stream(container: InputContainer, label: str) -> None:
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise InputError(f"{label} holds no video that can be decoded")
    decoder = container.streams.video[0].codec_context
    check_size(decoder.width, decoder.height, label)
    decoder.options = {"max_pixels": str(MAX_PIXELS)}  # the size may change in mid-stream


def _presentation_times(stored: Iterator[av.Packet], timed: bool) -> Iterator[float | None]:
    waiting: list[float] = []
    for packet in stored:
        if packet.pts is None or packet.time_base is None or not timed:
            yield None
            continue
        heapq.heappush(waiting, float(packet.pts * packet.time_base))
        if len(waiting) > REORDER_DEPTH:
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def _quarter_turns(picture: av.VideoFrame) -> int:
    """Counterclockwise."""
    return round(picture.rotation / 90) % 4


def _frame_rate(stream: av.VideoStream) -> float:
    """The nominal rate, which dropped frames do not lower, unless it is only a common multiple of varying rates."""
    nominal, average = stream.guessed_rate, stream.average_rate
    if nominal and (not average or nominal < 2 * average):
        return float(nominal)
    return float(average or DEFAULT_FPS)
