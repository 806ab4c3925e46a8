"""Draws the flow and the patch matches of docs/detracker.md, on a generated scene."""

from pathlib import Path

import cv2
import numpy as np

import trackweave
from trackweave.core.data.frame import Frame
from trackweave.models.detracker.boxes import enlarged, grid_places, patches
from trackweave.models.detracker.flow import FINE
from trackweave.models.detracker.layers import around_peak
from trackweave.models.detracker.matching import PatchQueries
from trackweave.testing.scenes import make_scene

IMAGES = Path(__file__).parents[1] / "docs" / "images"
CELLS, SPAN = 6, 2


def point(xy, right=0):
    return round(float(xy[0])) + right, round(float(xy[1]))


def draw_flow(image, flow):
    """The full flow as arrows, beside what is left of it once the camera's share is taken away."""
    field = flow.field[0].permute(1, 2, 0).numpy() / flow.placement.scale
    starts = (np.stack(np.indices(field.shape[:2])[::-1], axis=-1) + 0.5) * FINE / flow.placement.scale
    arrows, size = image.copy(), image.shape[1::-1]
    for start, step in zip(starts[2::4, 3::10].reshape(-1, 2), field[2::4, 3::10].reshape(-1, 2), strict=True):
        cv2.arrowedLine(arrows, point(start), point(start + step), (255, 255, 255), 1, cv2.LINE_AA, tipLength=0.1)

    ends = starts @ flow.warp[:, :2].T + flow.warp[:, 2]
    own = cv2.resize((starts + field - ends) * ((ends > 0) & (ends < size)).all(axis=-1, keepdims=True), size)
    speed, angle = cv2.cartToPolar(own[..., 0], own[..., 1], angleInDegrees=True)
    colours = np.dstack([angle / 2, np.minimum(speed / 20, 1) * 255, np.full_like(speed, 255)]).astype(np.uint8)
    return np.hstack([arrows, cv2.cvtColor(colours, cv2.COLOR_HSV2BGR)])


def draw_matches(appearance, before, after, boxes, expected):
    """Each patch in the first frame, and where it is found in the second, inside its search region."""
    queries, field = PatchQueries.of(appearance.describe(before, boxes), "cpu"), appearance.field(after)
    regions = enlarged(appearance.on_field(after, expected), SPAN)
    logits = appearance.heads.matcher(queries, patches(field, regions, CELLS * SPAN), SPAN)
    scores, cells = around_peak(logits.softmax(-1)[..., :-1], CELLS * SPAN, CELLS * SPAN)
    regions, places = appearance.off_field(after, regions[0].numpy()), grid_places(CELLS, 1, "cpu").numpy() + 0.5

    canvas, right = np.hstack([before.image, after.image]), before.image.shape[1]
    for index, (box, region) in enumerate(zip(boxes, regions, strict=True)):
        cv2.rectangle(canvas, point(box), point(box[2:]), (255, 255, 255))
        cv2.rectangle(canvas, point(region, right), point(region[2:], right), (255, 255, 255))
        ends = region[:2] + cells[index].numpy() / (CELLS * SPAN) * (region[2:] - region[:2])
        for place, end, score in zip(places.tolist(), ends, scores[index], strict=True):
            colour = (255 * place[0], 255 * place[1], 255 * (1 - place[0])) if score >= 0.6 else (0, 0, 0)
            cv2.circle(canvas, point(box[:2] + place * (box[2:] - box[:2])), 2, colour, -1, cv2.LINE_AA)
            if score >= 0.6:
                cv2.circle(canvas, point(end, right), 2, colour, -1, cv2.LINE_AA)
    return canvas


if __name__ == "__main__":
    scene, tracker = make_scene("pans", frames=25, objects=3), trackweave.Tracker("detracker", device="cpu")
    first, second = scene.frames[18], scene.frames[21]  # the camera jumps between them
    before, after = Frame(1, scene.image(first)), Frame(2, scene.image(second))
    motion = tracker.stage("motion")
    motion.flow(before)
    flow = motion.flow(after)
    expected = first.truth + np.tile(flow.of_objects(first.truth) + flow.warp[:, 2], 2)
    IMAGES.mkdir(exist_ok=True)
    cv2.imwrite(str(IMAGES / "detracker-flow.jpg"), draw_flow(before.image, flow))
    matches = draw_matches(tracker.stage("appearance"), before, after, first.truth, expected)
    cv2.imwrite(str(IMAGES / "detracker-patches.jpg"), matches)
