"""The terms of DETracker's joint loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trackweave.models.detracker.boxes import centre_and_size, clipped, enlarged, moved, movement, patches
from trackweave.models.detracker.flow import COARSE, FINE, LEVEL_STRIDES, FlowEstimate, box_flow
from trackweave.models.detracker.heads import Heads
from trackweave.models.detracker.layers import cell_centres
from trackweave.models.detracker.matching import PatchQueries, cosine_logits, locate
from trackweave.training.detracker.composer import CURRENT, EARLIER, PREVIOUS
from trackweave.training.detracker.examples import CELLS, SPAN, Examples, Sighting

PATCH_THRESHOLD = 0.6


class LossOutcome(NamedTuple):
    losses: dict[str, Tensor]
    scores: dict[str, Tensor]  # figures that a person can read


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp_min(1)


def overlap(first: Tensor, second: Tensor) -> Tensor:
    shared = (first[..., 2:].minimum(second[..., 2:]) - first[..., :2].maximum(second[..., :2])).clamp_min(0).prod(-1)
    return shared / (centre_and_size(first)[1].prod(-1) + centre_and_size(second)[1].prod(-1) - shared)


def cell_loss(logits: Tensor, positions: Tensor, rows: int, columns: int) -> Tensor:
    """Cross-entropy against true positions, in cells, each spread bilinearly over its four nearest cells."""
    x, y = (positions - 0.5).unbind(-1)
    across = (1 - (torch.arange(columns, device=x.device) - x.clamp(0, columns - 1)[..., None]).abs()).clamp_min(0)
    down = (1 - (torch.arange(rows, device=x.device) - y.clamp(0, rows - 1)[..., None]).abs()).clamp_min(0)
    target = (down[..., None] * across[..., None, :]).flatten(-2)
    return -(target * logits.log_softmax(-1)[..., : rows * columns]).sum(-1)


def _miss(estimate: Tensor, truth: Tensor, dim: int) -> Tensor:
    return ((estimate - truth).square().sum(dim) + 0.01).sqrt()


def _softened(pixels: Tensor) -> Tensor:
    """End-point error that grows ever more slowly, so that hopeless cells don't drown the rest."""
    return (pixels / 2).log1p()


