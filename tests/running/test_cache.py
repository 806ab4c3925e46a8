"""The cache, through `compare`, with stages that log each call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trackweave as tw
from tests.evaluation.data_sets import Scripted, rows_of, write_set
from tests.tooling.packages import discovered, write_package
from trackweave.models.identity import model_key

pytestmark = pytest.mark.filterwarnings("ignore::trackweave.TrackweaveWarning")

SETTINGS = {"shift": 0.0}
RECIPE = {"stages": {"detector": "listed", "camera": "still", "appearance": "colours", "memory": "gallery"}}


def log(what):
    with Path(os.environ["CALL_LOG"]).open("a") as file:
        print(what, file=file)


class Listed(tw.Detector):
    weights: str = ""

    def cache_key(self):
        return Path(self.weights or "none"), self.context.folder / "det" / "det.txt", SETTINGS

    def load(self):
        log("detector")
        self._rows = np.loadtxt(self.context.folder / "det" / "det.txt", delimiter=",")
        self._rows[:, 4:6] += self._rows[:, 2:4]
        self._rows[:, 2:6] += SETTINGS["shift"]
        self.class_names = ["fish"]

    def detect(self, frame):
        rows = self._rows[self._rows[:, 0] == frame.number, 2:7]
        return np.column_stack([rows, np.zeros(len(rows))])


class Still(tw.Camera):
    def cache_key(self):
        return ()

    def estimate(self, frame):
        log("camera")
        return None if frame.number % 5 == 1 else [[1, 0, frame.image.mean() / 100], [0, 1, 0]]


class Colours(tw.Appearance):
    def cache_key(self):
        return ()

    def describe(self, frame, boxes):
        log("appearance")
        x, y = np.clip((boxes[:, :2] + boxes[:, 2:]) / 2, 0, 179).astype(int).T
        return frame.image[y, x] - 100.0


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("tanks"), 1, "images", frames=12, embeddings=False)


@pytest.fixture
def tanks(original, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACKWEAVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "calls"))
    return shutil.copytree(original, tmp_path / "tanks")


@pytest.fixture(autouse=True)
def register():
    with Scripted() as register:
        for plugin in (Listed, Still, Colours):
            register(plugin.__name__.lower(), plugin)
        yield register


def run(data, overrides=None, swaps=None, **options):
    """The comparison, and the kinds of stage that really worked."""
    calls = Path(os.environ["CALL_LOG"])
    calls.write_text("")
    comparison = tw.compare(data, RECIPE, swaps, {"detector.use": "listed", **(overrides or {})}, **options)
    return comparison, set(calls.read_text().split())


def entries(tanks):
    return sorted((tanks.parent / "cache").glob("*/*.npz"))


EVERYTHING = {"detector", "camera", "appearance"}


@pytest.mark.parametrize("options", [{}, {"detect_every": 2, "classes": "fish"}])
def test_shared_work_is_done_once_and_changes_nothing(tanks, options):
    swaps = {"association.max_cost": [0.6, 0.9], "memory.refresh": [1, 3]}
    first, worked = run(tanks, swaps=swaps, **options)
    assert worked == EVERYTHING and Path(os.environ["CALL_LOG"]).read_text().count("camera") == 12
    assert [row.cached for row in first.rows] == [set(), *[EVERYTHING] * 3]
    second, worked = run(tanks, swaps=swaps, **options)
    assert worked == set() and second.rows[0].stage_ms["camera"] == first.rows[0].stage_ms["camera"]
    assert second.rows[0].outcomes["tank-0"].tracks.class_names == {0: "fish"}
    assert rows_of(first) == rows_of(second) == rows_of(run(tanks, swaps=swaps, cache=False, **options)[0])


def test_content_counts_and_not_the_place(tanks, tmp_path):
    run(tanks)
    moved = tanks.rename(tmp_path / "moved")
    assert run(moved)[1] == set()
    first, second, *_ = sorted((moved / "tank-0" / "img1").iterdir())
    before = second.stat()
    shutil.copy(first, second)
    os.utime(second, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(moved)[1] == EVERYTHING


def test_new_weights_under_the_old_name_are_noticed(tanks, tmp_path):
    weights = tmp_path / "weights.bin"
    for content, expected in [(b"one", EVERYTHING), (b"one", set()), (b"two", EVERYTHING)]:
        weights.write_bytes(content)
        assert run(tanks, {"detector.weights": str(weights)})[1] == expected


def test_any_file_in_the_key_is_noticed(tanks):
    run(tanks)
    file = tanks / "tank-0" / "det" / "det.txt"
    file.write_text("".join(file.read_text().splitlines(keepends=True)[3:]))
    comparison, worked = run(tanks)
    assert worked == EVERYTHING and rows_of(comparison) == rows_of(run(tanks, cache=False)[0])


def test_a_new_version_or_key_is_noticed(tanks, register, monkeypatch):
    run(tanks)
    monkeypatch.setattr(Colours, "version", "2")
    assert run(tanks)[1] == {"appearance"}
    monkeypatch.setattr(Still, "cache_key", lambda self: "another")
    assert run(tanks)[1] == {"camera"}
    monkeypatch.setitem(SETTINGS, "shift", 1.0)
    assert run(tanks)[1] == EVERYTHING


def test_an_installed_plugin_is_cached_between_programs_until_it_is_edited(tanks, tmp_path):
    def install(warp):
        code = f"""import trackweave
