"""Every tracker behind one interface. Each library is imported on use, as no environment has them all."""

import functools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.clip import TimedClip


class Adapter:
    """Drives one tracker through one clip. Only `update` and `finish` are timed."""

    tracker: Any

    def prepare(self, detections: np.ndarray) -> Any:
        """A frame's (N, 6) detections in the form that the tracker takes. Peers get class 0 in place of none."""
        return np.column_stack([detections[:, :5], detections[:, 5].clip(0)])

    def update(self, detections: Any, image: np.ndarray | None) -> Any:
        return self.tracker.update(detections, image)

    def rows(self, output: Any) -> np.ndarray:
        """What `update` returned, as (M, 7): x1, y1, x2, y2, id, score, class."""
        return np.asarray(output).reshape(-1, 8)[:, :7]

    def finish(self) -> Any:
        """An offline tracker's trajectories, which replace the rows."""


class Recipe(Adapter):
    def __init__(self, clip: TimedClip, recipe: str, overrides: dict[str, Any]) -> None:
        import trackweave

        resolved = trackweave.load_recipe(recipe, overrides)
        self.offline = bool(resolved.of_kind("postprocess"))
        self.tracker = trackweave.Tracker(
            resolved, fps=clip.fps, folder=clip.origin, class_names=clip.class_names or None, offline=self.offline
        )
        self.tracker.update(clip.detections[0], clip.image(0))  # loads the networks
        self.tracker.reset()

    def prepare(self, detections: np.ndarray) -> np.ndarray:
        return detections

    def update(self, detections: np.ndarray, image: np.ndarray | None) -> np.ndarray:
        return np.asarray(self.tracker.update(detections, image))

    def finish(self) -> Any:
        return self.tracker.finish() if self.offline else None


class Pyxtrackers(Adapter):
    def __init__(self, clip: TimedClip) -> None:
        from pyxtrackers import BYTETracker

        self.tracker = BYTETracker(frame_rate=round(clip.fps))

    def prepare(self, detections: np.ndarray) -> np.ndarray:
        return detections[:, :5].copy()

    def update(self, detections: np.ndarray, image: np.ndarray | None) -> Any:
        return self.tracker.update(detections)

    def rows(self, output: Any) -> np.ndarray:
        return np.pad(np.reshape(output, (-1, 5)), [(0, 0), (0, 2)], constant_values=1)


class PerClass(Adapter):
    """One tracker for each class, for a library that reports no classes."""

    def __init__(self, trackers: dict[float, Adapter]) -> None:
        self.trackers = trackers

    def prepare(self, detections: np.ndarray) -> list:
        return [one.prepare(detections[detections[:, 5] == number]) for number, one in self.trackers.items()]

    def update(self, detections: list, image: np.ndarray | None) -> list:
        return [one.update(own, image) for one, own in zip(self.trackers.values(), detections, strict=True)]

    def rows(self, output: list) -> np.ndarray:
        blocks = []
        for index, (number, one) in enumerate(self.trackers.items()):
            rows = one.rows(output[index])
            rows[:, 4], rows[:, 6] = rows[:, 4] * len(self.trackers) + index, number
            blocks.append(rows)
        return np.concatenate(blocks)


def per_class(adapter: Callable[[TimedClip], Adapter], clip: TimedClip) -> Adapter:
    classes = np.unique(np.concatenate(clip.detections)[:, 5]).tolist()
    return adapter(clip) if classes == [-1] else PerClass({number: adapter(clip) for number in classes})


class Trackforge(Adapter):
    def __init__(self, clip: TimedClip) -> None:
        import trackforge

        self.tracker = trackforge.TRACKTRACK()

    def prepare(self, detections: np.ndarray) -> list:
        rows = super().prepare(detections).tolist()
        return [([x1, y1, x2 - x1, y2 - y1], score, int(number)) for x1, y1, x2, y2, score, number in rows]

    def update(self, detections: list, image: np.ndarray | None) -> list:
        return self.tracker.update(detections)

    def rows(self, output: list) -> np.ndarray:
        rows = [(x, y, x + w, y + h, track, score, number) for track, (x, y, w, h), score, number, _ in output]
        return np.reshape(rows, (-1, 7))


class Roboflow(Adapter):
    def __init__(self, name: str, clip: TimedClip) -> None:
        import trackers

        self.tracker = getattr(trackers, name)(frame_rate=clip.fps)

    def prepare(self, detections: np.ndarray) -> Any:
        import supervision

        rows = super().prepare(detections)
        return supervision.Detections(rows[:, :4].copy(), confidence=rows[:, 4], class_id=rows[:, 5].astype(int))

    def rows(self, output: Any) -> np.ndarray:
        if not len(output):
            return np.empty((0, 7))
        rows = np.column_stack([output.xyxy, output.tracker_id, output.confidence, output.class_id])
        return rows[output.tracker_id >= 0]


class Ultralytics(Adapter):
    def __init__(self, clip: TimedClip) -> None:
        from ultralytics.trackers.track_tracker import TRACKTRACK
        from ultralytics.utils import YAML, IterableSimpleNamespace
        from ultralytics.utils.checks import check_yaml

        self.tracker = TRACKTRACK(IterableSimpleNamespace(**YAML.load(check_yaml("tracktrack.yaml"))))

    def prepare(self, detections: np.ndarray) -> Any:
        from ultralytics.engine.results import Boxes

        return Boxes(super().prepare(detections).astype(np.float32), orig_shape=(0, 0))  # tracking ignores the shape


class Boxmot(Adapter):
    def __init__(self, name: str, clip: TimedClip, reid: bool = False) -> None:
        import boxmot
        from boxmot.trackers.config import load_tracker_config

        settings = load_tracker_config(name.lower())  # as `create_tracker` does; the class's own defaults are not tuned
        settings |= {"use_cmc": clip.images is not None, "use_embeddings": reid}
        self.tracker = getattr(boxmot, name)(**settings, reid_model=untrained_osnet() if reid else None)


@functools.cache
def untrained_osnet() -> Any:
    """boxmot's default re-id network with random weights, which cost the same to run and need no download."""
    import torch
    from boxmot.reid.backbones.families.osnet import osnet_x0_25
    from boxmot.reid.core import ReID

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "osnet_x0_25_untrained.pt")
        torch.save(osnet_x0_25(num_classes=1, pretrained=False).state_dict(), weights)
        return ReID(weights=weights, device="cpu", half=False).model


PEERS: dict[str, Callable[[TimedClip], Adapter]] = {
    "pyxtrackers ByteTrack": partial(per_class, Pyxtrackers),
    "trackforge TrackTrack": Trackforge,
    "trackers ByteTrack": partial(Roboflow, "ByteTrackTracker"),
    "trackers BoT-SORT": partial(Roboflow, "BoTSORTTracker"),
    "ultralytics TrackTrack": Ultralytics,
    "boxmot BoT-SORT": partial(Boxmot, "BotSort"),
    "boxmot OccluBoost": partial(Boxmot, "OccluBoost"),
    "boxmot BoT-SORT + re-id": partial(Boxmot, "BotSort", reid=True),
    "boxmot OccluBoost + re-id": partial(Boxmot, "OccluBoost", reid=True),
}


def adapter_for(name: str, overrides: dict[str, Any], clip: TimedClip) -> Adapter:
    return PEERS[name](clip) if name in PEERS else Recipe(clip, name, overrides)
