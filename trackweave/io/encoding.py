"""Writing H.264 video that browsers play, and that stays playable if the writing is cut off."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange

from trackweave.core.errors import InputError
from trackweave.io.frames import opencv

CONTAINERS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
TICK = Fraction(1, 90_000)
BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M: the matrix that OpenCV converts with
HEADER_BYTES = 4096

# The file grows in one-second fragments, each playable at once, and becomes a plain MP4 when it is closed.
MP4_OPTIONS = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000"}
X264_OPTIONS = {"preset": "superfast", "crf": "23", "bf": "0"}


def container_for(path: Path) -> str:
    if path.suffix.lower() not in CONTAINERS:
        raise InputError(f"{path}: a video's name must end in {', '.join(CONTAINERS)}")
    return CONTAINERS[path.suffix.lower()]


class VideoWriter:
    """Encodes BGR images. The first one sets the size, and later ones are scaled to it."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        kind = container_for(path)
        options = {"flush_packets": "1"} | ({} if kind == "matroska" else MP4_OPTIONS)
        self._container = av.open(str(path.absolute()), "w", kind, container_options=options)
        self._stream = self._container.add_stream("libx264", Fraction(fps).limit_denominator(1001), X264_OPTIONS)
        self._size: tuple[int, int] | None = None
        self._ticks = -1

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, image: np.ndarray, timestamp: float) -> None:
        cv2 = opencv()
        if self._size is None:
            self._start(image)
        elif image.shape[1::-1] != self._size:
            image = cv2.resize(image, self._size)
        height, width, _ = image.shape
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        picture = av.VideoFrame.from_numpy_buffer(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), "yuv420p")
        self._ticks = max(round(timestamp / TICK), self._ticks + 1)
        picture.pts, picture.time_base = self._ticks, TICK
        self._encode(picture)

    def close(self) -> None:
        try:
            if self._size is not None:
                self._encode(None)
        finally:
            self._finish()

    def _start(self, image: np.ndarray) -> None:
        height, width, _ = image.shape
        self._size = width, height
        encoder = self._stream.codec_context
        encoder.width, encoder.height = width + width % 2, height + height % 2  # H.264 has only even sizes
        encoder.pix_fmt, encoder.colorspace, encoder.color_range = "yuv420p", BT601, ColorRange.MPEG
        encoder.time_base, encoder.thread_type = TICK, "FRAME"

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = round(1 / self._stream.codec_context.framerate / TICK)  # or the last frame has none
            self._container.mux(packet)

    def _finish(self) -> None:
        """Closing rewrites the header before it appends the index. If the disk fills in between, undo that."""
        header = b""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            header = file.read(HEADER_BYTES)
        try:
            self._container.close()
        except OSError:
            with self._path.open("r+b") as file:
                file.write(header)
            raise
