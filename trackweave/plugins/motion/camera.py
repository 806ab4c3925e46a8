"""Camera motion from the pixels."""

import numpy as np

from trackweave.core.frame import Frame
from trackweave.core.kinds import Camera
from trackweave.core.parameters import param
from trackweave.io.frames import opencv

_MIN_INLIERS = 8


class SparseFlow(Camera):
    """Follows corners between small grey copies of two frames, and fits a rotation, a zoom and a shift to them."""

    size: int = param(480, "The longer side of the grey copy, in pixels.", ge=64, le=4096)
    corners: int = param(150, "The most corners to follow.", ge=16, le=5000)

    def estimate(self, frame: Frame) -> np.ndarray | None:
        assert frame.image is not None
        cv2 = opencv()
        height, width = frame.image.shape[:2]
        scale = min(1.0, self.size / max(height, width))
        small = cv2.resize(frame.image, (max(1, round(width * scale)), max(1, round(height * scale))))
        grey = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
        last, last_shape = self.state.get("grey"), self.state.get("shape")
        self.state.update(grey=grey, shape=[height, width])
        if last is None or last_shape != [height, width]:
            return None
        corners = cv2.goodFeaturesToTrack(last, self.corners, 0.01, 8)
        if corners is None or len(corners) < _MIN_INLIERS:
            return None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(last, grey, corners, None, winSize=(15, 15), maxLevel=4)
        found = found.ravel().astype(bool)
        if found.sum() < _MIN_INLIERS:
            return None
        warp, inliers = cv2.estimateAffinePartial2D(corners[found], moved[found], ransacReprojThreshold=1.0)
        if warp is None or inliers.sum() < max(_MIN_INLIERS, 0.2 * len(corners)):
            return None
        warp[:, 2] /= scale
        return warp
