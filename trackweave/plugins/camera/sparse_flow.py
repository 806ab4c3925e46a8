"""Camera motion from the pixels."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.kinds import Camera
from trackweave.core.runtime.parameters import param
from trackweave.io.frames import opencv, sampled_grey

_SMALLEST_SIDE = 32
_MIN_INLIERS = 8
_INLIER_ERROR = 0.7  # pixels of the grey copy
_ENOUGH, _CONVINCING = 0.15, 0.5  # shares of the corners that agree with a fit
_CLEAR = 0.5  # of a frame's best score; weaker boxes are more likely background than objects
_OUTLINE = 4  # pixels around an object, in which a corner still moves with it
_FILLED = 0.7
_SAME_SCENE = 0.7  # correlation of two aligned frames


class SparseFlow(Camera):
    """Follows corners between small grey copies of two frames, and fits a rotation, a zoom and a shift to them.

    Where too few corners agree, as after a blurred jump, it tries again from the shift that phase correlation finds.
    """

    size: int = param(400, "The longer side of the grey copy, in pixels.", ge=64, le=4096)
    corners: int = param(120, "About how many corners to follow, spread evenly over the image.", ge=16, le=5000)
    background_only: bool = param(False, "Follow no corners inside detections, which may move by themselves.")

    def cache_key(self) -> object:
        return ()

    def estimate(self, frame: Frame) -> np.ndarray | None:
        assert frame.image is not None
        shape = list(frame.image.shape[:2])
        grey = self._small_grey(frame.image)
        last, last_shape = self.state.get("grey"), self.state.get("shape")
        objects = self.state.get("objects", np.empty((0, 4)))
        self.state.update(grey=grey, shape=shape)
        enlarge = np.array([shape[1] / grey.shape[1], shape[0] / grey.shape[0]])
        if self.background_only and frame.detected and hasattr(frame, "detections"):
            scores = frame.detections.own_scores
            self.state["objects"] = frame.detections.boxes[scores >= _CLEAR * scores.max(initial=0)] / np.tile(
                enlarge, 2
            )
        if last is None or last_shape != shape or min(grey.shape) < _SMALLEST_SIDE:
            return None
        corners = _background(_spread_corners(last, self.corners), objects, last.shape)
        if corners is None:
            return None
        warp, agreement = _fit(last, grey, corners, np.zeros(2, np.float32))
        if agreement < _CONVINCING:
            shift = _overall_shift(last, grey)
            warp, agreement = max((warp, agreement), _fit(last, grey, corners, shift), key=lambda fit: fit[1])
            if agreement < _ENOUGH:  # little in view is rigid, or this is a cut
                warp = np.column_stack([np.eye(2), shift]) if _similarity(last, grey, shift) > _SAME_SCENE else None
        if warp is None:
            return None
        return enlarge[:, None] * warp / [*enlarge, 1]

    def _small_grey(self, image: np.ndarray) -> np.ndarray:
        """Sample at twice the size, then average: nearly as smooth as averaging every pixel, and much faster."""
        cv2 = opencv()
        scale = min(1.0, self.size / max(image.shape[:2]))
        height, width = (max(1, round(side * scale)) for side in image.shape[:2])
        grey = sampled_grey(image, 2 * width, 2 * height) if scale < 0.5 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        return cv2.resize(grey, (width, height))


def _spread_corners(grey: np.ndarray, count: int) -> np.ndarray:
    """The best corner in each cell of a grid, so that one textured object cannot outvote the background."""
    cv2 = opencv()
    strength = cv2.cornerMinEigenVal(cv2.pyrDown(grey), 3)[2:-2, 2:-2]
    cell = int(np.clip(np.sqrt(strength.size / count), 1, min(strength.shape)))
    rows, columns = strength.shape[0] // cell, strength.shape[1] // cell
    cells = strength[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell).swapaxes(1, 2)
    cells = cells.reshape(rows * columns, -1)
    places = np.divmod(np.arange(rows * columns), columns), np.divmod(cells.argmax(axis=1), cell)
    corners = 2 * (np.transpose(places[0]) * cell + np.transpose(places[1]) + 2)[:, ::-1]
    return corners[cells.max(axis=1) > 1e-5].astype(np.float32)


def _background(corners: np.ndarray, objects: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """The corners away from the objects. If those are too few: None where the rest is plain, and else all of them."""
    if not len(objects):
        return corners
    covered = np.zeros(shape, np.bool_)
    for left, top, right, bottom in (objects + _OUTLINE * np.array([-1, -1, 1, 1])).clip(0, max(shape)).astype(int):
        covered[top:bottom, left:right] = True
    columns, rows = corners.astype(int).T
    outside = corners[~covered[rows, columns]]
    if len(outside) >= 2 * _MIN_INLIERS:
        return outside
    return None if len(outside) < _MIN_INLIERS // 2 and covered.mean() < _FILLED else corners


def _fit(last: np.ndarray, grey: np.ndarray, corners: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The warp that most corners agree on, searching from `shift`, and the share of those in view that do."""
    cv2 = opencv()
    corners = corners[((corners + shift >= 0) & (corners + shift < grey.shape[::-1])).all(axis=1)]
    if len(corners) < _MIN_INLIERS:
        return None, 0.0
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        last, grey, corners, corners + shift, winSize=(16, 16), maxLevel=2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03), flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )  # fmt: skip
    found = found.ravel().astype(bool)
    if found.sum() < _MIN_INLIERS:
        return None, 0.0
    warp, inliers = cv2.estimateAffinePartial2D(
        corners[found], moved[found], ransacReprojThreshold=_INLIER_ERROR, maxIters=300
    )
    if warp is None or inliers.sum() < _MIN_INLIERS or not 0.5 < np.linalg.det(warp[:, :2]) < 2:
        return None, 0.0
    return warp, inliers.sum() / len(corners)


def _overall_shift(last: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The shift of the whole image, found at a quarter of the size, where motion blur matters little."""
    cv2 = opencv()
    tiny = [cv2.pyrDown(cv2.pyrDown(image)).astype(np.float32) for image in (last, grey)]
    # A flat window keeps the edges, where the overlap of a long jump lies.
    window = np.sqrt(cv2.createHanningWindow(tiny[0].shape[::-1], cv2.CV_32F))
    shift, _ = cv2.phaseCorrelate(*((image - image.mean()) * window for image in tiny))
    return 4 * np.nan_to_num(np.array(shift, np.float32))


def _similarity(last: np.ndarray, grey: np.ndarray, shift: np.ndarray) -> float:
    """The correlation of the parts that two frames share under a shift; 0 if either is blank."""
    (height, width), (dx, dy) = grey.shape, shift.round().astype(int)
    if abs(dx) >= width or abs(dy) >= height:
        return 0.0
    before = last[max(-dy, 0) : height - max(dy, 0) : 2, max(-dx, 0) : width - max(dx, 0) : 2]
    after = grey[max(dy, 0) : height + min(dy, 0) : 2, max(dx, 0) : width + min(dx, 0) : 2]
    if before.size < 2 or min(before.std(), after.std()) < 1:
        return 0.0
    return float(np.corrcoef(before.ravel(), after.ravel())[0, 1])
