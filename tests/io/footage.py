"""Videos as phones and cameras write them."""

from fractions import Fraction

import av
import numpy as np


def marked_image(index=0, size=(64, 48)):
    """Grey, brighter with each index, with a red top left quarter."""
    width, height = size
    image = np.full((height, width, 3), 40 + 4 * index % 200, np.uint8)
    image[: height // 2, : width // 2] = (0, 0, 255)
    return image


def write_video(
    path, times=None, size=(64, 48), codec="libx264", pixels="yuv420p", rate=30, rotation=0, options=None, movflags=None
):
    times = np.arange(12) / rate if times is None else times
    with av.open(
        str(path), "w", container_options={"movflags": movflags} if movflags and path.suffix == ".mp4" else {}
    ) as container:
        stream = container.add_stream(codec, rate, options)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *size, pixels
        encoder.time_base = 1 / Fraction(rate) if path.suffix == ".avi" else Fraction(1, 90_000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, time in enumerate(times):
            picture = av.VideoFrame.from_ndarray(marked_image(index, size), "bgr24")
            picture.time_base = encoder.time_base
            picture.pts = round(time / picture.time_base)
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
    return path
