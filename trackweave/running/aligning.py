"""A first pass over a scene's files, in which each camera is tracked alone, to learn how the views relate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.io.cameras import Placement, camera_file, write_homography, write_offset
from trackweave.io.sources import HOMOGRAPHY, OFFSET, Clip
from trackweave.running.late_detections import DetectorThread
from trackweave.running.loading import Loader
from trackweave.running.moments import moments_of
from trackweave.running.run import Found, Run
from trackweave.views import MAX_OFFSET, Alignment, ViewTracks, align_views

ENOUGH_SECONDS, ENOUGH_BOXES = 600.0, 5000  # of footage, and in each camera
MOST_KEPT_BYTES = 2**28
REMARK = "Learned from the tracks by trackweave"


class FirstPass:
    """It ends early once every camera has seen enough. What the detector found is kept for the second pass."""

    def __init__(self, clips: Sequence[Clip], loader: Loader, placements: Mapping[str, Placement]) -> None:
        self.runs, self._networks, self._placements = loader.runs(clips, prepare=_quieten), loader.networks, placements
        self.found: dict[str, dict[int, Found]] = {clip.name: {} for clip in clips}
        """By camera and frame."""

    def views(self) -> dict[str, ViewTracks]:
        """Each camera's tracks, at its times with its known offset."""
        rows: dict[Run, list[np.ndarray]] = {run: [np.empty((0, 9))] for run in self.runs}
        counts, room = dict.fromkeys(self.runs, 0), MOST_KEPT_BYTES
        keeping = {run for run in self.runs if run.table is None and DetectorThread.can_serve(run.tracker)}
        for moment in moments_of(self.runs, self._placements, self._networks):
            for time, run, source, frame, tracks in moment:
                assert frame is not None and tracks is not None
                seen = tracks[tracks.detection_indices >= 0]
                rows[run].append(np.column_stack([np.full(len(seen), time), seen]))
                counts[run] += len(seen)
                if run in keeping and frame.detected and room > 0 and not run.sequence.live:
                    boxes, fields = self.found[source.sequence][source.number] = run.tracker.assembly.detectors.found(
                        frame
                    )
                    room -= sum(array.nbytes for array in (boxes, *fields.values()))
            if time > ENOUGH_SECONDS and min(counts.values()) > ENOUGH_BOXES:
                break
        tables = {run.sequence: np.concatenate(parts) for run, parts in rows.items()}
        return {clip.name: ViewTracks(one[:, 0], one[:, 5], one[:, 1:5], clip.size) for clip, one in tables.items()}


def _quieten(run: Run) -> None:
    """Analysis and advice are for the second pass."""
    run.tracker.analyses.stages, run.tracker.advised = [], True


def align(
    first: FirstPass, placements: Mapping[str, Placement], max_offset: float = MAX_OFFSET
) -> tuple[Alignment, dict[str, Placement]]:
    """Complete the placements. Given homographies stay as they are."""
    given = {name: one.homography for name, one in placements.items() if one.homography is not None}
    alignment = align_views(first.views(), given, max_offset)
    return alignment, {
        name: replace(
            one, homography=alignment.homographies.get(name), offset=(one.offset or 0) + alignment.offsets[name]
        )
        for name, one in placements.items()
    }


def write_learned(
    folder: Path, clips: Sequence[Clip], alignment: Alignment, placements: Mapping[str, Placement]
) -> None:
    """Write what `--homographies` reads. Only files that were written so, and were not read now, are replaced."""
    for clip in clips:
        placement = placements[clip.name]
        matrix, clock = (camera_file(clip, kind, folder) for kind in (HOMOGRAPHY, OFFSET))
        if clip.name not in alignment.given and placement.homography is not None and _is_free(matrix, placement):
            write_homography(matrix, placement.homography, REMARK)
        if (alignment.offsets[clip.name] or clock.exists()) and _is_free(clock, placement):
            write_offset(clock, placement.offset or 0.0, REMARK)


def _is_free(path: Path, placement: Placement) -> bool:
    if not path.exists():
        return True
    return path.read_bytes().startswith(f"# {REMARK}".encode()) and not any(map(path.samefile, placement.files))
