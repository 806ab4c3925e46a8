"""A saved scene: a ZIP archive of a JSON header, NumPy arrays, and each tracker as it saves itself."""

import json
import os
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.atomic import whole_file
from trackweave.core.errors import InputError
from trackweave.core.runtime.tracker import Tracker
from trackweave.multicamera.views import View

FORMAT, VERSION = "trackweave-scene", 1


class SavedScene(NamedTuple):
    views: dict[str, View]
    progress: dict[str, Any]
    arrays: dict[str, np.ndarray]
    trackers: list[Tracker]
    """The one that holds the scene's stages, then each camera's."""


def load_detectors(host: Tracker) -> None:
    """Load those that the cameras' trackers can share."""
    for stage in host.assembly.of_kind("detector"):
        if stage.can_serve_many():
            host.assembly.loaded(stage.name)


def write_scene(path: str | os.PathLike[str], scene: SavedScene) -> None:
    """Write the whole file or, on any failure, leave an earlier one as it was."""
    views = {name: asdict(view) for name, view in scene.views.items()}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "views": views,
        "progress": scene.progress,
        "arrays": [*scene.arrays],
    }
    try:
        with tempfile.TemporaryDirectory() as folder, whole_file(Path(path)) as partial, partial.open("wb") as stream:
            with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr("scene.json", json.dumps(header, default=np.ndarray.tolist))
                for name, array in scene.arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
                for number, tracker in enumerate(scene.trackers):
                    tracker.save(Path(folder, "tracker"))
                    archive.write(Path(folder, "tracker"), f"{number}.state")
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise InputError(f"cannot save the scene to {path}: {error.strerror}") from error


def read_scene(path: str | os.PathLike[str], device: str | None) -> SavedScene:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("scene.json"))
            if header["version"] > VERSION:
                raise InputError(
                    f"{path} has scene format {header['version']}, and this trackweave reads up to {VERSION}"
                )
            arrays = {name: np.load(archive.open(f"{name}.npy"), allow_pickle=False) for name in header["arrays"]}
            states = [archive.read(f"{number}.state") for number in range(len(header["views"]) + 1)]
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception:  # a damaged archive fails in as many ways as zipfile and NumPy have errors
        raise InputError(f"{path} is not a saved scene of several cameras, or it is cut off or damaged") from None
    trackers: list[Tracker] = []
    with tempfile.TemporaryDirectory() as folder:
        for state in states:
            Path(folder, "tracker").write_bytes(state)
            trackers.append(
                Tracker.load(Path(folder, "tracker"), device=device, share=trackers[0] if trackers else None)
            )
            if len(trackers) == 1 and header["progress"]["sharing"]:
                load_detectors(trackers[0])
    return SavedScene(
        {name: View(**view) for name, view in header["views"].items()}, header["progress"], arrays, trackers
    )
