import signal

import pytest

torch = pytest.importorskip("torch")

from trackweave.core.errors import InputError  # noqa: E402
from trackweave.models.weights import load_weights, save_weights  # noqa: E402
from trackweave.training.loop import Task, TrainingStoppedError, schedule, train  # noqa: E402
from trackweave.training.settings import TrainingSettings  # noqa: E402


class Line(Task):
    """Learns y = 3x."""

    kind = "line"

    def __init__(self, device, interrupt_at=None, scale=1.0):
        self.model = torch.nn.Linear(1, 1)
        self.interrupt_at, self.scale, self.steps = interrupt_at, scale, 0

    def batches(self, seed):
        while True:
            yield torch.linspace(-1, 1, 8)[:, None]

    def losses(self, batch):
        self.steps += 1
        if self.steps == self.interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return {"square": self.scale * (self.model(batch) - 3 * batch).square().mean()}

    def evaluate(self):
        return {"slope": self.model.weight.item()}

    def save(self, path, record):
        save_weights(path, self.kind, self.model.state_dict(), record)


def settings(folder, **changes):
    return TrainingSettings(
        folder / "line.safetensors",
        **{"steps": 200, "learning_rate": 0.2, "weight_decay": 0, "device": "cpu", **changes},
    )


def test_a_run_learns_and_leaves_only_its_weights(tmp_path):
    scores = train(Line, settings(tmp_path))
    assert scores["slope"] == pytest.approx(3, abs=0.1)
    assert [path.name for path in tmp_path.iterdir()] == ["line.safetensors"]
    assert load_weights(tmp_path / "line.safetensors", "line").metadata["steps"] == 200


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    unbroken = train(Line, settings(tmp_path / "unbroken"))
    with pytest.raises(TrainingStoppedError, match="step 30"):
        train(lambda device: Line(device, interrupt_at=30), settings(tmp_path))
    with pytest.raises(InputError, match="unfinished run"):
        settings(tmp_path)
    assert train(Line, settings(tmp_path, resume=True)) == unbroken


def test_a_time_budget_ends_the_run(tmp_path):
    train(Line, settings(tmp_path, steps=None, minutes=1e-9))
    assert load_weights(tmp_path / "line.safetensors", "line").metadata["steps"] == 1


def test_a_diverged_run_writes_nothing(tmp_path):
    with pytest.raises(TrainingStoppedError, match="square loss is nan"):
        train(lambda device: Line(device, scale=float("nan")), settings(tmp_path))
    assert not list(tmp_path.iterdir())


def test_existing_weights_are_not_replaced_unasked(tmp_path):
    (tmp_path / "line.safetensors").touch()
    with pytest.raises(InputError, match="--overwrite"):
        settings(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"steps": None}, "how long"), ({"minutes": -1}, "--minutes"), ({"resume": True}, "no run to resume")],
)
def test_wrong_settings_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        settings(tmp_path, **changes)


def test_the_schedule_rises_then_falls_to_zero():
    assert [schedule(share, 0.2) for share in (0.1, 0.2, 0.6, 1)] == pytest.approx([0.5, 1, 0.5, 0])
