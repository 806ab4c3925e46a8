"""Finding and reading the result that belongs to each sequence of the truth."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

from trackweave.core.errors import InputError, TrackweaveWarning
from trackweave.evaluation.truth import Truth, box_files, is_yolo_folder
from trackweave.io.boxes import BoxTable, read_boxes
from trackweave.io.sidecar import read_sidecar


def load_results(path: str | PathLike[str], truth: Truth, first_frame: int | None = None) -> dict[str, BoxTable]:
    """Read one file, or a folder with a file for every sequence. `first_frame` is what the files count from."""
    results = {}
    for name, file in _find_results(Path(path), truth).items():
        labels = truth.sequences[name].labels
        result = read_boxes(file, first_frame=first_frame, sequence=name, image_ids=labels.image_ids)
        result = _with_sidecar(result, file)
        _require_known_start(result, labels)
        results[name] = result
    return results


def _find_results(path: Path, truth: Truth) -> dict[str, Path]:
    names = list(truth.sequences)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    files = box_files(path) if path.is_dir() else {}
    if path.is_dir() and (files.keys() & names or not is_yolo_folder(files)):
        if missing := [name for name in names if name not in files]:
            raise InputError(
                f"{path} has no result for {', '.join(missing)[:300]}. Each sequence needs its <sequence>.txt; "
                "to score just one, give its folder as the truth."
            )
        return {name: files[name] for name in names}
    if len(names) == 1 or path.suffix.lower() == ".json":
        return dict.fromkeys(names, path)
    raise InputError(f"The truth has {len(names)} sequences, so {path} must be a folder with a file for each.")


def _with_sidecar(result: BoxTable, file: Path) -> BoxTable:
    """Add what the record of our own run knows."""
    if (run := read_sidecar(file)) is None:
        return result
    if not run.get("complete", True):
        warnings.warn(f"{file} is from a run that did not finish.", TrackweaveWarning, stacklevel=3)
    names = run.get("class_names")
    if result.format == "mot" and isinstance(names, dict) and names:
        result = replace(result, class_names={number: str(name) for number, name in names.items()})
    return result if result.first_frame is not None else replace(result, first_frame=1)


def _require_known_start(result: BoxTable, labels: BoxTable) -> None:
    """A result without a frame 0 may still count from 0, as its truth does, and would then be scored a frame off."""
    doubtful = labels.first_frame == 0 and labels.format != "kitti" and result.first_frame is None
    if doubtful and 0 < result.last_frame < labels.last_frame:
        raise InputError(
            f"{labels.source} counts frames from 0, and {result.source} could count from 0 or 1. "
            "Say which with --first-frame."
        )
