"""The saved-state file: a NumPy archive of arrays with one JSON header. Nothing in it is pickled."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trackweave.core.atomic import whole_file
from trackweave.core.data.fields import Blocks
from trackweave.core.data.table import SEEN_SCORE, TrackTable
from trackweave.core.errors import InputError, PluginError
from trackweave.core.runtime.assembly import Assembly

FORMAT, VERSION = "trackweave-state", 2


class Snapshot(NamedTuple):
    header: dict[str, Any]
    columns: dict[tuple[str, str], np.ndarray]
    """The track table, by owner and column."""
    states: dict[tuple[str, str], Any]
    """Each stage's `state`, by stage and key."""
    fields: Blocks
    """Each track's last fields."""


def take_snapshot(assembly: Assembly, table: TrackTable, progress: dict[str, Any]) -> Snapshot:
    context, detectors = assembly.context, assembly.detectors
    header = {
        "recipe": assembly.recipe.to_dict(),
        "folder": context.folder and str(context.folder),
        "class_names": list(detectors.class_names.items()) if context.class_names else None,
        "given_names": list(detectors.given_names.items()),
        "intake": assembly.validator.export(),
        "births": int(table.births),
        **progress,
    }
    states = {(stage.name, key): value for stage in assembly.distinct() for key, value in stage.state.items()}
    fields = table.history.export(table.rows)  # first, since it moves where the tracks point
    return Snapshot(header, table.export(), states, fields)


def restore_snapshot(snapshot: Snapshot, assembly: Assembly, table: TrackTable) -> None:
    """Fill a new tracker's parts, which were built from the snapshot's recipe."""
    table.restore(snapshot.columns)
    table.births, table.history.blocks = snapshot.header["births"], snapshot.fields
    assembly.validator.restore(snapshot.header["intake"])
    assembly.detectors.learn_names(dict(snapshot.header.get("given_names", ())))
    for (name, key), value in snapshot.states.items():
        assembly.stages[name].state[key] = value
    assembly.forget_recordings()


def write_snapshot(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Write the whole file or, on any failure, leave an earlier one as it was."""
    header = {"format": FORMAT, "version": VERSION, **snapshot.header, "values": [], "objects": []}
    arrays = {f"column/{owner}/{name}": array for (owner, name), array in snapshot.columns.items()}
    for (stage, key), value in snapshot.states.items():
        value = value.detach().cpu().numpy() if hasattr(value, "detach") else value
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            arrays[f"state/{stage}/{key}"] = np.asarray(value)
        elif _survives_json(value):
            header["values"].append([stage, key, value])
        else:
            raise PluginError(f"stage '{stage}' cannot be saved: state['{key}'] is neither an array nor plain data")
    for block, fields in snapshot.fields.items():
        for name, row in fields.items():
            if not row.dtype.hasobject:
                arrays[f"field/{block}/{name}"] = row
            elif isinstance(row[0], np.ndarray) and not row[0].dtype.hasobject:
                arrays[f"ragged/{block}/{name}"] = row[0]
            elif _survives_json(row.tolist()):
                header["objects"].append([block, name, row.tolist()[0]])
            else:
                raise InputError(f"the tracker cannot be saved: field '{name}' holds neither arrays nor plain data")
    try:
        with whole_file(Path(path)) as partial, partial.open("wb") as stream:
            np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
            stream.flush()
            os.fsync(stream.fileno())
    except OSError as error:
        raise InputError(f"cannot save the tracker to {path}: {error.strerror}") from error


def _survives_json(value: Any) -> bool:
    try:
        return value != value or bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def read_snapshot(path: str | os.PathLike[str]) -> Snapshot:
    try:
        with Path(path).open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header").tobytes())
        is_ours, version = header["format"] == FORMAT, header["version"]
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except Exception:  # a damaged archive fails in as many ways as zipfile and NumPy have errors
        is_ours = False
    if not is_ours:
        raise InputError(
            f"{path} is not a saved tracker, or it is cut off or damaged. A scene opens with MultiCameraTracker.load."
        )
    if version not in range(1, VERSION + 1):
        raise InputError(f"{path} has state format {version}, and this trackweave reads up to {VERSION}; upgrade it")
    snapshot = Snapshot(header, {}, {(stage, key): value for stage, key, value in header["values"]}, {})
    objects = header.get("objects", [])
    for name, array in arrays.items():
        part, owner, key = name.split("/", 2)
        if part == "field":
            snapshot.fields.setdefault(int(owner), {})[key] = array
        elif part == "ragged":
            objects.append([int(owner), key, array])
        else:
            (snapshot.columns if part == "column" else snapshot.states)[owner, key] = array if array.ndim else array[()]
    for block, name, value in objects:
        snapshot.fields.setdefault(block, {})[name] = np.fromiter([value], object)
    if version == 1:
        header["clock"]["number"], header["intake"]["unwanted"] = header["clock"]["frames"], 0
        snapshot.columns["", "own_score"] = snapshot.columns["", "recent"][:, 0, SEEN_SCORE]
    return snapshot