class Steady(trackweave.Camera):
    def cache_key(self): return ()
    def estimate(self, frame): return {warp}
"""
        write_package(tmp_path, "steady", [("camera", "steady", "Steady")], code)

    check = "import trackweave as tw; print(*tw.compare('tanks', 'sort', {'camera': ['steady']}).rows[0].cached)"

    def cached_in_another_program():
        return subprocess.check_output([sys.executable, "-c", check], cwd=tmp_path, text=True).split()

    install(None)
    with discovered(tmp_path):
        assert tw.compare(tanks, "sort", {"camera": ["steady"]}).rows[0].cached == set()
    assert cached_in_another_program() == ["camera"]
    install([[1, 0, 1], [0, 1, 0]])
    assert cached_in_another_program() == []


def test_a_new_revision_of_a_hub_model_is_noticed(monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    upstream = {"org/name": "aaa"}
    monkeypatch.setattr(hub, "hf_hub_download", lambda name, file: f"snapshots/{upstream[name]}/{file}")
    assert model_key("org/name") == ("org/name", "aaa")
    upstream["org/name"] = "bbb"
    assert model_key("org/name") == ("org/name", "bbb")


class Centred(Colours):
    """Its vectors depend on which boxes are described together."""

    def cache_key(self):
        return ()

    def is_separable(self):
        return False

    def describe(self, frame, boxes):
        colours = super().describe(frame, boxes)
        return colours - colours.sum(axis=0) / (len(boxes) + 1)


class WholeFrame(Centred):
    def cache_key(self):
        return ()

    def of_detections(self, frame, rows):
        return super().of_detections(frame, np.flatnonzero(frame.detections.scores > 0.3))


class Following(Still):
    """Its parent's key says nothing about it."""

    def estimate(self, frame):
        log("camera")
        return [[1, 0, len(frame.tracks)], [0, 1, 0]]


@pytest.mark.parametrize(("plugin", "live"), [(Centred, True), (WholeFrame, False), (Following, True)])
def test_a_stage_whose_answer_depends_on_the_tracker_runs_live(tanks, register, plugin, live):
    register("special", plugin)
    overrides = {plugin.kind: "special", "association.min_score": 0.85, "memory.min_score": 0.85}
    run(tanks, overrides)
    comparison, worked = run(tanks, overrides)
    assert (plugin.kind in worked) == live
    assert rows_of(comparison) == rows_of(run(tanks, overrides, cache=False)[0])


class Undeclared(Listed):
    def detect(self, frame):
        self.seen = frame.number
        return super().detect(frame)


def test_a_detector_without_a_key_of_its_own_is_not_cached_nor_what_sees_its_boxes(tanks, register):
    register("undeclared", Undeclared)
    assert [run(tanks, {"detector.use": "undeclared"})[1] for _ in range(2)] == [EVERYTHING] * 2
    assert not entries(tanks)


