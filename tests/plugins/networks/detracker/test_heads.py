import cmath

import pytest

torch = pytest.importorskip("torch")

from trackweave.core.errors import InputError  # noqa: E402
from trackweave.models.backbone import PyramidNetwork  # noqa: E402
from trackweave.models.detracker import boxes, flow, matching  # noqa: E402
from trackweave.models.detracker.heads import Heads, load_heads, save_heads  # noqa: E402
from trackweave.models.weights import save_weights  # noqa: E402

CHANNELS = (32, 32, 32)


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def unit_field():
    return torch.nn.functional.normalize(torch.randn(1, 64, 30, 40))


def queries_of(field, box):
    vectors = boxes.patches(field, box, 6)
    return matching.PatchQueries(vectors, boxes.grid_places(6, 1.0, "cpu")[None], torch.ones(1, 36, dtype=torch.bool))


def test_untrained_flow_finds_a_jump_and_the_object_that_moves_against_it():
    before = [torch.randn(1, 32, 320 // stride, 448 // stride) for stride in (4, 8, 16)]
    after = [level.roll(96 // stride, 3) for level, stride in zip(before, (4, 8, 16), strict=True)]
    for old, new, stride in zip(before, after, (4, 8, 16), strict=True):
        a, b = 96 // stride, 192 // stride
        new[..., a + 32 // stride : b + 32 // stride, 2 * a : a + b] = old[..., a:b, a:b]
    network = Heads(CHANNELS).flow

    estimate = network(network.embed(before), network.embed(after))

    assert estimate.camera.matrix()[0].flatten().tolist() == pytest.approx([1, 0, 96, 0, 1, 0], abs=1)
    shift = flow.box_flow(estimate.levels[-1], flow.FINE, torch.tensor([[[96.0, 96, 192, 192]]]))
    assert shift.flatten().tolist() == pytest.approx([96, 32], abs=6)


def test_the_camera_fit_ignores_a_third_of_the_points_moving_together():
    points = torch.view_as_complex(400 * torch.rand(300, 2))
    turn, shift = cmath.rect(1.02, 0.03), 40 - 7j
    targets = (turn * points + shift + 25 * (torch.arange(300) < 100))[None]
    guess = flow.Similarity(torch.tensor([[1 + 0j]]), torch.tensor([[38 + 2j]]))

    fitted = flow.fit_camera(points, targets, torch.ones(1, 300), guess, reach=(12, 6, 2))

    assert fitted.turn.item() == pytest.approx(turn, abs=1e-3)
    assert fitted.shift.item() == pytest.approx(shift, abs=0.2)


@pytest.mark.parametrize("transformer", [False, True])
def test_patches_are_located_between_cells_and_the_box_keeps_its_size(transformer):
    field, box = unit_field(), torch.tensor([[[96.0, 80, 144, 128]]])
    queries, expected = queries_of(field, box), box + torch.tensor([12.0, -8, 12, -8])
    candidates = boxes.patches(field, boxes.enlarged(expected, 2), 12)
    logits = (
        Heads(CHANNELS).matcher(queries, candidates, 2) if transformer else matching.cosine_logits(queries, candidates)
    )

    located = matching.locate(logits, queries, 2, threshold=0.6)

    assert boxes.moved(expected, located.shift, located.scale).flatten().tolist() == pytest.approx(
        box.flatten().tolist(), abs=3
    )
    assert located.score.item() > 0.9


def test_an_absent_object_matches_nothing_and_leaves_the_box_alone():
    box = torch.tensor([[[96.0, 80, 144, 128]]])
    queries = queries_of(unit_field(), box)
    logits = matching.cosine_logits(queries, boxes.patches(unit_field(), boxes.enlarged(box, 2), 12))

    located = matching.locate(logits, queries, 2, threshold=0.6)

    assert (located.score.item(), located.shift.tolist(), located.scale.tolist()) == (0, [[0, 0]], [[1, 1]])


def test_empty_memory_slots_change_nothing():
    heads, field, box = Heads(CHANNELS).eval(), unit_field(), torch.tensor([[[96.0, 80, 144, 128]]])
    for parameter in heads.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    queries = queries_of(field, box)
    padded = matching.PatchQueries(*(torch.cat([part, torch.zeros_like(part)], dim=1) for part in queries))
    candidates = boxes.patches(field, boxes.enlarged(box, 2), 12)

    torch.testing.assert_close(
        heads.matcher(padded, candidates, 2)[:, :36], heads.matcher(queries, candidates, 2), atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(heads.refiner(field, box, padded)[-1], heads.refiner(field, box, queries)[-1])


def test_weights_remember_their_backbone(tmp_path):
    backbone = PyramidNetwork()
    heads = Heads(backbone.channels)
    save_heads(tmp_path / "heads.safetensors", heads, backbone, {})

    loaded = load_heads(tmp_path / "heads.safetensors")

    assert loaded.backbone_fingerprint == backbone.fingerprint()
    torch.testing.assert_close(loaded.state_dict(), heads.state_dict(), atol=1e-2, rtol=1e-2)


def test_a_file_without_the_heads_is_refused(tmp_path):
    save_weights(tmp_path / "empty.safetensors", "detracker", {"x": torch.zeros(1)}, {})
    with pytest.raises(InputError, match="does not describe DETracker's heads"):
        load_heads(tmp_path / "empty.safetensors")
