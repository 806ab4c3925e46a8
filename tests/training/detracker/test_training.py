import json
import zipfile

import cv2
import numpy as np
import pytest

import trackweave
from tests.running.detectors import command
from trackweave.testing.scenes import make_scene

torch = pytest.importorskip("torch")

from trackweave.models.detracker.heads import load_heads  # noqa: E402
from trackweave.training.detracker import task  # noqa: E402
from trackweave.training.detracker.composer import CURRENT, PREVIOUS, Composer  # noqa: E402
from trackweave.training.detracker.examples import Examples  # noqa: E402
from trackweave.training.detracker.footage import MovingCutouts, TrainingFootage  # noqa: E402
from trackweave.training.detracker.reading import read_material  # noqa: E402

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A labelled sequence with masks, and ten stills with YOLO labels."""
    root, scene = tmp_path_factory.mktemp("data"), make_scene("easy", frames=10, objects=2, size=(320, 180))
    sequence, stills = scene.write(root / "sequence", "images"), root / "stills"
    stills.mkdir()
    with zipfile.ZipFile(sequence / "masks.zip", "w") as masks:
        for frame in scene:
            x1, y1, x2, y2 = frame.truth[0].astype(int)
            mask = np.zeros((180, 320), np.uint8)
            mask[y1:y2, x1:x2] = 1
            masks.writestr(f"{frame.number:06}.png", cv2.imencode(".png", mask)[1].tobytes())
            noise = np.random.default_rng(frame.number).integers(0, 255, (9, 12, 3), np.uint8)
            cv2.imwrite(str(stills / f"{frame.number}.png"), cv2.resize(noise, (240, 180)))
            (stills / f"{frame.number}.txt").write_text("0 0.5 0.5 0.3 0.3\n")
    return sequence, stills


@pytest.fixture
def small_clips(monkeypatch):
    monkeypatch.setattr(task, "TEST_BATCHES", 1)
    monkeypatch.setattr(task, "Composer", lambda footage, cutouts: Composer(footage, cutouts, 128, 96))


def test_sequences_give_their_end_and_stills_one_in_ten(folders):
    material = read_material(folders, ["person"])
    assert str(material) == "9 frames of sequences, 9 stills and 9 cut-outs"
    assert [len(run) for run in material.held_out] == [1, 1]


def test_the_true_flow_and_boxes_agree_with_the_pixels(folders, monkeypatch):
    torch.manual_seed(0)
    for distortion in ("_blur", "_discolour"):
        monkeypatch.setattr(Composer, distortion, lambda _, images, *__: images)
    clips = Composer(TrainingFootage.of(read_material(folders[1:], []).runs, CPU), MovingCutouts.of([], CPU), 192, 128)(
        8
    )
    examples = Examples(clips)

    def colours(frame, points):
        grid = points / torch.tensor([96, 64]) - 1
        return torch.nn.functional.grid_sample(clips.images[:, frame], grid, align_corners=False)

    cells = torch.stack(torch.meshgrid(torch.arange(4, 192, 8), torch.arange(4, 128, 8), indexing="xy"), -1)
    starts = cells.float().expand(8, -1, -1, -1)
    ends = starts + clips.flow.permute(0, 2, 3, 1)
    stays = ((ends > 0) & (ends < torch.tensor([192, 128]))).all(-1)
    assert (colours(PREVIOUS, starts) - colours(CURRENT, ends)).abs().mean(1)[stays].median() < 3
    assert (colours(PREVIOUS, starts) - colours(CURRENT, starts)).abs().mean(1).median() > 10

    starts = examples.patch_points(examples.previous.box)
    ends = examples.patch_points(examples.previous.carried_to(examples.current))
    shown = examples.previous.clear & examples.uncovered(CURRENT, ends) & examples.current.seen[..., None]
    assert (colours(PREVIOUS, starts) - colours(CURRENT, ends)).abs().mean(1)[shown].median() < 8


@pytest.mark.usefixtures("small_clips")
def test_the_heads_learn_a_batch(folders):
    from trackweave.models.centernet.weights import load_centernet

    torch.manual_seed(0)
    detector = load_centernet("person")
    heads = task.first_heads("untrained", detector)
    lesson = task.DETrackerTask(heads, detector, read_material(folders, ["person"]), CPU, 3, joint=False)
    batch, optimiser, history = next(lesson.batches(0)), torch.optim.Adam(heads.parameters(), 3e-4), []
    for _ in range(6):
        torch.manual_seed(1)
        terms = lesson.losses(batch)
        optimiser.zero_grad()
        sum(terms.values()).backward()
        optimiser.step()
        history.append({name: term.item() for name, term in terms.items()})

    assert all(history[-1][name] < history[0][name] for name in ("flow", "camera", "patch"))
    assert all(step.decide[-1].weight.any() for step in heads.refiner.steps)  # its loss moves with its proposals
    assert all(parameter.grad is not None for parameter in heads.parameters())
    assert all(parameter.grad is None for parameter in detector.parameters())


@pytest.mark.usefixtures("small_clips")
def test_a_joint_run_writes_heads_and_a_detector_that_track_together(folders, tmp_path, capsys):
    heads, detector = tmp_path / "mine.safetensors", tmp_path / "mine-centernet.safetensors"
    options = ["--steps", 2, "--batch-size", 3, "--device", "cpu", "--start", "detracker", "--no-freeze-backbone"]

    assert command("train", "detracker", *folders, "-o", heads, *options) == 0

    printed = capsys.readouterr()
    assert "detection" in printed.err
    assert json.loads(printed.out)["refined_iou"] > 0.5
    assert load_heads(heads).backbone_fingerprint != load_heads("detracker").backbone_fingerprint
    files = {"appearance": heads, "motion": heads, "backbone": detector, "detector": detector}
    tracker = trackweave.Tracker(
        "detracker-centernet", {f"{stage}.weights": str(file) for stage, file in files.items()}
    )
    assert tracker.update([[10, 10, 60, 60, 0.9]], np.zeros((96, 128, 3), np.uint8)).ids.tolist() == [1]


@pytest.mark.parametrize(("damage", "message"), [("masks.zip", "masks.zip is cut off"), ("gt/gt.txt", "gt.txt")])
def test_damaged_data_is_named(tmp_path, capsys, damage, message):
    sequence = make_scene(frames=2, size=(160, 90)).write(tmp_path / "sequence", "images")
    (sequence / damage).write_text("not what it should be")

    assert command("train", "detracker", sequence, "-o", tmp_path / "heads.safetensors", "--steps", 1) != 0
    assert message in capsys.readouterr().err
