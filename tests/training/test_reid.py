import json

import numpy as np
import pytest

from tests.running.detectors import command
from trackweave import Tracker, TrackweaveError
from trackweave.io.frames import opencv
from trackweave.testing.scenes import make_scene
from trackweave.training.settings import TrainingSettings

torch = pytest.importorskip("torch")

from trackweave.models.reid.network import SmallNetwork, load_network  # noqa: E402
from trackweave.training.checkpoints import Position, save_checkpoint  # noqa: E402
from trackweave.training.reid.augmentation import Augmenter  # noqa: E402
from trackweave.training.reid.crops import Crops, read_crops  # noqa: E402
from trackweave.training.reid.scores import retrieval_scores  # noqa: E402

TINY = ("--stages", 1, "--height", 32, "--width", 32, "--batch-size", 16, "--start", "random", "--device", "cpu")


def write_people(folder, name="{person:04}_c{camera}s1_{shot}.jpg"):
    """People in two colours, seen by two cameras."""
    random = np.random.default_rng(0)
    for person in range(12):
        clothes = np.kron(random.integers(30, 220, (2, 1, 3)), np.ones((16, 16, 1)))
        for camera, shot in np.ndindex(2, 2):
            path = folder / name.format(person=person, camera=camera, shot=shot)
            path.parent.mkdir(parents=True, exist_ok=True)
            opencv().imwrite(str(path), (clothes + random.normal(0, 8, clothes.shape)).clip(0, 255).astype(np.uint8))
    return folder


def test_trained_weights_carry_scores_and_distances_and_track(tmp_path, capsys):
    output = tmp_path / "mine.safetensors"
    people = write_people(tmp_path / "people")
    assert command("train", "reid", people, "-o", output, "--steps", 30, "--held-out", 0.34, *TINY) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["rank-1"] > 90
    losses = [float(line.split("identity ")[1].split(",")[0]) for line in printed.err.splitlines() if "% step" in line]
    assert np.mean(losses[-5:]) < 0.75 * np.mean(losses[:5])
    stage = Tracker("ghost", {"appearance.model": str(output)}).stage("appearance")
    assert stage.stored["plain"].same < stage.stored["plain"].different


@pytest.mark.parametrize("name", ["{person:04}_c{camera}s1_{shot}.jpg", "train/{person}/{camera}-{shot}.PNG"])
def test_held_out_identities_are_not_trained_on(tmp_path, name):
    training, held_out = read_crops([write_people(tmp_path, name)], (32, 32), 0.25)
    assert (str(training), str(held_out)) == ("36 crops of 9 identities", "12 crops of 3 identities")
    assert not set(training.identities) & set(held_out.identities)


def test_sequences_that_reuse_ids_give_separate_identities(tmp_path):
    for seed in (0, 1):
        make_scene("easy", seed, frames=12, objects=3).write(tmp_path / f"tank{seed}", pixels="images")
    training, held_out = read_crops([tmp_path], (32, 32), 0.3)
    assert (len(set(training.identities)), len(set(held_out.identities))) == (4, 2)
    assert len(set(held_out.views)) == 2


def test_photos_add_an_identity_for_each_object(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    opencv().imwrite(str(photos / "a.png"), np.zeros((100, 200, 3), np.uint8))
    (photos / "a.txt").write_text("0 0.25 0.5 0.3 0.5\n1 0.75 0.5 0.3 0.5\n0 0.5 0.5 0.01 0.01\n")
    training, _ = read_crops([write_people(tmp_path / "people")], (32, 32), 0.25, [photos])
    assert str(training) == "38 crops of 11 identities"


def test_the_masks_say_where_the_object_and_the_one_in_front_are():
    pixels = np.zeros((2, 64, 32, 4), np.uint8)
    pixels[0, ..., 0] = pixels[1, ..., 2] = 200  # one is red, the other blue
    pixels[..., 3] = 255
    torch.manual_seed(0)
    seen = Augmenter(pixels.repeat(2, 0), np.array([0, 0, 1, 1]), (32, 16), "cpu")(torch.tensor([0] * 32 + [2] * 32))
    is_red = seen.crops[:32, :1] > seen.crops[:32, 2:]
    assert is_red[seen.inside[:32] == 1].float().mean() > 0.98
    assert is_red[seen.in_front[:32] == 1].float().mean() < 0.02
    assert 0.03 < seen.in_front.mean() < 0.3


def test_a_network_learns_from_a_teacher_alone_which_is_asked_once(tmp_path, capsys):
    people, output = write_people(tmp_path / "people"), tmp_path / "pupil.safetensors"
    arguments = "train", "reid", people, "-o", output, "--identity-weight", 0, "--overwrite", *TINY
    assert command(*arguments) == 1
    assert "Add a --teacher" in capsys.readouterr().err
    assert command(*arguments, "--teacher", "reid-person", "--steps", 40) == 0
    losses = [float(line.split("teacher ")[1]) for line in capsys.readouterr().err.splitlines() if "% step" in line]
    assert np.mean(losses[-5:]) < 0.9 * np.mean(losses[:5])
    (kept,) = tmp_path.glob("pupil.teacher-*.npy")
    written = kept.stat().st_mtime_ns
    assert command(*arguments, "--teacher", "reid-person", "--steps", 1) == 0
    assert kept.stat().st_mtime_ns == written


def test_a_folder_without_enough_to_learn_from_is_named(tmp_path):
    with pytest.raises(TrackweaveError, match="holds neither"):
        read_crops([tmp_path], (32, 32), 0.2)
    with pytest.raises(TrackweaveError, match="too few identities"):
        read_crops([write_people(tmp_path, "{person}-{camera}-{shot}.jpg")], (32, 32), 0.2)


def test_scores_leave_out_matches_in_the_same_view():
    angles = np.radians([0, 1, 50, 20, 25])
    crops = Crops(np.empty(5), np.array([0, 0, 0, 1, 1]), np.zeros(5), np.array([0, 0, 1, 0, 1]), np.zeros(5))
    scores = retrieval_scores(np.column_stack([np.cos(angles), np.sin(angles)]), crops)
    precisions = [1 / 3, 1 / 3, (1 / 3 + 2 / 4) / 2, 1, 1]
    assert scores == pytest.approx({"rank-1": 40, "mAP": 100 * np.mean(precisions)})


def test_an_unfinished_run_of_0_2_0_resumes_with_its_moments(tmp_path, capsys):
    """It had no colour, and listed all matrices and then all vectors."""
    network = SmallNetwork("resnet18.tv_in1k", 1, (96, 48), 256)
    model = torch.nn.ModuleDict({"network": network, "centres": torch.nn.Linear(256, 9, bias=False)})
    groups = [[one for one in model.parameters() if (one.ndim > 1) == is_matrix] for is_matrix in (True, False)]
    optimiser = torch.optim.AdamW([{"params": group} for group in groups])
    sum(one.square().sum() for one in model.parameters()).backward()
    optimiser.step()
    output = tmp_path / "mine.safetensors"
    save_checkpoint(TrainingSettings(output, 6).checkpoint, "reid", model, optimiser, Position(4, 1.0))
    options = "--steps", 6, "--held-out", 0.25, "--stages", 1, "--batch-size", 8, "--device", "cpu", "--resume"
    assert command("train", "reid", write_people(tmp_path / "people"), "-o", output, *options) == 0
    assert "resuming at step 4" in capsys.readouterr().err
    assert load_network(output)[0].architecture == network.architecture
