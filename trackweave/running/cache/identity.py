"""Digests of all that decides a stage's results before it reads anything: its code, libraries and parameters."""

import functools
import hashlib
import inspect
import io
import json
import pickle
import re
import sys
import sysconfig
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from trackweave.core.recipe.graph import StageSpec
from trackweave.core.runtime.registry import Entry
from trackweave.core.runtime.stage import Stage
from trackweave.io.sources import fingerprint

LIBRARY_FOLDERS = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_CODE_SUFFIXES = (".py", ".so", ".pyd")
_WEIGHTS_SUFFIXES = (".safetensors", ".onnx", ".pt", ".pth")
_UNUSED_BY_STAGES = ("cli", "evaluation", "report", "testing", "training")
_SETTLED_NS = 2 * 10**9  # the coarsest file times in use


def digest(*parts: Any) -> str:
    """Hash arrays and plain data."""
    hashed = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        hashed.update(json.dumps([part.shape, part.dtype.str] if is_array else part, default=str).encode())
        hashed.update(part.tobytes() if is_array else b"\0")
    return hashed.hexdigest()


def file_state(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def file_digest(path: Path) -> str:
    """Hash a file's content: once, unless it changes or is so new that a change might not show in its times."""
    state = file_state(path)
    return _digest_in_state(path.absolute(), state) if time.time_ns() - state[0] > _SETTLED_NS else fingerprint([path])


@functools.lru_cache(1 << 17)
def _digest_in_state(path: Path, state: tuple[int, ...]) -> str:
    return fingerprint([path])


class Identities:
    """Remembers each plugin's digest, so that a worker uses those of the program that sent it."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], str] = {}

    @functools.cached_property
    def _ours(self) -> str:
        return digest(_package_code("trackweave"), _versions("trackweave"))

    def of_plugin(self, entry: Entry) -> str:
        key = entry.kind, entry.package, entry.name
        if key not in self._known:
            code = _installed_code(entry) if entry.entry_point else _script_code(entry.target)
            self._known[key] = digest(key, entry.target.version, code, self._ours)
        return self._known[key]

    def of_stage(self, spec: StageSpec) -> str:
        return digest(self.of_plugin(spec.entry), spec.parameters, [self.of_stage(cost) for cost in spec.costs])


def _installed_code(entry: Entry) -> list[Any]:
    packages = {base.__module__.partition(".")[0] for base in entry.target.__mro__ if issubclass(base, Stage)}
    return [_versions(entry.package), *map(_package_code, sorted(packages - {"trackweave"}))]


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


def _package_code(name: str) -> str:
    """Hash the code and the weights in a package."""
    weights = [file_digest(file) for file in _package_files(name, _WEIGHTS_SUFFIXES)]
    return digest(_imported_code(name), weights)


@functools.cache
def _imported_code(name: str) -> str:
    """A process goes on with the code that it imported. If that was edited since, it matches nothing."""
    files = _package_files(name, _CODE_SUFFIXES)
    modules = [module for key, module in sys.modules.copy().items() if key.partition(".")[0] == name]
    if any(_is_outdated(module) for module in modules if Path(getattr(module, "__file__", None) or "") in files):
        return uuid.uuid4().hex
    return digest([(file.name, file_digest(file)) for file in files])


def _package_files(name: str, suffixes: tuple[str, ...]) -> list[Path]:
    module = sys.modules.get(name)
    folders = [Path(folder) for folder in getattr(module, "__path__", ())]
    files = [file for folder in folders for file in folder.rglob("*")] or [
        Path(getattr(module, "__file__", None) or "")
    ]
    if name == "trackweave":
        files = [file for file in files if file.relative_to(folders[0]).parts[0] not in _UNUSED_BY_STAGES]
    return sorted(file for file in files if file.suffix in suffixes and file.is_file())


def _is_outdated(module: ModuleType) -> bool:
    """Whether the source is newer than the bytecode that Python wrote or checked when importing it."""
    compiled = Path(getattr(module.__spec__, "cached", None) or "")
    if not compiled.is_file() or sys.dont_write_bytecode or str(module.__file__).startswith(LIBRARY_FOLDERS):
        return False
    return Path(str(module.__file__)).stat().st_mtime_ns > compiled.stat().st_mtime_ns


def _script_code(plugin: type) -> str:
    """A script has no version, and a notebook no file, so hash the code itself with the values that it refers to."""
    stream = io.BytesIO()
    try:
        _CodePickler(stream).dump(plugin)
    except Exception:  # something that cannot be examined may differ from run to run
        return uuid.uuid4().hex
    return hashlib.sha256(stream.getbuffer()).hexdigest()


class _CodePickler(pickle.Pickler):
    """Writes bytes to hash, never to load: the user's own classes and functions by value, a library's by name."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            constants = [sorted(map(repr, item)) if type(item) is frozenset else item for item in value.co_consts]
            return tuple, (value.co_code, constants, value.co_names)
        if isinstance(value, ModuleType):
            return tuple, (value.__name__, _library_version(value.__name__) or _module_values(value))
        if isinstance(value, staticmethod | classmethod | property | functools.cached_property):
            return tuple, tuple(getattr(value, name, None) for name in ("__func__", "fget", "func"))
        if hasattr(type(value), "py_func") or hasattr(type(value), "cache_info"):  # numba's and functools' wrappers
            return tuple, (value.__wrapped__,)
        if not isinstance(value, type | FunctionType) or value is tuple:
            return NotImplemented
        if version := _library_version(value.__module__):
            return tuple, (value.__module__, value.__qualname__, version)
        # As the third item, which is written after the object is remembered, contents may refer back to it.
        return tuple, (), _class_contents(value) if isinstance(value, type) else _function_contents(value)


def _class_contents(owner: type) -> list[Any]:
    members = {
        name: member
        for name, member in vars(owner).items()
        if name not in ("_abc_impl", "__slotnames__", "__firstlineno__", "__dataclass_fields__", "__dataclass_params__")
        and not (inspect.isgetsetdescriptor(member) or inspect.ismemberdescriptor(member))
    }
    return [owner.__bases__, members]


def _function_contents(function: FunctionType) -> list[Any]:
    names = dict.fromkeys(_names_in(function.__code__))
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, cells, used]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _module_values(module: ModuleType) -> list[Any]:
    return [_package_code(module.__name__.partition(".")[0])] + [
        (name, value) for name, value in vars(module).items() if isinstance(value, bool | int | float | str)
    ]


def _library_version(module_name: str | None) -> str | None:
    """None for the user's own modules."""
    name = (module_name or "").partition(".")[0]
    package = sys.modules.get(name)
    is_installed = (getattr(package, "__file__", None) or "").startswith(LIBRARY_FOLDERS)
    if name != "__main__" and (is_installed or name == "trackweave" or name in sys.stdlib_module_names):
        return str(getattr(package, "__version__", "unknown"))
    return None
