"""Finds plugins by kind and name, and imports each only when it is used."""

import functools
import importlib.metadata
import pkgutil
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import pluggy

from trackweave.core.errors import PluginError, RecipeError, TrackweaveWarning, nearest
from trackweave.core.runtime import hooks
from trackweave.core.runtime.hooks import API_VERSION, Plugin

NOT_STAGES = ("kind", "recipe", "reader", "writer")  # a plugin of any other kind is a stage
SCRIPT = "script"  # the package name of what `register` adds

Target = TypeVar("Target")


@dataclass(eq=False)
class Entry:
    """A plugin and where it came from."""

    plugin: Plugin
    entry_point: importlib.metadata.EntryPoint | None = None

    @property
    def kind(self) -> str:
        return self.plugin.kind

    @property
    def name(self) -> str:
        return self.plugin.name.lower()

    @functools.cached_property
    def package(self) -> str:
        return _package_of(self.entry_point)

    @functools.cached_property
    def package_version(self) -> str:
        return self.entry_point.dist.version if self.entry_point and self.entry_point.dist else ""

    @property
    def is_built_in(self) -> bool:
        return self.entry_point is not None and self.entry_point.module.partition(".")[0] == "trackweave"

    @functools.cached_property
    def target(self) -> Any:
        """The class, function or path. A stage is always a class."""
        try:
            target = self.plugin.target
            if isinstance(target, str) and self.kind != "recipe":
                target = pkgutil.resolve_name(target)
            if self.kind in NOT_STAGES[1:]:
                return target
            from trackweave.core.runtime.functions import as_kind, as_stage

            return as_kind(self.name, target) if self.kind == "kind" else as_stage(self.kind, target)
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"the {self.kind} '{self.name}' of package {self.package} is broken: {type(error).__name__}: {error}"
            ) from error


class Registry:
    """The installed plugins, plus those that the running script registered."""

    def __init__(self) -> None:
        self.broken: dict[str, str] = {}
        """Packages that could not be listed, each with the reason."""
        self._manager = pluggy.PluginManager("trackweave")
        self._manager.add_hookspecs(hooks)
        self._entries: dict[tuple[str, str], list[Entry]] = {}
        self._kinds: dict[str, Any] | None = None
        for entry_point in importlib.metadata.entry_points(group="trackweave"):
            try:
                self._add_package(entry_point)
            except (Exception, SystemExit) as error:
                self.broken[_package_of(entry_point)] = f"{type(error).__name__}: {error}"

    def _add_package(self, entry_point: importlib.metadata.EntryPoint) -> None:
        module = entry_point.load()
        written_for = getattr(module, "TRACKWEAVE_API", 1)
        if written_for != API_VERSION:
            raise PluginError(f"it was written for plugin API {written_for}; this trackweave has API {API_VERSION}")
        # The hook is called with one package at a time, so that one failure cannot hide the others.
        self._manager.register(module)
        try:
            listings = self._manager.hook.trackweave_plugins()
        finally:
            self._manager.unregister(module)
        if not listings:
            raise PluginError(f"{entry_point.value} has no trackweave_plugins() marked with @trackweave.hookimpl")
        entries = [Entry(Plugin(*plugin), entry_point) for listing in listings for plugin in listing]
        for entry in entries:
            self._entries.setdefault((entry.kind, entry.name), []).append(entry)

    def add(self, plugin: Plugin) -> None:
        """Add a script's plugin. Adding its name again replaces it, as happens when a notebook cell is run twice."""
        self.remove(plugin.kind, plugin.name)
        self._entries.setdefault((plugin.kind, plugin.name.lower()), []).append(Entry(plugin))

    def remove(self, kind: str, name: str) -> None:
        """Forget a script's plugin."""
        key, self._kinds = (kind, name.lower()), None
        if installed := [entry for entry in self._entries.pop(key, []) if entry.entry_point]:
            self._entries[key] = installed

    def entries(self, kind: str | None = None) -> list[Entry]:
        return [entry for key in sorted(self._entries) if kind in (None, key[0]) for entry in self._entries[key]]

    def stage_kinds(self) -> dict[str, Any]:
        """The base class of each kind of stage, by phase. Within one, trackweave's own come first, as listed."""
        if self._kinds is None:
            listed = [claimants[0] for (kind, _), claimants in self._entries.items() if kind == "kind"]
            found = {}
            for entry in sorted(listed, key=lambda entry: not entry.is_built_in):
                with suppress(PluginError):  # `trackweave plugins` says why
                    found[entry.name] = self.find("kind", entry.name).target
            self._kinds = dict(sorted(found.items(), key=lambda item: item[1].phase))
        return self._kinds

    def names(self, kind: str) -> list[str]:
        return sorted(name for entry_kind, name in self._entries if entry_kind == kind)

    def clashes(self) -> list[list[Entry]]:
        """The groups of plugins that claim one name."""
        return [claimants for claimants in self._entries.values() if len(claimants) > 1]

    def kinds_of(self, name: str) -> list[str]:
        return [kind for kind, entry_name in self._entries if entry_name == name.lower().rpartition("/")[2]]

    def default(self, kind: str) -> str | None:
        defaults = [entry for entry in self.entries(kind) if entry.plugin.default]
        return max(defaults, key=lambda entry: entry.is_built_in).name if defaults else None

    def find(self, kind: str, name: str) -> Entry:
        """Look up `name`, or `package/name` where several packages claim it."""
        package, _, short_name = name.lower().rpartition("/")
        claimants = self._entries.get((kind, short_name), [])
        if package:
            claimants = [entry for entry in claimants if entry.package.lower() == package]
        if not claimants:
            broken = "".join(f" Package {name} could not be loaded: {why}." for name, why in self.broken.items())
            raise RecipeError(f"there is no {kind} named '{name}'. {nearest(name, self.names(kind))}{broken}")
        if len(claimants) == 1:
            return claimants[0]
        choices = " or ".join(f"'{entry.package}/{entry.name}'" for entry in claimants)
        clash = f"several packages have a {kind} named '{name}': write {choices}"
        for entry in claimants:
            if entry.is_built_in:  # installing a package must not break the built-in recipes
                warnings.warn(f"{clash}. Using trackweave's own.", TrackweaveWarning, stacklevel=2)
                return entry
        raise PluginError(clash)


def _package_of(entry_point: importlib.metadata.EntryPoint | None) -> str:
    if entry_point is None:
        return SCRIPT
    return entry_point.dist.name if entry_point.dist else entry_point.name


@functools.cache
def registry() -> Registry:
    return Registry()


def kinds() -> dict[str, Any]:
    """The base class of each kind of stage, in running order."""
    return registry().stage_kinds()


def register(name: str, kind: str | None = None) -> Callable[[Target], Target]:
    """Decorator that makes a stage class, or a plain function of the given `kind`, usable by name in this process.

    With `kind="kind"`, the class is the base of a new kind of stage.
    """

    def add(target: Target) -> Target:
        its_kind = kind or getattr(target, "kind", None)
        if its_kind is None:
            raise PluginError(f"say which kind '{name}' is, as in register('{name}', kind='cost')")
        plugin = Plugin(its_kind, name, target)
        _ = Entry(plugin).target  # a mistake shows here, not at its first use
        registry().add(plugin)
        return target

    return add
