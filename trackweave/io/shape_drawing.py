"""Drawing masks, keypoints and rotated boxes."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from trackweave.core.data.shapes import corners_of, cropped, shape_of, shared_part
from trackweave.core.data.tracks import Tracks
from trackweave.io.frames import opencv

Colour = tuple[int, int, int]

TINT = 0.4
SURE = 0.5  # the confidence from which a keypoint is drawn
FAR_OUTSIDE = 30_000  # pixels; OpenCV overflows on wilder coordinates
COCO_KEYPOINTS = 17
COCO_LIMBS = np.array(
    [(0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (6, 12), (11, 12), (11, 13),
     (13, 15), (12, 14), (14, 16)]
)  # fmt: skip


class ShapePainter:
    """Draws the shapes of one sequence. Those of a row without a detection go where its box has gone since."""

    def __init__(self) -> None:
        self._detected_at: dict[int, np.ndarray] = {}

    def draw(
        self, image: np.ndarray, tracks: Tracks, colour_of: Callable[[int], Colour], thickness: int
    ) -> dict[int, tuple[int, int]]:
        """Returns, by id, where the label goes for each track whose rotated box replaces the upright one."""
        if not tracks.fields:
            return {}
        last, self._detected_at, labels = self._detected_at, {}, {}
        centres = (tracks.boxes[:, :2] + tracks.boxes[:, 2:]) / 2
        for row, (track, detection) in enumerate(zip(tracks.ids.tolist(), tracks.detection_indices, strict=True)):
            self._detected_at[track] = centres[row] if detection >= 0 else last.get(track, centres[row])
            shift, colour = centres[row] - self._detected_at[track], colour_of(track)
            if (mask := shape_of(tracks.fields, "masks", row)) is not None:
                _draw_mask(image, mask, shift, colour)
            if (keypoints := shape_of(tracks.fields, "keypoints", row)) is not None:
                _draw_keypoints(image, keypoints + np.append(shift, 0), colour, thickness)
            if (oriented := shape_of(tracks.fields, "oriented", row)) is not None and np.isfinite(oriented).all():
                corners = _pixels(corners_of(oriented[None])[0])
                opencv().polylines(image, [corners], True, colour, thickness, opencv().LINE_AA)
                labels[track] = tuple(corners[corners[:, 1].argmin()].tolist())
        return labels


def _pixels(points: np.ndarray) -> np.ndarray:
    return np.nan_to_num(points).clip(-FAR_OUTSIDE, FAR_OUTSIDE).round().astype(np.int32)


def _draw_mask(image: np.ndarray, mask: np.ndarray, shift: np.ndarray, colour: Colour) -> None:
    cv2 = opencv()
    if mask.size and mask.shape != image.shape[:2]:
        mask = cv2.resize(mask.astype(np.uint8), image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
    part, left, top = cropped(mask)
    pixels, part = shared_part(image, part, *_pixels(shift + np.array([left, top])).tolist())
    if part.size:
        tinted = cv2.addWeighted(pixels, 1 - TINT, np.full_like(pixels, colour), TINT, 0)
        outlines, _ = cv2.findContours(part.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        np.copyto(pixels, cv2.drawContours(tinted, outlines, -1, colour), where=part[..., None])


def _draw_keypoints(image: np.ndarray, keypoints: np.ndarray, colour: Colour, thickness: int) -> None:
    cv2 = opencv()
    points, is_sure = _pixels(keypoints[:, :2]), (keypoints[:, 2] >= SURE) & np.isfinite(keypoints).all(axis=1)
    if len(points) == COCO_KEYPOINTS:
        cv2.polylines(
            image, list(points[COCO_LIMBS[is_sure[COCO_LIMBS].all(axis=1)]]), False, colour, thickness, cv2.LINE_AA
        )
    for point in compress(points.tolist(), is_sure):
        cv2.circle(image, point, thickness + 1, colour, cv2.FILLED, cv2.LINE_AA)
