"""The cue `resemblance`."""

from typing import Any, ClassVar

import numpy as np

from trackweave.core.data.descriptions import Descriptions
from trackweave.core.data.table import Column
from trackweave.core.errors import InputError
from trackweave.core.runtime.parameters import Duration, param
from trackweave.multicamera.kinds import Cue, Links
from trackweave.multicamera.moment import Moment, Shot
from trackweave.plugins.memory.visibility import compare_parts, part_weights, visible_points

_SAME, _DIFFERENT = 0, 1
_EAGER = 6  # descriptions that a new object gets sooner than others do
_SAMPLES = 12.0  # that an object's memory averages over
_WHOLE = 0.6  # a comparison that rests on this share of a box counts in full
_PRIOR, _MEMORY = 3.0, 1000.0  # distances
_MOST_STRANGERS = 12
_SEPARATIONS = (0.5, 1.25)  # standard deviations between the two means: from useless to fully trusted
_NEAR, _ANYWHERE = 3.0, 10.0  # the strongest log odds


class Resemblance(Cue):
    """How much a box looks like an object, by the recipe's appearance stage or the embeddings that you pass.

    It learns from the streams how far an object is from itself, and from others that a camera sees beside it, and
    gives the ratio of those two normal densities. So any embedder will do, and objects that look alike get no link.
    """

    wants: ClassVar[tuple[str, ...]] = ("appearance",)

    every: Duration = param("0.5s", "How often an object is described again.")

    def object_columns(self) -> dict[str, Column]:
        return {"when": Column(), "count": Column()}

    def prepare(self, moment: Moment) -> None:
        if "appearance" not in self.inputs:
            return
        name, parts = self.inputs["appearance"].name, []
        for number, shot in enumerate(moment.shots):
            if name in shot.frame.running and len(rows := self._due(moment, *moment.starts[number : number + 2])):
                parts.append((rows, *self._describe(moment, shot, rows, *moment.starts[number : number + 2])))
        if parts:
            rows, vectors, weights = (np.concatenate(part) for part in zip(*parts, strict=True))
            places = np.full(len(moment.sightings), -1)
            places[rows], moment.sightings["described"][rows] = np.arange(len(rows)), weights.any(axis=1)
            moment.memo[self] = places, vectors, weights

    def _due(self, moment: Moment, first: int, last: int) -> np.ndarray:
        seen, own = moment.sightings[first:last], moment.objects[self]
        former = seen["former"]
        pause = self.seconds(self.every) / np.where(own["count"][former] < _EAGER, 4, 1)
        is_due = (former < 0) | (moment.time - own["when"][former] >= pause - 1e-6) | (own["count"][former] == 0)
        return first + np.flatnonzero(is_due & (seen["track"] > 0) & (seen["detection"] >= 0))

    def _describe(
        self, moment: Moment, shot: Shot, rows: np.ndarray, first: int, last: int
    ) -> tuple[np.ndarray, np.ndarray]:
        frame, seen, everyone = shot.frame, moment.sightings[rows], moment.sightings[first:last]
        appearance, camera = shot.tracker.assembly.stages[self.inputs["appearance"].name], moment.cameras[shot.camera]
        if appearance.is_given(frame) or frame.detections.unit is None:
            described = appearance.of_detections(frame, seen["detection"])[seen["detection"]]
        else:  # the frame's boxes are fractions again by now
            described = appearance.of_boxes(frame, seen["box"])
        self._fit_columns(moment, shot, described)
        size = (camera["width"], camera["height"]) if camera["is_sized"] else None
        points = visible_points(seen["box"], everyone["box"][everyone["track"] > 0], size)
        return described.vectors, part_weights(described, points)

    def _fit_columns(self, moment: Moment, shot: Shot, described: Descriptions) -> None:
        own, shape = moment.objects[self], described.vectors.shape[1:]
        if "vectors" not in own:
            moment.objects.declare(
                self, vectors=Column(shape, np.float32), lengths=Column(shape[:1]), samples=Column(shape[:1])
            )
        if (before := own["vectors"].shape[1:]) != shape:
            raise InputError(
                f"camera '{self.camera_names[shot.camera]}' describes a box by {shape[0]} × {shape[1]} numbers, but "
                f"earlier frames had {before[0]} × {before[1]}. All cameras must use one embedder."
            )

    def weigh(self, moment: Moment, links: Links) -> np.ndarray | None:
        if self not in moment.memo:
            return None
        if links.is_reunion:
            index = np.column_stack([moment.sightings["object"][links.sightings], links.objects])
            return self._odds(*self._between_objects(moment, index), _ANYWHERE)
        asked = np.flatnonzero(moment.sightings["described"][links.sightings])
        if not len(asked):
            return None
        odds = np.zeros(len(links))
        odds[asked] = self._odds(*self._with_objects(moment, links.sightings[asked], links.objects[asked]), _NEAR)
        return odds

    def _with_objects(
        self, moment: Moment, sightings: np.ndarray, objects: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        (places, vectors, weights), own = moment.memo[self], moment.objects[self]
        index = np.column_stack([places[sightings], objects])
        return compare_parts(vectors, weights, own["vectors"], own["samples"].clip(max=1), index)

    def _between_objects(self, moment: Moment, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors, weights = moment.objects[self]["vectors"], moment.objects[self]["samples"].clip(max=1)
        return compare_parts(vectors, weights, vectors, weights, index)

    def _odds(self, cosines: np.ndarray, shares: np.ndarray, most: float) -> np.ndarray:
        (same, different), (own, strangers) = self._distances()
        if different <= same:
            return np.zeros(len(cosines))
        distances = np.minimum(1 - cosines, different + strangers)
        own = max(own, strangers)  # another camera changes an object more than its own track does
        odds = ((different - distances).clip(0) / strangers) ** 2 / 2 - ((distances - same).clip(0) / own) ** 2 / 2
        trust = np.interp((different - same) / own, _SEPARATIONS, (0, 1))
        return (odds + np.log(strangers / own)).clip(-most, most) * (shares / _WHOLE).clip(max=1) * trust

    def _distances(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean cosine distance of an object from itself and from another, and the standard deviation of each."""
        counts, sums, squares = self.state.get("distances", np.zeros((2, 3))).T
        same = (sums[_SAME] + 0.1) / (counts[_SAME] + 1)
        guess = min(max(4 * same, 0.3), 1.0)  # until two objects have been seen together
        different = (sums[_DIFFERENT] + guess) / (counts[_DIFFERENT] + 1)
        scatter = (squares - sums**2 / counts.clip(1e-9)).clip(0)
        return np.array([same, different]), np.sqrt((scatter + _PRIOR * (guess / 6) ** 2) / (counts + _PRIOR))

    def learn(self, moment: Moment) -> None:
        if self not in moment.memo:
            return
        (places, vectors, weights), sightings, own = moment.memo[self], moment.sightings, moment.objects[self]
        rows = np.flatnonzero(sightings["described"] & (sightings["object"] >= 0))
        objects = sightings["object"][rows]
        is_settled = own["count"][objects] >= _EAGER  # a box that follows closely on the last says too little
        self._count(_SAME, *self._with_objects(moment, rows[is_settled], objects[is_settled]))
        for camera in np.unique(sightings["camera"][rows]):
            is_here = sightings["camera"][rows] == camera
            self._remember(own, objects[is_here], vectors[places[rows[is_here]]], weights[places[rows[is_here]]])
            beside = sightings["object"][(sightings["camera"] == camera) & (sightings["track"] > 0)][:_MOST_STRANGERS]
            index = np.column_stack([np.tile(objects[is_here], len(beside)), beside.repeat(is_here.sum())])
            self._count(_DIFFERENT, *self._between_objects(moment, index[index[:, 0] != index[:, 1]]))
        own["when"][objects], moment.objects.rows["described"][objects] = moment.time, True
        own["count"][objects] += 1

    def _count(self, kind: int, cosines: np.ndarray, shares: np.ndarray) -> None:
        distances, totals = 1 - cosines[shares >= _WHOLE], self.state.setdefault("distances", np.zeros((2, 3)))[kind]
        totals += len(distances), distances.sum(), distances @ distances
        totals /= max(totals[0] / _MEMORY, 1)

    @staticmethod
    def _remember(own: dict[str, np.ndarray], objects: Any, vectors: np.ndarray, weights: np.ndarray) -> None:
        """Each part is a running mean, kept as a unit vector and its length."""
        samples = own["samples"][objects] + weights
        kept = (_SAMPLES / samples.clip(_SAMPLES))[..., None]
        total = kept * (own["vectors"][objects] * own["lengths"][objects][..., None] + vectors * weights[..., None])
        own["lengths"][objects] = lengths = np.linalg.norm(total, axis=-1)
        own["vectors"][objects], own["samples"][objects] = (
            total / lengths.clip(1e-9)[..., None],
            samples.clip(max=_SAMPLES),
        )

    def merge(self, moment: Moment, kept: int, newer: int) -> None:
        if "vectors" in (own := moment.objects[self]):
            self._remember(own, kept, own["vectors"][newer], own["samples"][newer])

    def learned(self) -> dict[str, Any]:
        if not self.state:
            return {}
        same, different = self._distances()[0].tolist()
        return {"usual distance of an object from itself": round(same, 3), "and from another": round(different, 3)}
