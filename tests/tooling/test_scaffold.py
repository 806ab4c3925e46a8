"""Builds and installs a new package of every kind, and the example, then uses them as their authors would."""

import contextlib
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.running.detectors import command
from tests.tooling.packages import discovered
from trackweave.core.runtime.registry import kinds
from trackweave.testing import make_scene
from trackweave.testing.host import is_for_scenes

EXAMPLE = Path(__file__).parents[2] / "examples" / "trackweave-ground-plane"
KINDS = [*kinds(), "kind"]

# pip would start three processes for each package.
BUILD_WHEELS = """
import os, sys
from setuptools import build_meta
wheels, *folders = sys.argv[1:]
for folder in folders:
    os.chdir(folder)
    build_meta.build_wheel(wheels)
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    home = tmp_path_factory.mktemp("author")
    with contextlib.chdir(home):
        for kind in KINDS:
            assert command("new-plugin", f"my-{kind}", "--kind", kind) == 0
    shutil.copytree(EXAMPLE, home / "example", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    python("-c", BUILD_WHEELS, home / "wheels", *home.iterdir())
    options = ["--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check", "--target", home / "site"]
    python("-m", "pip", "install", *options, *(home / "wheels").iterdir())
    make_scene("easy", frames=10, objects=3, size=(320, 180)).write(home / "scene", "images")
    return home


@pytest.fixture
def home(built):
    with discovered(built / "site") as registry:
        assert not registry.broken
        yield built


@pytest.mark.parametrize("folder", [*(f"my-{kind}" for kind in KINDS), "example"])
def test_the_installed_package_passes_its_own_tests(home, folder):
    (file,) = (home / folder / "tests").glob("test_*.py")
    tests = [test for name, test in runpy.run_path(str(file)).items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        test()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not is_for_scenes(kind)])
def test_it_tracks_by_name_from_yaml(home, tmp_path, kind):
    (tmp_path / "mine.yaml").write_text(f"extends: my-{kind}")
    detector = ["--detector", "my-detector"] if kind == "detector" else []
    assert command("track", home / "scene", "-r", tmp_path / "mine.yaml", "-o", tmp_path / "out.txt", *detector) == 0
    assert {line.split(",")[1] for line in (tmp_path / "out.txt").read_text().splitlines()} == {"1", "2", "3"}
    assert f"use: my-{kind}" in (tmp_path / "out.txt.run.yaml").read_text()


def test_the_commands_of_its_readme_end_in_a_row_of_compare(home, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = (home / "my-cost" / "README.md").read_text().splitlines()
    check, compare = (line.split()[1:] for line in lines if line.startswith("trackweave "))
    assert command(*check, "--frames", 8) == 0
    capsys.readouterr()
    assert command(*compare) == 0
    assert "my-cost" in capsys.readouterr().out


def test_a_stage_of_another_packages_kind_gets_its_base_and_its_method(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert command("new-plugin", "sonar", "--kind", "my-kind") == 0
    stage = runpy.run_path("sonar/trackweave_sonar/stage.py")["Sonar"]
    assert issubclass(stage, kinds()["my-kind"]) and "measure" in vars(stage)
    assert '"trackweave-my-kind"]' in Path("sonar/pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("mine", "motoin", "Did you mean 'motion'"),
        ("a/b", "cost", "cannot name a plugin"),
        ("3d", "cost", "cannot name a plugin"),
        ("None", "cost", "meaning of its own"),
        ("kalman", "motion", "already has a motion named 'kalman'"),
        ("taken", "cost", "already exists"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, monkeypatch, capsys, name, kind, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    assert command("new-plugin", name, "--kind", kind) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]
