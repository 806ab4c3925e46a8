"""Reads YAML into plain data that remembers the file and line of every key."""

import functools
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, MappingNode, Node, SequenceNode, YAMLError

from trackweave.core.errors import RecipeError

MAX_BYTES = 128 * 1024
MAX_DEPTH = 16
MAX_VALUES = 20_000  # counted after aliases are expanded

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


class Place(NamedTuple):
    """Where something was written."""

    source: str
    line: int | None = None
    folder: Path | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}, line {self.line}"


class Section(dict[Any, Any]):
    """A mapping whose keys know their `Place`."""

    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.places: dict[Any, Place] = {}

    def put(self, key: Any, value: Any, place: Place) -> None:
        self[key], self.places[key] = value, place

    def place_of(self, key: Any) -> Place:
        return self.places.get(key, self.place)

    def with_lower_keys(self) -> "Section":
        lowered = Section(self.place)
        for key, value in self.items():
            if str(key).lower() in lowered:
                raise RecipeError(f"{self.place_of(key)}: '{key}' is given twice")
            lowered.put(str(key).lower(), value, self.place_of(key))
        return lowered


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise RecipeError(f"cannot read the recipe {path}: {error.strerror}") from None
    return parse_document(content, Place(str(path), folder=path.parent))


def parse_document(content: bytes | str, origin: Place) -> Any:
    """Parse YAML 1.2. It is only ever data: a tag that names a Python object is refused."""
    if len(content) > MAX_BYTES:
        raise RecipeError(f"{origin}: a recipe may hold at most {MAX_BYTES // 1024} KiB")
    try:
        return locate(_compose(content), origin)
    except RecursionError:
        raise RecipeError(f"{origin}: {_TOO_DEEP}") from None
    except YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        place = origin._replace(line=mark.line + 1) if mark else origin
        hint = " (indent with spaces, not tabs)" if "\\t" in problem else ""
        raise RecipeError(f"{place}: this is not valid YAML: {problem}{hint}") from None


@functools.lru_cache(64)
def _compose(content: bytes | str) -> Node | None:
    return YAML(typ="safe", pure=True).compose(content)


def locate(value: Any, origin: Place) -> Any:
    """Copy YAML nodes or Python data into `Section`s, lists and scalars, within the limits."""
    return _Copier(origin).copy(value, 0)


class _Copier:
    def __init__(self, origin: Place) -> None:
        self.origin, self.values = origin, 0

    @functools.cached_property
    def constructor(self) -> Any:
        return YAML(typ="safe", pure=True).constructor

    def place(self, value: Any) -> Place:
        in_file = isinstance(value, Node) and self.origin.folder is not None
        return self.origin._replace(line=value.start_mark.line + 1) if in_file else self.origin

    def copy(self, value: Any, depth: int) -> Any:
        self.values += 1
        if depth > MAX_DEPTH:
            raise RecipeError(f"{self.place(value)}: {_TOO_DEEP}")
        if self.values > MAX_VALUES:
            raise RecipeError(f"{self.place(value)}: it has more than {MAX_VALUES:,} values, counting aliases in full")
        if isinstance(value, MappingNode | Mapping):
            return self.copy_mapping(value, depth)
        if isinstance(value, SequenceNode | list | tuple):
            return [self.copy(item, depth + 1) for item in (value.value if isinstance(value, Node) else value)]
        if not isinstance(value, Node):
            return str(value) if isinstance(value, Path) else value
        if str(value.tag).endswith(":timestamp"):
            return value.value
        try:
            return self.constructor.construct_object(value)
        except (ValueError, KeyError):
            raise RecipeError(f"{self.place(value)}: cannot read the value '{value.value[:40]}'") from None

    def copy_mapping(self, mapping: Any, depth: int) -> Section:
        section, merged = Section(self.place(mapping)), []
        for key, value in mapping.value if isinstance(mapping, Node) else mapping.items():
            place, content = self.place(key), self.copy(value, depth + 1)
            if isinstance(key, Node) and str(key.tag).endswith(":merge"):
                merged += content if isinstance(content, list) else [content]
                continue
            name = self.copy(key, depth + 1)
            if not isinstance(name, str | int):
                raise RecipeError(f"{place}: a key must be a name")
            if name in section:
                raise RecipeError(f"{place}: '{name}' is given twice (first at {section.place_of(name)})")
            section.put(name, content, place)
        for base in merged:
            if not isinstance(base, Section):
                raise RecipeError(f"{section.place}: '<<' can only merge mappings")
            for name in (name for name in base if name not in section):
                section.put(name, base[name], base.place_of(name))
        return section


def to_yaml(data: Any) -> str:
    """Write plain data as YAML, in its own order."""
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = None, 4096
    writer.representer.sort_base_mapping_type_on_output = False
    writer.representer.ignore_aliases = lambda data: True
    writer.dump(data, text)
    return text.getvalue()
