"""Camera motion that another program has already measured."""

from pathlib import Path

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.errors import RecipeError
from trackweave.core.runtime.kinds import Camera
from trackweave.core.runtime.parameters import param


class FileCamera(Camera):
    """Reads warps from rows of `frame,a11,a12,tx,a21,a22,ty`, each taking the frame before to that frame."""

    needs = ()

    path: str | None = param(None, "The file; by default gmc.txt in the sequence's folder.", path=True)

    def load(self) -> None:
        from trackweave.io.warps import read_warps

        if self.path is None and self.context.folder is None:
            raise RecipeError(f"{self.name}.path: say which file holds the camera's warps")
        self._warps = read_warps(Path(self.path) if self.path else Path(self.context.folder or "", "gmc.txt"))

    def estimate(self, frame: Frame) -> np.ndarray | None:
        return self._warps.get(frame.number)