def motion_losses(estimate: FlowEstimate, examples: Examples) -> LossOutcome:
    """End-point errors: of every cell whose flow is known, of the objects' centres, and of the camera."""
    clips, previous = examples.clips, examples.previous
    rows, columns = clips.flow.shape[2:]
    destination = cell_centres(rows, columns, examples.device) * FINE + clips.flow.permute(0, 2, 3, 1)
    x, y = destination.unbind(-1)
    stays = clips.flow_known & (x > 0) & (x < examples.size[0]) & (y > 0) & (y < examples.size[1])
    displacement = centre_and_size(previous.carried_to(examples.current))[0] - centre_and_size(previous.box)[0]
    followed = previous.seen & examples.current.seen

    flow_loss = torch.zeros((), device=examples.device)
    for flow, stride, weight in zip(estimate.levels, LEVEL_STRIDES, (0.3, 0.5, 1.0), strict=True):
        truth, known = (functional.avg_pool2d(part, stride // FINE) for part in (clips.flow, stays[:, None].float()))
        object_miss = _miss(box_flow(flow, stride, previous.box), displacement, -1)
        cells = mean_where(_softened(_miss(flow, truth, 1)), known[:, 0] == 1)
        flow_loss = flow_loss + weight * (cells + mean_where(_softened(object_miss), followed))

    coarse = functional.avg_pool2d(destination.permute(0, 3, 1, 2), COARSE // FINE) / COARSE
    known = functional.avg_pool2d(stays.float(), COARSE // FINE).flatten(1) == 1
    matching = mean_where(cell_loss(estimate.global_costs, coarse.flatten(2).mT, *coarse.shape[2:]), known)
    camera_miss = _miss(estimate.camera.flow(rows, columns, FINE), clips.camera_flow, 1).mean((1, 2))
    return LossOutcome(
        {"flow": flow_loss, "camera": 0.3 * matching + 2 * mean_where(_softened(camera_miss), clips.camera_known)},
        {
            "camera_error": mean_where(camera_miss, clips.camera_known),
            "object_error": mean_where(object_miss, followed),
        },
    )


class _Search(NamedTuple):
    """What is looked for and where, for (clips · OBJECTS) objects."""

    queries: PatchQueries
    box: Tensor  # (clips, OBJECTS, 4): where the object is expected
    targets: Tensor  # each query's true place, from `box`
    findable: Tensor  # for each query
    asked: Tensor  # (clips, OBJECTS): the example counts
    there: Tensor  # (clips, OBJECTS): the object shows in the current frame


def _either(choice: Tensor, first: Tensor, second: Tensor) -> Tensor:
    return torch.where(choice.view(*choice.shape, *[1] * (first.ndim - choice.ndim)), first, second)


def _pose_search(heads: Heads, fields: Tensor, examples: Examples) -> _Search:
    """One look at each object gives its latest patches, and the other gives some remembered ones."""
    earlier, previous, current = examples.earlier, examples.previous, examples.current
    shape = examples.objects.shape
    appearances = [
        patches(fields[:, frame], examples.jittered(sighting.box, 0.005, 0.05), CELLS).unflatten(0, shape)
        for frame, sighting in ((EARLIER, earlier), (PREVIOUS, previous))
    ]
    was_lost = examples.chance(0.4) & earlier.seen
    latest = Sighting(*(_either(was_lost, *parts) for parts in zip(earlier, previous, strict=True)))
    other = Sighting(*(_either(was_lost, *parts) for parts in zip(previous, earlier, strict=True)))
    fresh, old = _either(was_lost, *appearances), _either(~was_lost, *appearances)

    changed = examples.chance(0.06) & other.seen  # only the memory knows the present look
    fresh = _either(changed, fresh.roll(1, 0), fresh)
    share = (torch.rand(shape, device=examples.device) * 1.4 - 0.4 + changed) * other.seen
    remembered = torch.rand(old.shape[:3], device=examples.device) < share[..., None]
    valid = torch.cat([torch.ones_like(remembered), remembered], dim=2).flatten(0, 1)
    vectors = torch.cat([fresh, old], dim=2).flatten(0, 1)
    known = PatchQueries(vectors, examples.places.repeat(2, 1).expand(len(vectors), -1, -1), valid)
    written = heads.memory_writer(old.flatten(0, 1), known.places[:, CELLS**2 :], known)
    queries = known._replace(vectors=torch.cat([fresh.flatten(0, 1), written], dim=1))

    # Some searches are misled: to another object of the same frame, or into a clip that the object is not in.
    ends = [sighting.carried_to(current) for sighting in (latest, other)]
    box = examples.jittered(ends[0], 0.02, 0.3)
    box = _either(
        examples.chance(0.2) & current.seen.roll(1, 1), examples.jittered(current.box.roll(1, 1), 0.02, 0.1), box
    )
    elsewhere = examples.chance(0.06)
    queries = PatchQueries(*(_either(elsewhere.flatten(), part.roll(2 * shape[1], 0), part) for part in queries))

    points = torch.cat([examples.patch_points(end) for end in ends], dim=2)
    centre, size = centre_and_size(box)
    targets = (points - centre[:, :, None]) / size[:, :, None]
    there = current.seen & ~elsewhere
    findable = torch.cat([latest.clear & ~changed[..., None], other.clear], dim=2) & there[..., None]
    findable &= examples.uncovered(CURRENT, points) & (targets.abs().amax(-1) < SPAN / 2)
    asked = latest.seen & (centre_and_size(clipped(box, *examples.size))[1].amin(-1) > 4)
    return _Search(queries, box, targets.flatten(0, 1), findable.flatten(0, 1), asked, there)


def _patch_loss(logits: Tensor, search: _Search) -> Tensor:
    """Each query has its own target: its place in the object's new box, or "no match"."""
    cells = round(CELLS * SPAN)
    placed = cell_loss(logits, (search.targets / SPAN + 0.5) * cells, cells, cells)
    losses = torch.where(search.findable, placed, -logits.log_softmax(-1)[..., -1])
    return mean_where(losses, search.queries.valid & search.asked.view(-1, 1))


def _identity_loss(fields: Tensor, examples: Examples) -> Tensor:
    """An object's patches of a while ago must resemble its present ones more than those of the clip's other objects."""
    old, new = (
        patches(fields[:, frame], examples.jittered(sighting.box, 0.005, 0.05), CELLS).unflatten(0, sighting.seen.shape)
        for frame, sighting in ((EARLIER, examples.earlier), (CURRENT, examples.current))
    )
    similarity = torch.einsum("basc,bdtc->badst", old, new).amax(3).mean(3)
    same = similarity.diagonal(dim1=1, dim2=2)
    others = ~torch.eye(same.shape[1], dtype=torch.bool, device=same.device)
    counted = examples.earlier.seen & examples.current.seen
    rivals = counted[..., None] & examples.current.seen[:, None] & others
    return mean_where(functional.softplus(12 * (similarity - same[..., None] + 0.15)), rivals)


def association_losses(heads: Heads, fields: Tensor, examples: Examples) -> LossOutcome:
    """The patch and refinement losses. `fields` holds the patch field of each frame of each clip."""
    search, field, truth = _pose_search(heads, fields, examples), fields[:, CURRENT], examples.current.box
    candidates = patches(field, enlarged(search.box, SPAN), round(CELLS * SPAN))
    logits = heads.matcher(search.queries, candidates, SPAN)
    # The second term keeps plain cosines meaningful, for the memory and for recipes with no transformer.
    patch_loss = _patch_loss(logits, search) + 0.5 * _patch_loss(cosine_logits(search.queries, candidates), search)

    located = locate(logits.detach(), search.queries, SPAN, PATCH_THRESHOLD)
    found = moved(search.box, located.shift.view(-1, truth.shape[1], 2), located.scale.view(-1, truth.shape[1], 2))
    unmatched = examples.chance(0.3 if heads.training else 0.0)
    proposal = clipped(_either(unmatched, search.box, found), *examples.size)
    refinement_loss = torch.zeros((), device=examples.device)
    start = proposal
    for answer in heads.refiner(field, proposal, search.queries):
        shift, scale = movement(truth, answer.boxes)
        misfit = shift.abs().sum(-1) + scale.log().abs().sum(-1) / 2
        right = search.there & (overlap(answer.boxes.detach(), truth) > 0.5)
        confidence_loss = functional.binary_cross_entropy_with_logits(answer.logit, right.float(), reduction="none")
        near = search.asked & search.there & (overlap(start, truth) > 0.3)
        refinement_loss = (
            refinement_loss + 3 * mean_where(misfit, near) + 0.5 * mean_where(confidence_loss, search.asked)
        )
        start = answer.boxes.detach()

    in_reach = search.asked & search.there & (overlap(search.box, truth) > 0.3)
    confidence = answer.logit.sigmoid() * located.score.view_as(answer.logit)
    scores = {
        "search_iou": mean_where(overlap(clipped(search.box, *examples.size), truth), in_reach),
        "matched_iou": mean_where(overlap(proposal, truth), in_reach),
        "refined_iou": mean_where(overlap(start, truth), in_reach),
        "confidence_when_right": mean_where(confidence, search.asked & right),
        "confidence_when_wrong": mean_where(confidence, search.asked & ~right),
    }
    return LossOutcome({"patch": patch_loss + _identity_loss(fields, examples), "refinement": refinement_loss}, scores)


def tracking_losses(heads: Heads, maps: Sequence[Tensor], examples: Examples) -> LossOutcome:
    """Every term but the detector's. `maps` are the backbone's, for all frames of all clips in a row."""
    pairs = [level.unflatten(0, (-1, 3))[:, PREVIOUS:].flatten(0, 1) for level in maps]
    embedded = heads.flow.embed(pairs)
    motion = motion_losses(
        heads.flow([level[0::2] for level in embedded], [level[1::2] for level in embedded]), examples
    )
    association = association_losses(heads, heads.patch_field(maps).unflatten(0, (-1, 3)), examples)
    return LossOutcome(motion.losses | association.losses, motion.scores | association.scores)
