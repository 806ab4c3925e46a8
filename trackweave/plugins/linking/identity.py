"""Two objects that turn out to be one: duplicates in one place, and new objects that were known before."""

import numpy as np

from trackweave.core.runtime.compiled import FrameKernel
from trackweave.multicamera.kinds import Linking, Links
from trackweave.multicamera.moment import Moment
from trackweave.plugins.linking.reasons import Merger, Reunion
from trackweave.plugins.linking.records import are_apart, were_apart


def reunite(stage: Linking, moment: Moment, youth: float, least: float) -> None:
    """Ask the cues whether any young object that was just described is an older one."""
    rows, sightings = moment.objects.rows[: moment.objects.size], moment.sightings
    asked = np.flatnonzero(sightings["described"] & (sightings["object"] >= 0))
    asked = asked[rows["born"][sightings["object"][asked]] >= moment.time - youth]
    if not len(asked):
        return
    young, firsts = np.unique(sightings["object"][asked], return_index=True)
    known = np.flatnonzero(rows["described"] & (rows["id"] > 0))
    index = np.empty((len(young) * len(known), 2), np.int64)
    count = _pair_up.call(asked[firsts], known, sightings, rows, moment.objects.glimpses, moment.cameras, index)
    if not count:
        return
    links = Links(index[:count], is_reunion=True)
    odds, terms = stage.weigh(moment, links)
    newcomers, ratios = sightings["object"][links.sightings], np.exp(np.nan_to_num(odds).clip(max=50))
    chances = ratios / (1 + np.bincount(newcomers, ratios)[newcomers])  # or else it is new
    if moment.notes is not None:
        moment.notes.append(Reunion(newcomers, links, rows["id"][links.objects], odds, terms, chances))
    for link in sorted(np.flatnonzero(chances >= least), key=lambda link: -odds[link]):
        merge(stage, moment, int(newcomers[link]), int(links.objects[link]), "recognise_at")


def merge(stage: Linking, moment: Moment, one: int, other: int, setting: str, is_proven: bool = False) -> None:
    """Make one object of two, under the older id, unless a camera has told them apart; if proven, only just now."""
    objects = moment.objects
    rows, own = objects.rows, objects[stage]
    if not rows["alive"][[one, other]].all() or _are_apart.call(
        objects.glimpses, moment.cameras, one, other, is_proven
    ):
        return
    kept, newer = sorted((one, other), key=lambda row: (not rows["shown"][row], not rows["id"][row], rows["id"][row]))
    for cue in stage.cues:
        cue.merge(moment, kept, newer)
    old, new = rows[kept].copy(), rows[newer].copy()
    if new["id"] and old["id"]:
        moment.merged.append((int(new["id"]), int(old["id"])))
        stage.count("merged objects")
    if moment.notes is not None:
        moment.notes.append(Merger(kept, newer, int(new["id"]), setting))
    if new["plane"] >= 0 and (old["plane"] < 0 or new["placed"] > old["placed"]):
        rows[kept], own["filter"][kept] = new, own["filter"][newer]
    _join_histories(rows[kept], old, new)
    for name in ("belief", "confirmed", "is_tracked"):
        own["standing"][name][kept] = own["standing"][name][[kept, newer]].max()
    own["standing"]["rival"][kept] = -1
    later = objects.glimpses["frame"][:, newer] > objects.glimpses["frame"][:, kept]
    for by_camera in (objects.glimpses, objects.tracks):
        by_camera[later, kept] = by_camera[later, newer]
    moment.sightings["object"][moment.sightings["object"] == newer] = kept
    objects.release(newer)


def _join_histories(thing: np.void, old: np.void, new: np.void) -> None:
    thing["id"], thing["born"] = old["id"] or new["id"], min(old["born"], new["born"])
    for name in ("seen", "shown", "described", "group"):
        thing[name] = max(old[name], new[name])
    sights = [
        (until, one["seen"], camera)
        for one in (old, new)
        for until, camera in zip(one["until"], one["cameras"], strict=True)
    ]
    latest = sorted(sights, key=lambda sight: sight[:2], reverse=True)
    second = next((sight for sight in latest if sight[2] != latest[0][2]), (-np.inf, 0, -1))
    thing["until"], _, thing["cameras"] = zip(latest[0], second, strict=True)


@FrameKernel
def _pair_up(
    asked: np.ndarray, known: np.ndarray, sightings: np.ndarray, objects: np.ndarray, glimpses: np.ndarray,
    cameras: np.ndarray, index: np.ndarray,
) -> int:  # fmt: skip
    count = 0
    for row in asked:
        young = sightings[row].object
        for other in known:
            a, b = objects[young], objects[other]
            is_alike = a.group == b.group or min(a.group, b.group) < 0
            is_older = b.born < a.born or (b.born == a.born and other < young)
            if is_older and is_alike and not were_apart(glimpses, cameras, young, other):
                index[count, 0], index[count, 1], count = row, other, count + 1
    return count


@FrameKernel
def _are_apart(glimpses: np.ndarray, cameras: np.ndarray, one: int, other: int, only_now: bool) -> bool:
    return bool(are_apart(glimpses, cameras, one, other) if only_now else were_apart(glimpses, cameras, one, other))
