"""The code in the docs runs. A page's blocks run in order, in one folder and one namespace."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import trackweave
from tests.core import ultralytics_double
from tests.evaluation.data_sets import write_set
from tests.running.detectors import command
from tests.tooling.packages import discovered
from trackweave.cli.main import app
from trackweave.models.coco_classes import COCO_CLASSES
from trackweave.plugins.detectors.hub import HubDetector
from trackweave.testing import make_scene

ROOT = Path(__file__).parents[1]
PAGES = {
    "README.md": {"python"},
    "docs/analysis.md": {"python", "yaml"},
    "docs/cameras.md": {"python", "bash"},
    "docs/counting-tutorial.md": {"python", "bash"},
    "docs/api.md": {"python"},
    "docs/architecture.md": {"python"},
    "docs/explain.md": {"python"},
    "docs/fast.md": {"yaml"},
    "docs/migrating.md": {"python", "yaml"},
    "docs/postprocessing.md": {"python", "yaml"},
    "docs/recipes.md": {"python", "yaml", "bash"},
    "docs/shapes.md": {"python", "yaml"},
    "docs/writing-plugins.md": {"python"},  # its commands install a package, which the tests of new-plugin cover
}
RELEASED = sorted((ROOT / "tests" / "core" / "released").glob("*-docs/*.txt"))
SHORTER = {"trials=200": "trials=4", ", jobs=2": "", "frames=90": "frames=4", "frames=150": "frames=2"}


@pytest.fixture(autouse=True)
def readers_folder(tmp_path, monkeypatch):
    """Has street.mp4, its detections as street.txt, and stand-ins for the detectors that would be downloaded."""
    scene = make_scene("easy", frames=5, size=(320, 180))
    scene.write_video(tmp_path / "street.mp4")
    (scene.write(tmp_path / "street") / "det" / "det.txt").rename(tmp_path / "street.txt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "ultralytics", ultralytics_double)
    monkeypatch.setattr(HubDetector, "load", lambda self: setattr(self, "class_names", COCO_CLASSES))
    monkeypatch.setattr(HubDetector, "detect_batch", lambda self, images: [scene.frames[0].detections] * len(images))
    with discovered():
        yield


def run_yaml(code):
    """A recipe must load. One that starts with `# NAME.yaml` is then there for later blocks."""
    named = re.match(r"# (\w+\.yaml)", code)
    path = Path(named[1] if named else "unnamed.yaml")
    path.write_text(code, encoding="utf-8")
    trackweave.load_recipe(path)


def run_bash(code):
    for line in code.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "trackweave" and command(*arguments) == 0, line


@pytest.mark.parametrize("page", PAGES)
def test_the_code_blocks_run(page):
    text, namespace = (ROOT / page).read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = [block for block in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.M | re.S) if block[1] in PAGES[page]]
    assert blocks
    for block in blocks:
        language, code = block.groups()
        if language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback points into the page
            exec(compile(lines_above + code, ROOT / page, "exec"), namespace)
        else:
            {"yaml": run_yaml, "bash": run_bash}[language](code)


def parse_commands(code):
    """Their files are not here, but every command and option must still exist and take these values."""
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True) or [""]
        found = typer.main.get_command(app)
        while program == "trackweave" and hasattr(found, "commands"):
            found = found.commands[arguments.pop(0)]
        if program == "trackweave":
            found.make_context(found.name, arguments)


@pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")
@pytest.mark.parametrize("page", RELEASED, ids=lambda page: f"{page.parent.name}/{page.stem}")
def test_the_code_blocks_of_a_release_still_run(page):
    text = page.read_text(encoding="utf-8")
    shutil.copy("street.txt", "detections.txt")
    for data_set in (name for name in ("MOT17/train", "MOT17-val-half") if f'"{name}"' in text):
        (write_set(Path(data_set), 3, frames=12) / "tank-0").rename(f"{data_set}/MOT17-02")
    namespace = {"__name__": "__main__", "trackweave": trackweave, "door_url": "street.mp4", "yard_url": "street.mp4"}
    namespace |= {"tracker": trackweave.Tracker("ghost"), "detections": [[0, 0, 9, 9, 1]], "vectors": np.ones((1, 4))}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        if language == "python":
            exec(re.sub("|".join(SHORTER), lambda found: SHORTER[found[0]], code), namespace)
        else:
            (run_yaml if language == "yaml" else run_bash if page.stem == "recipes" else parse_commands)(code)
