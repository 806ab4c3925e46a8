"""Scoring a scene as one sequence, with its cameras' frames laid end to end, so that an id must hold in all of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from trackweave.evaluation.counts import Score
from trackweave.evaluation.sequence import SequenceTruth
from trackweave.evaluation.truth import Truth
from trackweave.io.box_table import EVERY_FRAME, BoxTable
from trackweave.io.formats.classes import with_shared_classes


def score_across_cameras(
    truth: Truth, results: Mapping[str, BoxTable], hota_only: bool = False, lengths: Sequence[int] | None = None
) -> Score:
    """The truth and the results must each use one id for an object in all cameras. `lengths` are in frames."""
    cameras = [truth.sequences[name] for name in results]
    tracks = [camera.comparable(result) for camera, result in zip(cameras, results.values(), strict=True)]
    lengths = _covering(tracks, lengths or [camera.labels.last_frame for camera in cameras])
    return labels_end_to_end(cameras, lengths).score(end_to_end(tracks, lengths), hota_only)


def labels_end_to_end(cameras: Sequence[SequenceTruth], lengths: Sequence[int]) -> SequenceTruth:
    labels = end_to_end([camera.labels for camera in cameras], lengths)
    (scene,) = Truth.from_tables({"scene": labels}, cameras[0].protocol).sequences.values()
    return replace(scene, presumed=cameras[0].presumed)


def _covering(tables: Sequence[BoxTable], lengths: Sequence[int]) -> list[int]:
    return [max(table.last_frame, length) for table, length in zip(tables, lengths, strict=True)]


def end_to_end(tables: Sequence[BoxTable], lengths: Sequence[int]) -> BoxTable:
    """One table, in which each of these takes up at least its length in frames."""
    lengths = _covering(tables, lengths)
    starts = np.cumsum([0, *lengths[:-1]]).tolist()
    tables, regions = with_shared_classes(tables), []
    for table, start, length in zip(tables, starts, lengths, strict=True):
        for frame, *corners in () if table.ignored is None else table.ignored:
            frames = range(1, length + 1) if frame == EVERY_FRAME else [frame]
            regions += [[start + number, *corners] for number in frames]

    def joined(column: str) -> np.ndarray | None:
        parts = [getattr(table, column) for table in tables]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    return BoxTable(
        np.concatenate([table.frames + start for table, start in zip(tables, starts, strict=True)]),
        np.concatenate([table.ids for table in tables]),
        np.concatenate([table.detections for table in tables]),
        np.concatenate([table.lines for table in tables]),
        joined("visibility"),
        joined("truncated"),
        joined("occluded"),
        class_names=tables[0].class_names,
        source=f"{tables[0].source} and the other cameras'",
        format=tables[0].format,
        ignored=np.array(regions) if regions else None,
    )
