import json
import signal

import cv2
import numpy as np
import pytest
import torch

import trackweave
from tests.plugins.detectors.shapes import COLOURS, picture, small_centernet
from tests.running.detectors import command, installed
from tests.training.detection.test_data import PICTURES, write_images, yolo
from trackweave.models.centernet.targets import Targets, draw_targets
from trackweave.models.centernet.weights import load_centernet, save_centernet
from trackweave.models.weights import load_weights
from trackweave.training.detection.examples import Example, ImageLabels
from trackweave.training.detection.lessons import Lessons
from trackweave.training.detection.task import CenterNetTask, first_network
from trackweave.training.loop import train
from trackweave.training.settings import TrainingSettings

SMALL = ["--start", "random", "--backbone", "test_resnet", "--size", 64, "--batch-size", 2, "--device", "cpu"]


class Painted(trackweave.Detector):
    """Finds the rectangles of `picture` by their colour."""

    score: float = 0.9

    def load(self):
        self.class_names = ["post", "sign"]

    def detect(self, frame):
        self.calls.append(1)
        found = [cv2.boundingRect(cv2.inRange(frame.image, colour, colour)) for colour in COLOURS]
        return np.array([[x, y, x + w, y + h, self.score, label] for label, (x, y, w, h) in enumerate(found)])


def test_a_tiny_model_overfits_a_few_images(tmp_path):
    classes = np.array([0, 1])
    examples = [Example.of_frame(image, ImageLabels(boxes, classes), 80) for image, boxes in PICTURES]

    class Unaugmented(CenterNetTask):
        def batches(self, seed):
            images = self.model.backbone.prepare([example.read(80)[0] for example in examples])[0]
            targets = zip(*(draw_targets(boxes, classes, 2, (64, 96)) for _, boxes in PICTURES), strict=True)
            batch = images, Targets(*map(torch.stack, targets))
            while True:
                yield batch

    def make_task(device):
        network = first_network("random", "test_resnet", 80).with_classes(["post", "sign"])
        return Unaugmented(network, Lessons(network.class_names, [examples], examples), device, pretrained=False)

    output = tmp_path / "a.safetensors"
    scores = train(make_task, TrainingSettings(output, steps=60, learning_rate=5e-3, evaluations=1, device="cpu"))
    assert scores["AP50"] > 99
    rows = load_centernet(output).detect([PICTURES[0][0]])[0]
    confident = rows[rows[:, 4] > 0.6]
    np.testing.assert_allclose(confident[np.argsort(confident[:, 5]), :4], PICTURES[0][1], atol=3)


def test_an_interrupted_run_resumes(tmp_path, monkeypatch, capsys):
    output, losses, steps = tmp_path / "a.safetensors", CenterNetTask.losses, []

    def interrupting(task, batch):
        steps.append(1)
        if len(steps) == 3:
            signal.raise_signal(signal.SIGINT)
        return losses(task, batch)

    monkeypatch.setattr(CenterNetTask, "losses", interrupting)
    arguments = ["train", "centernet", yolo(tmp_path / "data"), "-o", output, "--steps", 5, *SMALL]
    assert command(*arguments) == 1
    assert "--resume" in capsys.readouterr().err
    assert not output.exists()
    assert command(*arguments, "--resume") == 0
    assert json.loads(capsys.readouterr().out).keys() == {"weights", "AP50", "AP"}
    assert len(steps) == load_weights(output, "centernet").metadata["training"]["steps"] == 5
    assert command("track", tmp_path / "data/images/train", "--detector", output, "-o", tmp_path / "a.txt") == 0
    assert (tmp_path / "a.txt").is_file()


def test_frozen_stages_stay_as_they_were(tmp_path):
    start, output = tmp_path / "start.safetensors", tmp_path / "a.safetensors"
    save_centernet(start, small_centernet(), {})
    arguments = ["-o", output, "--start", start, "--steps", 3, "--batch-size", 2, "--learning-rate", 0.1]
    assert command("train", "centernet", yolo(tmp_path / "data"), *arguments) == 0
    before, after = (load_centernet(path).backbone.trunk.state_dict() for path in (start, output))
    assert {key.split(".")[0] for key in before if not torch.equal(before[key], after[key])} == {"layer3", "layer4"}


def test_a_teacher_labels_each_frame_once(tmp_path, capsys):
    list(write_images(tmp_path / "clip"))
    cv2.imwrite(str(tmp_path / "clip" / "5.png"), picture(5)[0])
    output = tmp_path / "a.safetensors"
    arguments = ["train", "centernet", tmp_path / "clip", "-o", output, "--steps", 1, "--overwrite", *SMALL]
    arguments += ["--teacher", "painted", "--frames", 3]
    with installed(Painted) as calls:
        assert command(*arguments, "--classes", "Sign") == 0
        assert load_centernet(output).class_names == ("sign",)
        with output.with_suffix(".labels.jsonl").open("a") as file:
            file.write('\n{"format": 1, "key": "cut o')
        assert command(*arguments) == 0
        assert (len(calls), load_centernet(output).class_names) == (3, ("post", "sign"))

        assert command(*arguments, "--teacher-set", "score=0.4") == 1
        assert len(calls) == 6
        assert "not one labelled object" in capsys.readouterr().err
        assert command(*arguments, "--classes", "sing") == 1
        assert "Did you mean 'sign'" in capsys.readouterr().err


def test_a_backbone_that_the_starting_weights_lack_is_refused():
    with pytest.raises(trackweave.InputError, match="--start imagenet"):
        first_network("person", "dla34", None)
