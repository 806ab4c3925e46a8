"""What is known of each camera beforehand."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from trackweave.core.errors import InputError

CAMERA = np.dtype(
    [
        ("plane", np.int64),  # cameras with the same number share a ground; -1 without a homography
        ("to_ground", np.float64, (3, 3)),
        ("to_image", np.float64, (3, 3)),
        ("width", np.float64),
        ("height", np.float64),
        ("is_sized", np.bool_),  # if not, the size is as far as boxes have reached
        ("interval", np.float64),  # seconds between frames, nominally
        ("frames", np.int64),
        ("time", np.float64),  # of its last frame, on the scene's clock
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class View:
    """One camera of a scene. Everything is optional."""

    homography: Any = None
    """(3, 3), from pixels to the ground, in any unit."""
    fps: float | None = None
    """Its nominal frame rate, if that is not the scene's."""
    size: tuple[int, int] | None = None
    """Its picture's width and height, which tell whose feet are cut off. Images give it too."""
    offset: float = 0.0
    """Seconds to add to its timestamps, to put them on the scene's clock."""
    ground: str = ""
    """A name for the plane that its homography leads to, in a scene with several."""
    folder: str | os.PathLike[str] | None = None
    """Where its stages find a sequence's files."""


def as_views(cameras: Mapping[str, Any] | Iterable[str], fps: float) -> dict[str, View]:
    """Checked views with their frame rates, from names, or from a `View`, a homography or None for each name."""
    if isinstance(cameras, str) or not isinstance(cameras, Iterable):
        raise InputError(f"cameras are a list of names, or a dict of names and homographies, not {cameras!r:.60}")
    views: dict[str, View] = {}
    for name in cameras:
        if not isinstance(name, str):
            raise InputError(f"a camera's name is a text, not {name!r:.60}. Pass a dict of names and homographies.")
        if name in views:
            raise InputError(f"two cameras are named '{name}'")
        given = cameras[name] if isinstance(cameras, Mapping) else None
        try:
            views[name] = _checked(given if isinstance(given, View) else View(given), fps)
        except InputError as error:
            raise InputError(f"camera '{name}': {error}") from None
    if not views:
        raise InputError("a scene needs at least one camera")
    return views


def _checked(view: View, scene_fps: float) -> View:
    fps = scene_fps if view.fps is None else view.fps
    if not (is_finite(fps) and fps > 0):
        raise InputError(f"fps must be a positive number, not {fps!r}")
    if not is_finite(view.offset):
        raise InputError(f"the offset is a finite number of seconds, not {view.offset!r}")
    size = view.size
    if size is not None and not (np.shape(size) == (2,) and all(is_finite(side) and side >= 1 for side in size)):
        raise InputError(f"the size is a width and a height in pixels, not {size!r}")
    return replace(
        view,
        homography=None if view.homography is None else as_homography(view.homography),
        fps=float(fps),
        size=None if size is None else (int(size[0]), int(size[1])),
        offset=float(view.offset),
        ground=str(view.ground),
        folder=None if view.folder is None else os.fspath(view.folder),
    )


def is_finite(value: Any) -> bool:
    return isinstance(value, float | Real) and math.isfinite(value)


def as_homography(values: Any) -> np.ndarray:
    try:
        matrix = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"a homography is a 3×3 matrix of numbers, not {values!r:.60}") from None
    if matrix.shape != (3, 3):
        raise InputError(f"a homography has shape (3, 3), not {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError("its homography has a value that is not finite")
    balanced = matrix  # so that the ground's unit and the picture's size have no say in the rank
    for axis in (1, 0):
        balanced = balanced / np.abs(balanced).max(axis, keepdims=True).clip(1e-300)
    if np.linalg.matrix_rank(balanced) < 3:
        raise InputError("its homography is singular: it maps the whole picture onto a line or a point")
    return matrix


def camera_table(views: Mapping[str, View]) -> np.ndarray:
    cameras = np.zeros(len(views), CAMERA)
    cameras["plane"], cameras["time"] = -1, -np.inf
    planes = plane_names(views)
    for camera, view in zip(cameras, views.values(), strict=True):
        camera["interval"] = 1 / (view.fps or 1.0)
        if view.size is not None:
            (camera["width"], camera["height"]), camera["is_sized"] = view.size, True
        if view.homography is not None:
            camera["plane"] = planes.index(view.ground)
            camera["to_ground"], camera["to_image"] = view.homography, np.linalg.inv(view.homography)
    return cameras


def plane_names(views: Mapping[str, View]) -> list[str]:
    return list(dict.fromkeys(view.ground for view in views.values() if view.homography is not None))
