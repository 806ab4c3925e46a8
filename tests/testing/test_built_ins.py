"""Every built-in stage passes the conformance kit."""

import pytest

from tests.plugins.detectors.test_hub import folder as tiny_detr  # noqa: F401
from tests.plugins.detectors.test_onnx import anchors, model_giving
from trackweave.core.runtime.registry import kinds, registry
from trackweave.testing import assert_conforms
from trackweave.testing.host import hosted

BUILT_IN = [(entry.kind, entry.name) for entry in registry().entries() if entry.is_built_in and entry.kind in kinds()]


def parameters_for(name, request, folder):
    """Small local models in place of those that users bring."""
    if name in ("line", "zone"):
        return {"points": [[160, 0], [170, 180]]}
    if name == "hub":
        return {"model": str(request.getfixturevalue("tiny_detr")), "runtime": "torch"}
    if name == "onnx":
        return {"model": str(model_giving(folder / "yolo.onnx", anchors([32, 32, 16, 8, 0.9, 0.1])))}
    if name in ("tiles", "region"):
        return {"detector.use": "onnx", "detector.model": parameters_for("onnx", request, folder)["model"]}
    if name == "ultralytics":
        pytest.skip("Ultralytics is not a dependency of the tests")
    return {"size": 64} if name == "centernet" else {}


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_it_conforms(kind, name, request, tmp_path):
    parameters = parameters_for(name, request, tmp_path)
    plugin = hosted(name, kind, parameters)
    if "backbone" in plugin.recipe.stages:
        parameters["backbone.size"] = 64
    if parameters or plugin.spec.plugin.extra or kind == "appearance":
        assert_conforms(name, kind, parameters, frames=4, size=(128, 96))
    else:
        assert_conforms(name, kind, parameters, frames=24)
