"""Keeps a run's rows, and passes them through the recipe's post-processing."""

import numpy as np

from trackweave.core.data.frame import Frame
from trackweave.core.data.trajectories import Trajectories
from trackweave.core.errors import ContractError
from trackweave.core.runtime.assembly import Assembly
from trackweave.core.runtime.kinds import Postprocess, checked


class RowLog:
    def __init__(self) -> None:
        self._rows: list[np.ndarray] = []
        self._numbers: list[int] = []
        self._warps: dict[int, np.ndarray] = {}
        self._steps: dict[int, float] = {}

    def add(self, frame: Frame, rows: np.ndarray) -> None:
        self._rows.append(rows.copy())
        self._numbers.append(frame.number)
        if frame.steps != 1:
            self._steps[frame.number] = frame.steps
        if frame.warp is not None:
            self._warps[frame.number] = frame.warp

    def processed(self, assembly: Assembly, length: int) -> Trajectories:
        frames = np.repeat(np.array(self._numbers, np.int64), [len(rows) for rows in self._rows])
        whole = Trajectories(frames, np.concatenate([np.empty((0, 8)), *self._rows]), length, self._warps, self._steps)
        for spec in assembly.recipe.of_kind("postprocess"):
            stage = assembly.loaded(spec.name)
            try:
                whole = _verified(stage.process(whole), stage).renumbered()
            except Exception as error:
                raise assembly.blame(error, None)  # noqa: B904
        if assembly.intake.unit is not None:
            whole.rows[:, :4] /= assembly.intake.unit
        return whole


def _verified(whole: Trajectories, stage: Postprocess) -> Trajectories:
    try:
        if not isinstance(whole, Trajectories):
            raise ContractError(f"process must return Trajectories, not {type(whole).__name__}")
        checked(whole.rows, (len(whole.frames), 8), "the rows")
        if not ((whole.frames >= 1) & (whole.frames <= whole.length)).all():
            raise ContractError(f"frames must lie between 1 and {whole.length}")
        if len(np.unique(whole.ids * (whole.length + 1) + whole.frames)) < len(whole.frames):
            raise ContractError("an id appears twice in one frame")
    except ContractError as error:
        error.stage = stage
        raise
    return whole
