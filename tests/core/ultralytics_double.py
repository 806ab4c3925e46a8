"""What a tracker sees of Ultralytics, which is no dependency even of the tests.

benchmarks/ultralytics_results.py checks the real one.
"""

from types import SimpleNamespace

import numpy as np


def result(rows, image=None, as_tensor=np.asarray, **more):
    data = as_tensor(np.reshape(rows, (-1, 6)).astype(np.float32))
    boxes = SimpleNamespace(data=data, xyxy=data[:, :4], conf=data[:, 4], cls=data[:, 5])
    return SimpleNamespace(orig_img=image, boxes=boxes, **more)


class YOLO:
    """Sees one person in each frame of a three-frame video."""

    def __init__(self, weights):
        self.names = {0: "person"}

    def predict(self, source, stream=False, conf=0.25):
        return (result([100, 100, 150, 200, 0.9, 0], np.zeros((240, 320, 3), np.uint8)) for _ in range(3))