class Declared(Undeclared):
    def cache_key(self):
        return ()


class Peeking(tw.Cost):
    needs = ("detector",)

    def cost(self, frame, pairs):
        assert self.inputs["detector"].seen == frame.number
        return np.zeros(len(pairs))


def test_a_detector_that_another_stage_reads_is_not_skipped(tanks, register):
    register("declared", Declared)
    register("peeking", Peeking)
    run(tanks, {"detector.use": "declared"})
    comparison, worked = run(tanks, {"detector.use": "declared", "association.costs": ["iou", "peeking"]})
    assert "detector" in worked and rows_of(comparison)


class Thirds(tw.Schedule):
    def is_due(self, frame):
        return frame.number % 3 == 1


class Counting(tw.Camera):
    def cache_key(self):
        return ()

    def estimate(self, frame):
        return [[1, 0, len(frame.detections)], [0, 1, 0]]


@pytest.mark.parametrize("schedule", ["thirds", "when_needed"])
def test_a_camera_sees_only_the_detections_that_a_schedule_asked_for(tanks, register, schedule):
    register("thirds", Thirds)
    register("counting", Counting)
    overrides = {"schedule": schedule, "camera": "counting"}
    assert rows_of(run(tanks, overrides)[0]) == rows_of(run(tanks, overrides, cache=False)[0])


def test_explain_uses_the_cache_and_fills_it(tanks):
    def explained(frame):
        Path(os.environ["CALL_LOG"]).write_text("")
        explanation = tw.explain(tanks / "tank-0", RECIPE, {"detector.use": "listed"}, frame=frame, id=1)
        return str(explanation), set(Path(os.environ["CALL_LOG"]).read_text().split())

    text, worked = explained(1)
    assert worked == EVERYTHING and explained(1) == (text, set())
    assert run(tanks)[1] == EVERYTHING  # eleven of the twelve frames are not enough
    assert explained(9)[1] == set()


def test_damaged_and_abandoned_files_do_no_harm(tanks):
    expected = rows_of(run(tanks)[0])
    first, second, third = entries(tanks)
    first.write_bytes(first.read_bytes()[:100])
    second.write_bytes(b"")
    content = bytearray(third.read_bytes())
    content[content.index(b"seconds") + 25] ^= 1
    third.write_bytes(content)
    abandoned = first.with_name("killed.partial.npz")
    abandoned.write_bytes(b"half")
    os.utime(abandoned, (0, 0))
    comparison, worked = run(tanks)
    assert (rows_of(comparison), worked, abandoned.exists()) == (expected, EVERYTHING, False)


def test_the_cache_stays_within_its_limit(tanks, monkeypatch):
    run(tanks)
    limit = 1.5 * sum(entry.stat().st_size for entry in entries(tanks))
    monkeypatch.setenv("TRACKWEAVE_CACHE_GB", str(limit / 1e9))
    run(tanks, swaps={"detect_every": [2, 3, 4]})
    assert sum(entry.stat().st_size for entry in entries(tanks)) <= limit
    assert run(tanks, detect_every=4)[1] == set() and run(tanks)[1] != set()


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tanks):
    (tanks.parent / "cache").write_text("a file")
    with pytest.warns(tw.TrackweaveWarning, match="cannot be written"):
        assert rows_of(run(tanks)[0])


def test_workers_do_shared_work_once_between_them(tanks):
    swaps = {"association.max_cost": [0.6, 0.7, 0.8, 0.9]}
    comparison, _ = run(tanks, swaps=swaps, jobs=2)
    assert Path(os.environ["CALL_LOG"]).read_text().count("detector") == 1
    assert rows_of(comparison) == rows_of(run(tanks, swaps=swaps, cache=False)[0])


def test_ghost_is_replayed_exactly(tanks):
    pytest.importorskip("timm")
    first, second, fresh = (tw.compare(tanks, ["ghost", "deepsort"], cache=cache) for cache in (True, True, False))
    assert [row.cached for row in second.rows] == [{"appearance"}] * 2
    assert rows_of(first) == rows_of(second) == rows_of(fresh)
