import numpy as np
import pytest

from tests.running.detectors import command
from trackweave import Tracker, TrackweaveError
from trackweave.models.reid.calibration import STANDARD, Distances, read_calibration, write_calibration
from trackweave.testing.scenes import make_scene

A, B, C = ([x, 100, x + 50, 200, 0.9] for x in (100, 400, 700))
ALIKE = np.column_stack([np.eye(3), np.full(3, 2)])  # strangers lie only 0.2 apart


def test_medians_land_on_the_standard_ones_and_order_is_kept():
    mapped = Distances(0.05, 0.2).standardised(np.array([0, 0.05, 0.2, 0.4, 1.9, np.nan]))
    assert mapped[:3] == pytest.approx([0, STANDARD.same, STANDARD.different])
    assert (np.diff(mapped[:5]) > 0).all() and np.isnan(mapped[5])


@pytest.mark.parametrize(("calibration", "expected"), [("none", 2), ("stored", 2), ("auto", 3), ("file", 3)])
def test_calibration_keeps_a_stranger_from_taking_a_lost_id(tmp_path, calibration, expected):
    if calibration == "file":
        calibration = str(tmp_path / "alike.json")
        write_calibration(tmp_path / "alike.json", {"plain": Distances(0.05, 0.2)}, "alike")
    tracker = Tracker("ghost", {"appearance.calibration": calibration})
    for count in (2, 2, 2, 1):
        tracker.update([A, B][:count], embeddings=ALIKE[:count])
    assert tracker.update([A, C], embeddings=ALIKE[[0, 2]]).ids.tolist() == [1, expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1", "not a file that"),
        ('{"format": 9}', "format version 9"),
        ('{"format": 1}', "no distances"),
        ('{"format": 1, "distances": {"plain": {"same": 0.2}}}', "'same' and 'different'"),
        ('{"format": 1, "distances": {"plain": {"same": 0.5, "different": 0.2}}}', "same < different"),
    ],
)
def test_a_wrong_file_is_named(tmp_path, text, message):
    (tmp_path / "wrong.json").write_text(text)
    with pytest.raises(TrackweaveError, match=rf"wrong\.json.*{message}"):
        read_calibration(tmp_path / "wrong.json")


def test_another_models_calibration_is_refused(tmp_path):
    write_calibration(tmp_path / "other.json", {"plain": Distances(0.05, 0.2)}, "timm:resnet18")
    with pytest.raises(TrackweaveError, match="measured with timm:resnet18, but the model is reid-person"):
        Tracker("ghost", {"appearance.calibration": str(tmp_path / "other.json")}).stage("appearance")


def test_calibrating_on_footage_finds_objects_nearer_to_themselves(tmp_path):
    pytest.importorskip("torch")
    make_scene("easy", 0, frames=50, fps=10).write(tmp_path / "tank", pixels="images")
    assert command("calibrate", tmp_path / "tank", "-o", tmp_path / "fish.json", "--device", "cpu") == 0
    calibration, model = read_calibration(tmp_path / "fish.json")
    assert set(calibration) == {"plain", "adapted"}
    assert all(distances.same < 0.7 * distances.different for distances in calibration.values())
    assert model == "reid-person"


def test_too_little_footage_is_refused(tmp_path, capsys):
    pytest.importorskip("torch")
    make_scene("easy", 0, frames=5).write(tmp_path / "tank", pixels="images")
    assert command("calibrate", tmp_path / "tank", "-o", tmp_path / "fish.json") == 1
    assert "this footage gives 0" in capsys.readouterr().err
    assert not (tmp_path / "fish.json").exists()
