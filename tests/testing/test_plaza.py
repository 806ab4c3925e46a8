import numpy as np

from trackweave.io.cameras import Placement
from trackweave.io.sources import open_source
from trackweave.testing import make_plaza


def test_every_cameras_labels_stand_where_the_people_are_at_the_scenes_time(tmp_path):
    plaza = make_plaza(3, seconds=2, fps=[15, 10, 6], offsets=[0, 0.5, 0], size=(320, 180))
    clips = open_source(plaza.write(tmp_path, pixels="video"))
    assert [(clip.fps, clip.length, clip.size) for clip in clips] == [
        (rate, length, (320, 180)) for rate, length in ((15, 30), (10, 15), (6, 12))
    ]
    for view, placement in zip(plaza.views.values(), Placement.of(clips).values(), strict=True):
        for frame in view:
            feet = np.column_stack([frame.truth[:, [0, 2]].mean(axis=1), frame.truth[:, 3], np.ones(len(frame.ids))])
            ground = feet @ placement.homography.T
            places = plaza.walks.at(frame.timestamp + (placement.offset or 0))[frame.ids - 1]
            assert len(places) > 3 and np.allclose(ground[:, :2] / ground[:, 2:], places, atol=0.01)


def test_the_kiosk_hides_people_from_one_camera_whom_another_sees():
    one, other = make_plaza(2).views.values()
    hidden = [set(frame.ids[frame.visibility == 0]) for frame in one]
    assert not any(ids & set(frame.detection_ids) for ids, frame in zip(hidden, one, strict=True))
    assert sum(len(ids & set(frame.detection_ids)) for ids, frame in zip(hidden, other, strict=True)) > 10
