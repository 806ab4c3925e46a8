"""What a result's `.run.yaml` says: enough to check the input and to run it again."""

import shlex
from pathlib import Path
from typing import Any

from trackweave.io.sidecar import sidecar_path
from trackweave.io.sources import fingerprint
from trackweave.running.run import Run, stage_files


def describe_input(run: Run) -> dict[str, Any]:
    """This reads the input's files from end to end, so it is done once for a run."""
    sequence = run.sequence
    return {
        "source": sequence.origin,
        "name": sequence.name,
        "fps": sequence.fps,
        "size": sequence.size and list(sequence.size),
        "detections": sequence.detections and str(sequence.detections),
        "fingerprint": None if sequence.live else sequence.fingerprint(),
        "stage_files": {str(path): fingerprint([path]) for path in stage_files(run.settings, sequence)},
    }


def describe_run(run: Run, source: dict[str, Any], result: Path, format: str | None, complete: bool) -> dict[str, Any]:
    return {
        "complete": complete,
        "command": shlex.join(_command(run, result, format)),
        "input": source,
        "counts": run.tracker.counts,
        "class_names": run.tracker.class_names,
        "recipe": run.settings.recipe.to_dict(),
    }


def _command(run: Run, result: Path, format: str | None) -> list[str]:
    sequence, settings = run.sequence, run.settings
    detector = settings.recipe.of_kind("detector")[0].use
    options = {
        "--recipe": sidecar_path(result),
        "--detections": settings.detections and sequence.detections,
        "--detector": detector if settings.own_detector else None,
        "--detections-format": settings.detections_format,
        "--first-frame": settings.first_frame,
        "--detect-every": settings.detect_every if settings.detect_every > 1 else None,
        "--max-frames": settings.max_frames,
        "--fps": sequence.fps if sequence.constant_rate else None,
        "--device": settings.device,
        "--format": format,
    }
    given = [str(part) for option, value in options.items() if value is not None for part in (option, value)]
    return ["trackweave", "track", sequence.origin, *given]
