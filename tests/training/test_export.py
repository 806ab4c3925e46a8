import numpy as np
import torch

import trackweave
from tests.plugins.detectors.shapes import picture, small_centernet
from tests.running.detectors import command
from trackweave.models.centernet.weights import save_centernet
from trackweave.models.reid.network import load_network
from trackweave.models.runtime import open_session


def test_exported_centernet_equals_torch_at_any_shape(tmp_path):
    weights, exported = tmp_path / "a.safetensors", tmp_path / "a.onnx"
    save_centernet(weights, small_centernet(), {})
    assert command("export", weights, "-o", exported) == 0
    assert b"network.py" not in exported.read_bytes()

    ours = trackweave.Tracker("sort", {"detector.use": "centernet", "detector.weights": str(weights)}, device="cpu")
    theirs = trackweave.Tracker("sort", {"detector.use": "onnx", "detector.model": str(exported)})
    for image in (picture(0)[0], picture(1, 400, 150)[0], picture(2, 40, 900)[0]):
        expected = ours.stage("detector").detect_batch([image])[0]
        assert len(expected) > 3
        np.testing.assert_allclose(theirs.stage("detector").detect_batch([image])[0], expected, atol=0.02)
    assert theirs.class_names == ours.class_names


def test_exported_reid_equals_torch_at_any_batch_size(tmp_path):
    assert command("export", "reid-person", "-o", tmp_path / "a.onnx") == 0
    network, session = load_network("reid-person")[0], open_session(tmp_path / "a.onnx")
    for count in (1, 3):
        crops = 255 * torch.rand(count, 3, *network.size)
        np.testing.assert_allclose(session.run(None, {"images": crops.numpy()})[0], network(crops).detach(), atol=1e-4)


def test_an_existing_file_is_kept(tmp_path, capsys):
    (tmp_path / "a.onnx").write_text("mine")
    assert command("export", "person", "-o", tmp_path / "a.onnx") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "a.onnx").read_text() == "mine"
