"""What a result's `.run.yaml` says: enough to check the input and to run it again."""

import shlex
from pathlib import Path

from trackweave.io.images import Images
from trackweave.io.sidecar import sidecar_path, write_sidecar
from trackweave.io.sources import fingerprint
from trackweave.running.run import Run, stage_files


class Provenance:
    """The facts of a run. They outlive it, without holding on to its models and detections."""

    def __init__(self, run: Run, format: str | None) -> None:
        sequence, settings = run.sequence, run.settings
        self._recipe = settings.recipe.to_dict()
        self._class_names = run.tracker.class_names
        self.update(run)
        footage_matters = run.needs_pixels or not isinstance(sequence.footage, Images)  # a video gives the times too
        self._input = {
            "source": sequence.origin,
            "name": sequence.name,
            "fps": sequence.fps,
            "size": sequence.size and list(sequence.size),
            "detections": sequence.detections and str(sequence.detections),
            "fingerprint": None if sequence.live else sequence.fingerprint(pixels=footage_matters),
            "stage_files": {str(path): fingerprint([path]) for path in stage_files(settings, sequence)},
        }
        options = {
            "--detections": settings.detections and sequence.detections,
            "--detector": settings.recipe.of_kind("detector")[0].use if settings.own_detector else None,
            "--detections-format": settings.detections_format,
            "--first-frame": settings.first_frame,
            "--detect-every": settings.detect_every if settings.detect_every > 1 else None,
            "--max-frames": settings.max_frames,
            "--fps": sequence.fps if sequence.constant_rate else None,
            "--device": settings.device,
            "--format": format,
        }
        given = [str(part) for option, value in options.items() if value is not None for part in (option, value)]
        self._command = ["trackweave", "track", sequence.origin, *given]

    def update(self, run: Run) -> None:
        """Note how the run has gone so far."""
        self.counts, self._learned, self.summary = run.counts, run.tracker.learned, run.tracker.summary

    def write_beside(self, result: Path, complete: bool) -> None:
        record = {
            "complete": complete,
            "command": shlex.join([*self._command, "--recipe", str(sidecar_path(result))]),
            "input": self._input,
            "counts": self.counts,
            "class_names": self._class_names,
        }
        record |= {name: part for name, part in (("learned", self._learned), ("summary", self.summary)) if part}
        write_sidecar(result, record, self._recipe)
