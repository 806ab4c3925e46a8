"""A container's video packets, and the signs that some are missing."""

import re
from collections.abc import Iterator

import av
from av.container import InputContainer
from av.format import Flags

REORDER_DEPTH = 16  # H.264 and HEVC store a frame at most this far from where it is shown
DURATION_TOLERANCE = 0.25  # seconds
SKIPPING_FORMATS = frozenset({"matroska,webm", "flv", "avi"})  # FFmpeg steps over damage in these without an error
MAX_FRAMING = 512  # bytes of their own that they put between two packets


def packets(container: InputContainer) -> Iterator[av.Packet | None]:
    """Yield the video's packets, and None for each place where some are missing."""
    stream, holes = container.streams.video[0], _Holes(container)
    end, timed = 0, is_timed(container)
    try:
        for packet in container.demux():
            if packet.size and holes.lost_before(packet) and timed:
                yield None
            if packet.size and packet.stream_index == stream.index:
                end = max(end, (packet.pts or 0) + (packet.duration or 0))
                yield packet
    except av.FFmpegError:
        yield None
    except IndexError:  # PyAV 18, after the last packet, if a stream has appeared since the opening
        pass
    # AVI's times only count the packets, so what a hole took is missing at the end.
    tolerance = 0 if holes.found and not timed else DURATION_TOLERANCE
    if end and float(end * (stream.time_base or 0)) < _stated_seconds(container) - tolerance:
        yield None


def is_timed(container: InputContainer) -> bool:
    """AVI stores no times, and those that FFmpeg makes up for it are out of order where there are B-frames."""
    return container.format.name != "avi"


class _Holes:
    """Finds bytes that belong to no packet, with a jump in time after them.

    Either alone is harmless: the first may be padding or an index, and the second a variable frame rate.
    """

    def __init__(self, container: InputContainer) -> None:
        stream = container.streams.video[0]
        self._watching, self._video = container.format.name in SKIPPING_FORMATS, stream.index
        self._longest_step = 1.5 / (stream.guessed_rate or 1) / (stream.time_base or 1)
        self._start: int | None = None  # of the last block, which several packets may share
        self._end = 0
        self._time: int | None = None
        self._suspects = 0  # how many of the coming video packets may show the jump, since they are reordered
        self.found = False

    def lost_before(self, packet: av.Packet) -> bool:
        """Take in the next packet, of any stream."""
        if not self._watching:
            return False
        if packet.pos is not None and packet.pos != self._start:
            if self._start is not None and packet.pos - self._end > MAX_FRAMING:
                self.found, self._suspects = True, REORDER_DEPTH
            self._start = self._end = packet.pos
        self._end += packet.size + sum(extra.data_size for extra in packet.iter_sidedata())
        if packet.stream_index != self._video or packet.dts is None:
            return False
        last, self._time = self._time, packet.dts
        self._suspects -= 1
        return self._suspects >= 0 and last is not None and packet.dts - last > self._longest_step


def _stated_seconds(container: InputContainer) -> float:
    """When the video should end, by the container's own word; or 0."""
    stream = container.streams.video[0]
    if Flags.ts_discont in Flags(container.format.flags):  # as in MPEG-TS: FFmpeg guesses, and times may wrap
        return 0
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    return float((stream.duration or 0) * (stream.time_base or 0))
