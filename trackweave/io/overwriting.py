"""Keeps outputs from replacing what a command reads, or anybody's labels."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trackweave.core.atomic import refuse_address
from trackweave.core.errors import InputError, TrackweaveError
from trackweave.io.boxes import read_videos
from trackweave.io.sidecar import sidecar_path

_LABEL_FOLDERS = ("gt", "label_02")
_DESCRIPTIONS = ("seqinfo.ini", "classes.txt", "labels.txt")


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that are one another, an input or labels, under whatever name or link."""
    read = {_identity(path): path for path in inputs}
    written = set()
    for path in outputs:
        refuse_address(path)
        identity = _identity(path)
        if identity in read:
            raise InputError(f"writing {path} would overwrite the input {read[identity]}; choose another name")
        if identity in written:
            raise InputError(f"two outputs would both be written to {path}")
        if _holds_labels(path):
            raise InputError(f"writing {path} would overwrite labels; choose another name, or delete the file first")
        written.add(identity)


def _holds_labels(path: Path) -> bool:
    """Whether a file lies where labels do or, being no result of ours, has boxes with flags in place of scores."""
    if not path.is_file() or not path.stat().st_size:
        return False
    if any(place.parent.name.lower() in _LABEL_FOLDERS for place in (path.absolute(), path.resolve())):
        return True
    if sidecar_path(path).exists():
        return False
    if path.name in _DESCRIPTIONS:
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = np.concatenate([table.scores for table in read_videos(path, image_size=(1, 1))])
    except TrackweaveError:
        return False
    return bool(len(scores) and np.isin(scores, (0, 1)).all())


def _identity(path: Path) -> object:
    path = path.resolve()
    if not path.exists():
        return path
    status = path.stat()
    return status.st_dev, status.st_ino
