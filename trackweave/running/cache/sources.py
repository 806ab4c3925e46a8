"""The files and hub models that a stage reads, so that its tape is dropped when one of them changes."""

import functools
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from trackweave.core.recipe.graph import StageSpec
from trackweave.running.cache.identity import LIBRARY_FOLDERS, digest, file_digest, file_state

MOST_FILES = 10_000
_HUB_FOLDER = re.compile(r"(.*?)(?:\.locks.)?models--([\w.-]+)")
_NOT_DATA = (*LIBRARY_FOLDERS, "/dev/", "/etc/", "/proc/", "/sys/")
_LOGINS = ("token", "stored_tokens", ".netrc", "_netrc")  # the hub's client opens these, and no result depends on them
_HUB, _IN_SEQUENCE, _PATH = "hub:", "sequence:", "path:"


class _Thread(threading.local):
    reading: "Reading | None" = None


_thread = _Thread()


@functools.cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _thread.reading is not None and not isinstance(arguments[0], int):
            _thread.reading.opened(os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))

    sys.addaudithook(hear)


class Reading:
    """Collects the paths that parameters name, since native code opens files unseen, and those that Python opens."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._states: dict[str, object] = {}
        self._written: set[Path] = set()
        self._own_folders: tuple[str, ...] = ()

    def named_by(self, spec: StageSpec) -> None:
        package = sys.modules.get(spec.plugin.__module__.partition(".")[0])
        self._own_folders += tuple(getattr(package, "__path__", ()))
        for text in _texts(spec.parameters):
            self._add(_PATH + text)
            if self._folder and not Path(text).is_absolute():
                self._add(_IN_SEQUENCE + text)

    @contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        outer, _thread.reading = _thread.reading, self
        try:
            yield
        finally:
            _thread.reading = outer

    def opened(self, name: str, to_write: bool) -> None:
        path = Path(name).absolute()
        if hub := _HUB_FOLDER.match(str(path)):
            self._states[f"{_HUB}{hub[1]}models--{hub[2]}"] = None
        elif to_write:
            self._written.add(path)
        elif self._is_data(path):
            inside = self._folder and path.is_relative_to(self._folder.absolute())
            self._add(_IN_SEQUENCE + os.path.relpath(path, self._folder) if inside else _PATH + name)

    def sources(self, states: "States") -> dict[str, str]:
        """Each source's digest. A file that the stage writes, such as a log, is no source."""
        found = {}
        for source, state in self._states.items():
            if source.startswith(_HUB):
                found[source] = states.of(source, self._folder)
            elif (path := _path_of(source, self._folder)).absolute() not in self._written:
                found[source] = states.of(source, self._folder)
                if state != self._state_of(source):
                    raise OSError(f"{path} changed while it was in use")
        return found

    def _is_data(self, path: Path) -> bool:
        """Libraries' files count through their versions, and the system's not at all."""
        is_foreign = str(path).startswith(_NOT_DATA) and not str(path).startswith(self._own_folders)
        return not (is_foreign or path.name in _LOGINS or "__pycache__" in path.parts or os.path.isdir(path))  # noqa: PTH112

    def _add(self, source: str) -> None:
        if source not in self._states:
            self._states[source] = self._state_of(source)

    def _state_of(self, source: str) -> object:
        return [file_state(file) for file in _files_at(_path_of(source, self._folder))]


class States:
    """The present state of sources. The hub is asked once about each model."""

    def __init__(self) -> None:
        self._revisions: dict[str, str] = {}

    def of(self, source: str, folder: Path | None) -> str:
        if not source.startswith(_HUB):
            return digest([file_digest(file) for file in _files_at(_path_of(source, folder))])
        if source not in self._revisions:
            self._revisions[source] = _revision(Path(source.removeprefix(_HUB)))
        return self._revisions[source]

    def unchanged(self, sources: dict[str, str], folder: Path | None) -> bool:
        try:
            return all(self.of(source, folder) == state for source, state in sources.items())
        except OSError:
            return False


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str) and value:
        yield value


def _path_of(source: str, folder: Path | None) -> Path:
    kind, _, name = source.partition(":")
    return (folder or Path()) / name if f"{kind}:" == _IN_SEQUENCE else Path(os.path.expanduser(name))  # noqa: PTH111


def _files_at(path: Path) -> list[Path]:
    """os.path's tests take any text, where Path's raise for a long one."""
    if os.path.isdir(path):  # noqa: PTH112
        files = sorted(filter(Path.is_file, islice(path.rglob("*"), MOST_FILES + 1)))
        if len(files) >= MOST_FILES:
            raise OSError(f"{path} holds too many files to keep track of")
        return files
    beside = [f"{path}.data", f"{path}_data"] if path.suffix.lower() == ".onnx" else []  # a large model's weights
    return [Path(file) for file in (str(path), *beside) if os.path.isfile(file)]  # noqa: PTH113


def _revision(folder: Path) -> str:
    """The commit that loading the model would now give: the hub's newest or, offline, the one that was downloaded."""
    with suppress(Exception):
        from huggingface_hub import hf_hub_download

        hf_hub_download(folder.name.removeprefix("models--").replace("--", "/"), "config.json", cache_dir=folder.parent)
    newest = folder / "refs" / "main"
    return newest.read_text() if newest.is_file() else ""
