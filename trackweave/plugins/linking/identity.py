"""Two objects that turn out to be one."""

from typing import Any

import numpy as np

from trackweave.core.runtime.compiled import FrameKernel
from trackweave.multicamera.moment import Moment
from trackweave.plugins.linking.records import were_apart


def merge(stage: Any, moment: Moment, one: int, other: int) -> bool:
    """Make one object of two, under the older id, unless a camera has told them apart."""
    objects = moment.objects
    rows, own = objects.rows, objects[stage]
    if not (rows["alive"][one] and rows["alive"][other]) or _are_apart.call(
        objects.glimpses, moment.cameras, one, other
    ):
        return False
    kept, newer = sorted((one, other), key=lambda row: (not rows["id"][row], rows["id"][row]))
    for cue in stage.cues:
        cue.merge(moment, kept, newer)
    old, new = rows[kept].copy(), rows[newer].copy()
    if new["id"]:
        moment.merged.append((int(new["id"]), int(old["id"])))
        stage.count("merged objects")
    if (new["plane"] >= 0 and (old["plane"] < 0 or new["placed"] > old["placed"])) or (
        new["seen"] > old["seen"] and old["plane"] < 0
    ):
        rows[kept], own["filter"][kept] = new, own["filter"][newer]
    thing, standing = rows[kept], own["standing"][kept]
    thing["id"], thing["born"], thing["seen"] = old["id"], min(old["born"], new["born"]), max(old["seen"], new["seen"])
    thing["shown"], thing["described"] = old["shown"] | new["shown"], old["described"] | new["described"]
    latest = dict(sorted(zip([*old["cameras"], *new["cameras"]], [*old["until"], *new["until"]], strict=True)))
    for which, camera in enumerate(sorted(latest, key=latest.__getitem__, reverse=True)[:2]):
        thing["cameras"][which], thing["until"][which] = camera, latest[camera]
    for name in ("belief", "confirmed", "is_tracked"):
        standing[name] = max(standing[name], own["standing"][newer][name])
    standing["rival"] = -1
    later = objects.glimpses["frame"][:, newer] > objects.glimpses["frame"][:, kept]
    for by_camera in (objects.glimpses, objects.tracks):
        by_camera[later, kept] = by_camera[later, newer]
    moment.sightings["object"][moment.sightings["object"] == newer] = kept
    objects.release(newer)
    return True


@FrameKernel
def _are_apart(glimpses: np.ndarray, cameras: np.ndarray, one: int, other: int) -> bool:
    return bool(were_apart(glimpses, cameras, one, other))
