import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
LOCK = (ROOT / "requirements.lock").read_text()
SYSTEMS = {"linux": "x86_64", "darwin": "arm64", "win32": "AMD64"}


def applying(lines, environment):
    return [one for one in map(Requirement, lines) if not one.marker or one.marker.evaluate(environment)]


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_every_dependency_has_one_pin_that_fits(python, system):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, constraints = settings["project"], settings["tool"]["uv"]["constraint-dependencies"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    environment = {"python_version": python, "python_full_version": f"{python}.0"}
    environment |= {"sys_platform": system, "platform_machine": SYSTEMS[system]}
    pins = applying([line for line in LOCK.splitlines() if not line.startswith("#")], environment)
    for wanted in applying([*project["dependencies"], *extras, *constraints], environment):
        name = canonicalize_name(wanted.name)
        versions = [specifier.version for pin in pins if pin.name == name for specifier in pin.specifier]
        assert len(versions) == 1 and versions[0] in wanted.specifier, f"{wanted}: run `python3 start.py lock`"


def test_the_lock_is_tied_to_no_index():
    assert "://" not in LOCK
