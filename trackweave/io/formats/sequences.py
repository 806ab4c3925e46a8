"""Choosing among the videos of a file that holds several."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from trackweave.core.errors import InputError

Video = TypeVar("Video")


def pick_sequence(videos: Mapping[str, Video], path: Path, wanted: str | None) -> Video:
    """The only video of a file, or else the one called `wanted`, whatever its folder or suffix."""
    fitting = [name for name in videos if len(videos) == 1 or name == wanted]
    fitting = fitting or [name for name in videos if Path(name).stem == wanted]
    if len(fitting) != 1:
        raise InputError(
            f"{path} holds {len(videos)} videos ({', '.join(videos)[:200]}). "
            "Give it together with the video or sequence folder that has one of these names."
        )
    return videos[fitting[0]]
