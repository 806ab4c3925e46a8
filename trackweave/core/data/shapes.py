"""The fields that give an object a shape, all in image pixels.

`masks` is (N, H, W) bool. `keypoints` is (N, K, 3): x, y and a confidence. `oriented` is (N, 5): centre x, centre y,
width, height, and the angle from the x axis to the width, in radians and clockwise on the screen.
"""

from collections.abc import Mapping

import numpy as np

from trackweave.core.data.fields import TrackFields

FORMS = {"masks": "(N, height, width)", "keypoints": "(N, K, 3)", "oriented": "(N, 5)"}
_CORNERS = np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) / 2  # in widths and heights, in Ultralytics' order


def is_shape(name: str, array: np.ndarray) -> bool:
    """Whether a field has a shape's name and its form. Under any other form it only rides along."""
    if name not in FORMS or array.dtype.kind not in "fiub":
        return False
    if name == "oriented":
        return array.shape[1:] == (5,)
    return array.ndim == 3 and (name == "masks" or array.shape[2] in (2, 3))


def shapes_among(fields: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The fields that are shapes, in their standard form."""
    given = {name: fields[name] for name in FORMS if name in fields}
    return {name: standard(name, array) for name, array in given.items() if is_shape(name, array)}


def shape_of(fields: TrackFields, name: str, track: int) -> np.ndarray | None:
    """One track's shape in its standard form, if it has one."""
    value = fields.row(name, track)
    return standard(name, value[None])[0] if isinstance(value, np.ndarray) and is_shape(name, value[None]) else None


def standard(name: str, array: np.ndarray) -> np.ndarray:
    """Masks of probabilities or of 0 and 255 become bool, and keypoints without a confidence get 1."""
    if name == "masks":
        return array if array.dtype == bool else array > 0.5
    if name == "keypoints" and array.shape[2] == 2:
        array = np.dstack([array, np.isfinite(array).all(axis=2)])
    return np.ascontiguousarray(array, np.float64)


def corners_of(oriented: np.ndarray) -> np.ndarray:
    """(N, 4, 2): the corners of rotated boxes."""
    cos, sin = np.cos(oriented[:, 4:]), np.sin(oriented[:, 4:])
    along, across = _CORNERS[:, 0] * oriented[:, 2:3], _CORNERS[:, 1] * oriented[:, 3:4]
    return oriented[:, None, :2] + np.dstack([along * cos - across * sin, along * sin + across * cos])


def oriented_of(corners: np.ndarray) -> np.ndarray:
    """(N, 5) from (N, 4, 2) corners that go round either way. Other quadrilaterals keep their centre and area."""
    along, across = np.einsum("ca,ncd->and", _CORNERS, corners)
    width, area = np.hypot(*along.T), np.abs(along[:, 0] * across[:, 1] - along[:, 1] * across[:, 0])
    height = np.divide(area, width, out=np.hypot(*across.T), where=width > 0)
    return np.column_stack([corners.mean(axis=1), width, height, np.arctan2(along[:, 1], along[:, 0])])


def box_around(points: np.ndarray) -> np.ndarray:
    """(..., 4): the upright box around each set of (..., P, 2) points."""
    return np.concatenate([points.min(axis=-2), points.max(axis=-2)], axis=-1)


def cropped(mask: np.ndarray) -> tuple[np.ndarray, int, int]:
    """The part of a mask that holds its pixels, with its left and top. It is empty for an empty mask."""
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return mask[:0, :0], 0, 0
    band = mask[rows[0] : rows[-1] + 1]
    columns = np.flatnonzero(band.any(axis=0))
    return band[:, columns[0] : columns[-1] + 1], int(columns[0]), int(rows[0])


def shared_part(first: np.ndarray, second: np.ndarray, left: int, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of two images where they overlap, when the second's corner lies at (left, top) of the first."""
    first, second = first[max(top, 0) :, max(left, 0) :], second[max(-top, 0) :, max(-left, 0) :]
    height, width = min(first.shape[0], second.shape[0]), min(first.shape[1], second.shape[1])
    return first[:height, :width], second[:height, :width]
