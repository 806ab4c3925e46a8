"""Digests of what decides a stage's results: its code, libraries, parameters and declared key."""

import functools
import hashlib
import json
import re
import sys
import time
import uuid
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from trackweave.core.recipe.graph import StageSpec
from trackweave.core.runtime.registry import Entry
from trackweave.core.runtime.stage import Stage
from trackweave.io.sources import fingerprint

_SETTLED_NS = 2 * 10**9  # the coarsest file times in use
_UNUSED_BY_STAGES = ("cli", "evaluation", "explaining", "report", "testing", "tooling", "training")


def digest(*parts: Any) -> str:
    """Hash arrays and plain data."""
    hashed = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        hashed.update(json.dumps([part.shape, part.dtype.str] if is_array else part, default=str).encode())
        hashed.update(part.tobytes() if is_array else b"\0")
    return hashed.hexdigest()


def _file_state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def file_digest(path: Path) -> str:
    """Hash a file's content: once, unless it changes or is so new that a change might not show in its times."""
    state = _file_state(path)
    return _digest_in_state(path.absolute(), state) if time.time_ns() - state[0] > _SETTLED_NS else fingerprint([path])


@functools.lru_cache(1 << 17)
def _digest_in_state(path: Path, state: tuple[int, ...]) -> str:
    return fingerprint([path])


def declared_key(stage: Stage) -> Any:
    """A stage's `cache_key` with the content of its files. None unless its own class, not a parent, declares one."""
    return _with_contents(stage.cache_key()) if "cache_key" in vars(type(stage)) else None


def _with_contents(key: Any) -> Any:
    if isinstance(key, Path):
        return [file_digest(file) for file in (sorted(key.rglob("*")) if key.is_dir() else [key]) if file.is_file()]
    if isinstance(key, dict | list | tuple):
        return [_with_contents(part) for part in (key.items() if isinstance(key, dict) else key)]
    return digest(key) if isinstance(key, np.ndarray) else key


def stage_digest(spec: StageSpec) -> str:
    return digest(plugin_digest(spec.entry), spec.parameters, [stage_digest(cost) for cost in spec.costs])


def plugin_digest(entry: Entry) -> str:
    """Of a plugin's version, and of the code and the libraries of its package and of trackweave."""
    return digest(entry.kind, entry.package, entry.name, entry.target.version, _code(entry), _versions(entry.package))


@functools.cache
def _code(entry: Entry) -> str:
    packages = {_package_of(base.__module__) for base in entry.target.__mro__ if issubclass(base, Stage)}
    return digest([_code_of(package) for package in sorted(packages - {"trackweave"})], _our_code())


@functools.cache
def _our_code() -> str:
    return digest(_code_of("trackweave"), _versions("trackweave"))


@functools.cache
def _versions(package: str) -> dict[str, str]:
    """Of a package, and of those that it requires and that are installed."""
    versions = {}
    with suppress(metadata.PackageNotFoundError):
        for requirement in (package, *(metadata.requires(package) or ())):
            with suppress(metadata.PackageNotFoundError):
                name = re.split(r"[^\w.-]", requirement)[0]
                versions[name] = metadata.version(name)
    return versions


def _package_of(module: str) -> str:
    """The module itself, if its top-level package is only a namespace."""
    top = module.partition(".")[0]
    return top if getattr(sys.modules.get(top), "__file__", None) else module


def _code_of(package: str) -> str:
    """A process goes on with the code that it imported. If that has no file or was edited since, it matches nothing."""
    modules = [module for name, module in sys.modules.copy().items() if f"{name}.".startswith(f"{package}.")]
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    if not file.is_file() or any(map(_is_outdated, modules)):
        return uuid.uuid4().hex
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    unused = _UNUSED_BY_STAGES if package == "trackweave" else ()
    return digest([file_digest(one) for one in files if one.relative_to(file.parent).parts[0] not in unused])


def _is_outdated(module: Any) -> bool:
    """Whether the source is newer than the bytecode that Python wrote or checked when importing it."""
    compiled = Path(getattr(module.__spec__, "cached", None) or "")
    if not compiled.is_file() or sys.dont_write_bytecode or "site-packages" in compiled.parts:
        return False
    return Path(module.__file__).stat().st_mtime_ns > compiled.stat().st_mtime_ns
