"""The half of a frame that depends on no track, done for many frames at once."""

from collections import defaultdict
from collections.abc import Iterable

from trackweave.core.data.frame import Frame
from trackweave.core.runtime.assembly import Assembly
from trackweave.core.runtime.stage import Stage


def perceive_together(frames: Iterable[tuple[Assembly, Frame]]) -> None:
    """Perceive frames of several trackers. A stage that they share gets all their frames in one batch."""
    pending = []
    for assembly, frame in frames:
        if frame.plan.ahead and assembly.left_behind.isdisjoint(frame.plan.ahead):
            pending.append((assembly, frame))
        else:
            assembly.left_behind.update(stage for stage in frame.plan.ahead if not stage.shareable)
        assembly.left_behind.update(stage for stage in frame.plan.behind if not stage.shareable)
    for name in pending[0][0].recipe.stages if pending else ():
        batches: dict[Stage, list[tuple[Assembly, Frame]]] = defaultdict(list)
        for assembly, frame in pending:
            if (stage := assembly.stages[name]) in frame.plan.ahead:
                batches[stage].append((assembly, frame))
        for stage, batch in batches.items():
            results = batch[0][0].work_ahead(stage, [frame for _, frame in batch])
            for (assembly, frame), result in zip(batch, results, strict=True):
                assembly.publish_ahead(stage, frame, result)
    for _, frame in pending:
        frame.plan = frame.plan.rest
