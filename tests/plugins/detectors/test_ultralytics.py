"""Ultralytics is no dependency even of the tests. benchmarks/ultralytics_exports.py checks against the real one."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import trackweave
from tests.core.ultralytics_double import result
from trackweave.running.settings import Settings

IMAGE = np.zeros((240, 320, 3), np.uint8)


class YOLO:
    """Sees a sure dog and a faint person."""

    def __init__(self, path):
        self.names, self.task = {0: "person", 1: "dog"}, path.read_text()

    def predict(self, images, conf=0.25, **_):
        rows = np.array([[10, 10, 50, 90, 0.9, 1], [100, 10, 150, 90, 0.15, 0]])
        return [result(rows[rows[:, 4] > conf], image) for image in images]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ultralytics", SimpleNamespace(YOLO=YOLO))
    monkeypatch.setenv("ULTRALYTICS_SAFE_LOAD", "1")
    (tmp_path / "best.PT").write_text("detect")
    return tmp_path / "best.PT"


def tracker(path, **options):
    return trackweave.Tracker(Settings.of("sort", detector=str(path), **options).recipe)


def test_a_pt_file_gives_its_classes_and_its_weak_boxes(model):
    dogs = tracker(model, classes="dog")
    assert dogs.update(image=IMAGE).classes.tolist() == [1]
    assert dogs.stage("detector").detect_batch([IMAGE])[0][0][:, 4] == pytest.approx([0.9, 0.15])


def test_what_is_wrong_is_named(model, monkeypatch):
    with pytest.raises(trackweave.InputError, match=r"other\.pt does not exist"):
        tracker(model.with_name("other.pt")).update(image=IMAGE)
    model.write_text("classify")
    with pytest.raises(trackweave.InputError, match="'classify', which gives no boxes"):
        tracker(model).update(image=IMAGE)
    monkeypatch.setitem(sys.modules, "ultralytics", None)
    with pytest.raises(trackweave.InputError, match="needs the ultralytics package"):
        tracker(model).update(image=IMAGE)
