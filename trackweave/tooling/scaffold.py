"""Writes a new plugin package."""

import inspect
import re
from pathlib import Path
from typing import Any

import jinja2

import trackweave
from trackweave.core.errors import InputError, nearest
from trackweave.core.recipe.documents import to_yaml
from trackweave.core.recipe.merge import FORMAT_VERSION
from trackweave.core.recipe.resolve import load_recipe
from trackweave.core.runtime.hooks import API_VERSION
from trackweave.core.runtime.registry import kinds, registry
from trackweave.testing.host import SCENE_RECIPE, changes_to_use, is_for_scenes
from trackweave.tooling.catalogue import all_kinds

MAX_NAME = 40


class NewPackage:
    """A package with one working stage, a recipe that uses it, tests and a README.

    The kind `kind` makes a new kind of stage. One of another package's kinds gets its method to fill in.
    """

    def __init__(self, name: str, kind: str) -> None:
        self.name, self.kind = name.lower(), kind.lower()
        if self.kind not in (*kinds(), "kind"):
            raise InputError(f"'{kind}' is no kind of stage. {nearest(kind, [*kinds(), 'kind'])}")
        self.stage_kind = self.name if self.kind == "kind" else self.kind
        if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", self.name) or len(name) > MAX_NAME:
            raise InputError(
                f"'{name[:60]}' cannot name a plugin: use words of letters and digits joined by '_' or '-', "
                f"starting with a letter, and at most {MAX_NAME} characters"
            )
        if self.name in ("none", "null", "true", "false", *all_kinds()):
            raise InputError(f"'{name}' has a meaning of its own in recipes; choose another name, such as my_{name}")
        for entry in registry().entries():
            if entry.name == self.name:
                raise InputError(f"package {entry.package} already has a {entry.kind} named '{name}'; choose another")
        self.module = f"trackweave_{self.name.replace('-', '_')}"
        self.is_for_scenes = is_for_scenes(self.kind)
        self.base = SCENE_RECIPE if self.is_for_scenes else "default"
        self.compare_options = f" --detector {self.name}" if self.kind == "detector" else ""

    def write(self, folder: Path) -> None:
        files = self._files()
        if folder.exists():
            raise InputError(f"{folder} already exists; choose another name, or move it away")
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")

    def _files(self) -> dict[str, str]:
        kind = None if self.kind == "kind" else registry().find("kind", self.kind)
        foreign = kind if kind and not kind.is_built_in else None
        templates = {
            "pyproject.toml": "pyproject.toml",
            "README.md": "README.md",
            f"{self.module}/__init__.py": "entry.py",
            f"{self.module}/stage.py": f"stages/{'foreign' if foreign else self.kind}.py",
            f"tests/test_{self.module}.py": "test_scene.py" if self.is_for_scenes else "test.py",
        }
        facts = vars(self) | {
            "package": self.module.replace("_", "-"),
            "class_name": "".join(map(str.capitalize, re.split("[_-]", self.name))),
            "version": trackweave.__version__,
            "api": API_VERSION,
            "foreign": foreign,
            "arguments": foreign
            and ", ".join(inspect.signature(getattr(foreign.target, foreign.target.method)).parameters),
        }
        jinja = jinja2.Environment(
            loader=jinja2.PackageLoader("trackweave.tooling"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        files = {path: jinja.get_template(f"{template}.jinja").render(facts) for path, template in templates.items()}
        return files | {f"{self.module}/recipe.yaml": to_yaml(self._recipe())}

    def _recipe(self) -> dict[str, Any]:
        default, plugin = load_recipe(self.base), {"use": self.name}
        stages = changes_to_use(default, self.stage_kind, plugin)
        if self.kind == "backbone":
            stages |= changes_to_use(default, "appearance", plugin)
        if self.kind == "kind":
            stages |= changes_to_use(default, "cost", {"use": f"{self.name}_gap"})
        description = f"The {self.base} recipe with the {self.name} stage."
        header = {"version": FORMAT_VERSION, "name": self.name, "description": description, "extends": self.base}
        return header | {"stages": stages}
