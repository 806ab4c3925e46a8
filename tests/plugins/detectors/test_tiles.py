from typing import ClassVar

import cv2
import numpy as np
import pytest

import trackweave
from tests.tooling.packages import discovered
from trackweave.core.data.frame import Frame
from trackweave.plugins.detectors.seams import View, joined
from trackweave.plugins.detectors.tiles import RegionDetector, TilesDetector
from trackweave.running.settings import Settings


class Shades(trackweave.Detector):
    """Each shade of grey is one object, if it is not too small a part of the picture."""

    class_names: ClassVar = ["shade"]
    least_share: float = 0.0
    unit: bool = False

    def detect(self, frame):
        grey = frame.image[..., 0]
        masks = np.array([grey == shade for shade in np.unique(grey) if shade], bool).reshape(-1, *grey.shape)
        masks = masks[masks.mean(axis=(1, 2)) > self.least_share]
        sized = np.reshape([cv2.boundingRect(mask.view(np.uint8)) for mask in masks], (-1, 4)).astype(float)
        boxes = np.hstack([sized[:, :2], sized[:, :2] + sized[:, 2:]]) / (
            np.tile(grey.shape[::-1], 2) if self.unit else 1
        )
        fields = {
            "masks": masks,
            "shade": np.array([grey[mask][0] for mask in masks], int),
            "oriented": np.column_stack([sized[:, :2] + sized[:, 2:] / 2, sized[:, 2:], np.zeros(len(masks))]),
            "keypoints": np.column_stack([sized[:, :2], sized[:, :2].min(axis=1) > 0])[:, None],
        }
        return np.column_stack([boxes, np.full(len(masks), 0.9), np.zeros(len(masks))]), fields


def scene(boxes, height=200, width=300):
    image = np.zeros((height, width, 3), np.uint8)
    for shade, (left, top, right, bottom) in enumerate(boxes, 1):
        image[top:bottom, left:right] = shade
    return image


def detect(stage, image, detector=None):
    stage.inputs["detector"] = detector or Shades()
    stage.setup()
    rows, fields = stage.detect(Frame(image=image))
    order = np.argsort(fields["shade"])
    return rows[order], {name: values[order] for name, values in fields.items()}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_each_object_is_found_once_with_its_fields_wherever_the_seams_are(seed, whole):
    random = np.random.default_rng(seed)
    corners = np.array([(x, y) for x in range(0, 300, 100) for y in range(0, 200, 100)]) + random.integers(
        2, 30, (6, 2)
    )
    boxes = np.hstack([corners, corners + random.integers(5, 70, (6, 2))])
    image = scene(boxes)
    rows, fields = detect(TilesDetector(size=48, whole=whole), image)
    np.testing.assert_allclose(rows[:, :4], boxes, atol=1)
    np.testing.assert_array_equal(fields["masks"], image[..., 0] == np.arange(1, 7)[:, None, None])
    np.testing.assert_allclose(fields["keypoints"][:, 0, :2], corners)
    np.testing.assert_allclose(fields["oriented"][:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2, atol=0.5)
    np.testing.assert_allclose(np.sort(fields["oriented"][:, 2:4]), np.sort(boxes[:, 2:] - corners), atol=0.5)


@pytest.mark.parametrize("unit", [False, True])
def test_tiles_find_what_is_too_small_in_the_whole_image(unit):
    image, detector = scene([[140, 90, 150, 100]]), Shades(least_share=0.005, unit=unit)
    assert not len(detector.detect(Frame(image=image))[0])
    np.testing.assert_allclose(detect(TilesDetector(size=100), image, detector)[0], [[140, 90, 150, 100, 0.9, 0]])


def test_a_child_in_front_of_an_adult_on_a_seam_stays():
    boxes = [[60, 10, 130, 90], [88, 50, 108, 90]]
    np.testing.assert_allclose(detect(TilesDetector(size=100), scene(boxes, 100, 180))[0][:, :4], boxes)


def test_an_arm_over_a_seam_is_no_object_and_another_class_is():
    left = View(np.array([0, 0, 100, 100]), np.array([[86, 30, 100, 40, 0.8, 0], [86, 30, 100, 40, 0.7, 1]]), {})
    right = View(np.array([80, 0, 180, 100]), np.array([[5, 10, 60, 90, 0.9, 0]]), {})
    rows, _ = joined([left, right], (100, 180))
    np.testing.assert_allclose(rows, [[85, 10, 140, 90, 0.9, 0], [86, 30, 100, 40, 0.7, 1]])


def test_tiles_go_on_top_of_a_recipes_detector_and_fields_reach_the_tracks():
    with discovered():
        trackweave.register("shades")(Shades)
        overrides = {"detector": "shades", "detector.least_share": 0.005, "tiles.size": 100}
        tracker = trackweave.Tracker(Settings.of("sort", overrides, detector="tiles", classes="shade").recipe)
        tracks = tracker.update(image=scene([[140, 90, 150, 100]]))
    np.testing.assert_allclose(tracks.boxes, [[140, 90, 150, 100]])
    assert tracks.fields["masks"][0, 90:100, 140:150].all()
    assert tracker.class_names == {0: "shade"}


def test_a_file_of_detections_cannot_be_tiled():
    with pytest.raises(trackweave.RecipeError, match="looks at images, not 'file'"):
        trackweave.Tracker("sort", {"detector": "file", "tiles": "tiles"})


def test_an_empty_image_gives_empty_fields():
    rows, fields = detect(TilesDetector(size=100), scene([]))
    assert (rows.shape, fields["masks"].shape, fields["keypoints"].shape) == ((0, 6), (0, 200, 300), (0, 1, 3))


@pytest.mark.parametrize("make", [RegionDetector, lambda points: TilesDetector(points=points, size=64)])
@pytest.mark.parametrize(
    ("points", "shades"), [([(100, 50), (400, 200), (100, 200)], [2]), ([(400, 200), (100, 50)], [2, 3])]
)
def test_a_region_keeps_the_boxes_whose_centres_are_inside(make, points, shades):
    boxes = np.array([[10, 10, 30, 30], [110, 150, 130, 190], [260, 60, 280, 80]])
    rows, fields = detect(make(points=points), scene(boxes))
    np.testing.assert_allclose(rows[:, :4], boxes[np.subtract(shades, 1)])
    assert fields["shade"].tolist() == shades


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"points": [(5, 5)]}, "points: they enclose no area"),
        ({"points": [(5, 5), (5, 90)]}, "points: they enclose no area"),
        ({"points": [(400, 0), (500, 90)]}, "no pixels of the 300×2000 image"),
        ({"points": [(0.1, 0.1), (0.9, 0.9)]}, "no pixels"),
        ({"size": 32, "overlap": 0.75}, "size: it makes 8,645 tiles"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(trackweave.TrackweaveError, match=message):
        detect(TilesDetector(**settings), scene([], 2000))
