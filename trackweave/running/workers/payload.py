"""What travels between a program and its workers. It is pickled, so it goes to the user's own workers only."""

import functools
import importlib
import os
import pickle
import sys
import uuid
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from trackweave.core.errors import PluginError, TrackweaveError, TrackweaveWarning
from trackweave.core.runtime.hooks import Plugin
from trackweave.core.runtime.registry import registry


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None
    warnings: list[tuple[str, type[Warning]]] = field(default_factory=list)


def attempt(job: Callable[[Any], Any], task: Any) -> Reply:
    """Do a task. An error of a type that the other side might not know becomes a `PluginError`."""
    value, error = None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TrackweaveWarning)
        try:
            value = job(task)
        except (TrackweaveError, OSError) as failure:
            error = failure
        except (Exception, SystemExit) as failure:
            error = PluginError(f"{type(failure).__name__}: {failure}")
    return Reply(value, error, [(str(warning.message), warning.category) for warning in caught])


class Payload(NamedTuple):
    """A job, and what a worker needs to see the same files and plugins as the program that sent it."""

    token: str
    folder: str
    import_paths: list[str]
    packages: dict[str, str]
    plugins: list[bytes]
    job: bytes


def pack_job(job: Callable[[Any], Any]) -> Payload:
    scripted = [_pack_plugin(entry.plugin) for entry in registry().entries() if entry.entry_point is None]
    paths = [str(Path(path).absolute()) for path in sys.path]
    return Payload(uuid.uuid4().hex, str(Path.cwd()), paths, _packages(), list(filter(None, scripted)), pack_task(job))


def pack_task(task: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(task)


def _pack_plugin(plugin: Plugin) -> bytes | None:
    """A script's plugin travels with its code, since the worker may be unable to import it."""
    import cloudpickle

    module = sys.modules.get(getattr(plugin.target, "__module__", ""))
    by_value = module is not None and module.__name__.partition(".")[0] != "trackweave"
    try:
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        return cloudpickle.dumps(plugin)
    except Exception as error:
        message = f"the {plugin.kind} '{plugin.name}' cannot be sent to workers: {error}. Open such things in load()."
        warnings.warn(message, TrackweaveWarning, stacklevel=2)
        return None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _packages() -> dict[str, str]:
    entries = {entry.entry_point: entry for entry in registry().entries() if entry.entry_point}
    return {entry.package: entry.package_version for entry in entries.values()}


_jobs: dict[str, Callable[[Any], Any]] = {}  # in a worker: its job, by the payload's token


def work(payload: Payload, task: bytes) -> Reply:
    """What a worker does with each task."""
    return attempt(functools.partial(_do, payload), task)


def _do(payload: Payload, task: bytes) -> Any:
    if payload.token not in _jobs:
        _jobs.clear()
        _jobs[payload.token] = _unpack(payload)
    return _jobs[payload.token](pickle.loads(task))


def _unpack(payload: Payload) -> Callable[[Any], Any]:
    if not Path(payload.folder).is_dir():
        raise PluginError(f"a worker has no folder {payload.folder}; all machines must see the files at the same paths")
    os.chdir(payload.folder)
    sys.path += [path for path in payload.import_paths if path not in sys.path]
    importlib.invalidate_caches()
    registry.cache_clear()
    present = _packages()
    for package, version in payload.packages.items():
        if present.get(package, version) != version:
            raise PluginError(f"a worker has {package} {present[package]}, but this program has {version}")
    for plugin in payload.plugins:
        registry().add(pickle.loads(plugin))
    return pickle.loads(payload.job)
