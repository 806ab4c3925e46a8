"""Why the boxes of several cameras did or did not get one id."""

from collections.abc import Sequence
from dataclasses import replace

from trackweave.core.errors import InputError, nearest
from trackweave.explaining.explanation import Explanation
from trackweave.io.sources import Clip
from trackweave.running.cache import Cache, Replay
from trackweave.running.scene import SceneMoment, SceneRun
from trackweave.running.settings import Settings


def explain_links(clips: Sequence[Clip], settings: Settings, camera: str | None, frame: int, id: int) -> Explanation:
    """`frame` is one of `camera`, or of the first. A link is made once, so the moment that made it is told too."""
    clip = next((clip for clip in clips if camera in (None, clip.name)), None)
    if clip is None:
        raise InputError(f"there is no camera '{camera}'. {nearest(str(camera), [clip.name for clip in clips])}")
    if clip.length and frame > clip.length:
        raise InputError(f"{clip.origin} has no frame {frame}: it ends at frame {clip.length}")
    cache = Cache()
    scene = SceneRun(clips, settings, lambda run: Replay(cache).prepare(run))
    scene.linker.explaining = True
    history, is_asked, earlier = _History(id, clip.name), False, []
    for moment in scene.moments():
        is_asked = clip.name in moment.frames and moment.frames[clip.name].number >= frame
        concerned = history.note(moment) if moment.frames else None
        if is_asked:
            break
        if concerned is not None:
            others = tuple(f"{one.name}:" for one in clips if one.name not in concerned)
            decisions = [one for one in scene.linker.explain(history.into or id) if not one.text.startswith(others)]
            earlier += [replace(one, text=f"At {history.when}: {one.text}") for one in decisions]
    if not is_asked:
        raise InputError(f"{clip.origin} has no frame {frame}")
    if not history.started:
        last = scene.counts["objects"]
        raise InputError(f"no camera has given id {id} by frame {frame} of {clip.name}; the last id so far is {last}")
    now = scene.linker.explain(history.into or id)
    setting = next((decision.setting for decision in now if decision.setting), None)
    return Explanation(
        clip.name,
        frame,
        id,
        history.summary(),
        setting,
        clip.name in history.rows,
        [*earlier, *now],
        scene.linker.learned,
    )


class _History:
    """What has happened to one id so far."""

    def __init__(self, id: int, camera: str) -> None:
        self._id, self._camera = id, camera
        self.when = self.started = self._fate = ""
        self.into = 0
        """The id that it was merged into."""
        self.rows: dict[str, int] = {}
        """By camera, the detection that it has in the latest frame, or -1 for an inferred box."""
        self._absorbed: list[str] = []
        self._place = ""

    def note(self, moment: SceneMoment) -> list[str] | None:
        """If it began here, in the scene or in the camera, or was merged, returns the cameras that had a part."""
        frames, tracks = moment
        name = self._camera if self._camera in frames else next(iter(frames))
        self.when, began = f"frame {frames[name].number} of {name}", ("started", self._id)
        for camera, own in tracks.items():
            self.rows.pop(camera, None)
            for index in own.detection_indices[own.ids == self._id].tolist():
                self.rows[camera] = index
        for x, y in tracks.objects.fields["ground"][tracks.objects.ids == self._id]:
            self._place = f" at ({x:.6g}, {y:.6g})" if x == x else ""
        for event in tracks.objects.events:
            if event == began:
                self.started = f"It began at {self.when}, seen by {', '.join(self.rows)}."
            elif event == ("merged", self._id):
                self.into = event.details["into"]
                self._fate = f"At {self.when} it turned out to be id {self.into}."
            elif event == ("ended", self._id):
                self._fate = f"It ended at {self.when}."
            elif event.kind == "merged" and event.details["into"] == self._id:
                self._absorbed.append(f"Id {event.id} turned out to be it at {self.when}.")
        if began in tracks.objects.events:
            return list(self.rows)
        if self._camera in tracks and began in tracks[self._camera].events:
            return [self._camera]
        return [] if ("merged", self._id) in tracks.objects.events else None

    def summary(self) -> str:
        boxes = [
            f"detection {at} of {name}" if at >= 0 else f"an inferred box in {name}" for name, at in self.rows.items()
        ]
        now = self._fate or (f"It is {', '.join(boxes)}{self._place}." if boxes else "No camera has it now.")
        return " ".join([now, self.started, *self._absorbed[-3:]])
