import argparse

import pytest

from trackweave.core.errors import InputError

torch = pytest.importorskip("torch")

from trackweave.models import weights  # noqa: E402
from trackweave.models.devices import choose_device  # noqa: E402
from trackweave.models.resnet import ShortResNet  # noqa: E402

TENSORS = {"weight": torch.tensor([[0.1, 0.2]]), "bias": torch.tensor([1e6])}


@pytest.fixture
def saved(tmp_path):
    weights.save_weights(tmp_path / "line.safetensors", "line", TENSORS, {"note": [1, 2]})
    return tmp_path / "line.safetensors"


def test_weights_come_back_with_their_metadata_and_fingerprint(saved):
    loaded = weights.load_weights(saved, "line")
    assert loaded.metadata == {"note": [1, 2]}
    assert loaded.tensors["weight"].dtype == torch.float16
    assert loaded.tensors["bias"].item() == 1e6  # too large for half precision
    assert loaded.fingerprint == weights.fingerprint(TENSORS) == weights.fingerprint(loaded.tensors)
    assert loaded.fingerprint != weights.fingerprint({**TENSORS, "bias": torch.zeros(1)})


def test_another_kind_a_newer_format_and_a_cut_file_are_refused(saved, monkeypatch):
    with pytest.raises(InputError, match="holds 'line' weights"):
        weights.load_weights(saved, "reid")
    monkeypatch.setattr(weights, "FORMAT_VERSION", 0)
    with pytest.raises(InputError, match="format version 1"):
        weights.load_weights(saved, "line")
    saved.write_bytes(saved.read_bytes()[:-3])
    with pytest.raises(InputError, match="cut off"):
        weights.load_weights(saved, "line")


def test_a_checkpoint_is_unwrapped_but_no_object_is_unpickled(tmp_path):
    torch.save({"epoch": 3, "state_dict": {"module.bias": torch.ones(1)}}, tmp_path / "plain.pth")
    assert list(weights.load_foreign(tmp_path / "plain.pth")) == ["bias"]
    torch.save({"state_dict": {}, "options": argparse.Namespace()}, tmp_path / "objects.pth")
    with pytest.raises(InputError, match="objects other than tensors"):
        weights.load_foreign(tmp_path / "objects.pth")


def test_a_tensor_that_does_not_fit_is_named():
    with pytest.raises(InputError, match=r"'weight' has shape \(1, 2\), not \(1, 3\)"):
        weights.load_strictly(torch.nn.Linear(3, 1), TENSORS, "file")


@pytest.mark.parametrize(("name", "message"), [("gpu", "not a device"), ("cuda:99", "is not here")])
def test_a_wrong_device_is_named(name, message):
    assert choose_device(" CPU").type == "cpu"
    with pytest.raises(InputError, match=message):
        choose_device(name)


def test_a_short_resnet_starts_from_a_longer_ones_file(tmp_path):
    longer, short = ShortResNet(stages=2).eval(), ShortResNet(stages=1).eval()
    torch.save(longer.state_dict(), tmp_path / "resnet.pth")
    short.start_from(tmp_path / "resnet.pth")
    images = torch.rand(1, 3, 32, 32)
    assert torch.equal(short(images)[0], longer(images)[0])
    assert [tuple(level.shape[1:3]) for level in longer(images)] == [(64, 8), (128, 4)]
    assert (longer.channels, longer.strides) == ([64, 128], [4, 8])
