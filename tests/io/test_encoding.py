import shutil

import av
import numpy as np
import pytest

from tests.io.footage import marked_image
from trackweave.io.drawing import Painter, id_colour
from trackweave.io.encoding import VideoWriter
from trackweave.io.video import Video


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_odd_and_changing_sizes_become_h264_with_the_same_times_and_colours(tmp_path, name):
    times = [0, 0.1, 0.2, 0.3, 0.9, 1.0]
    with VideoWriter(tmp_path / name, 10) as writer:
        for index, time in enumerate(times):
            writer.write(marked_image(size=(63, 47) if index < 3 else (128, 96)), time)
    with av.open(tmp_path / name) as container:
        decoder = container.streams.video[0].codec_context
        assert (decoder.name, decoder.pix_fmt) == ("h264", "yuv420p")
    frames = list(Video.open(tmp_path / name).frames())
    assert [frame.timestamp for frame in frames] == pytest.approx(times)
    assert np.abs(frames[-1].image.astype(int) - marked_image()).mean() < 6


def test_a_video_that_is_never_closed_still_plays(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 30) as writer:
        for index in range(300):
            writer.write(marked_image(index), index / 30)
        shutil.copy(tmp_path / "a.mp4", tmp_path / "killed.mp4")
    assert len(list(Video.open(tmp_path / "killed.mp4").frames())) >= 120
    assert Video.open(tmp_path / "a.mp4").length == 300


def test_boxes_and_trails_are_drawn_and_old_trails_fade():
    def draw(left, timestamp):
        rows = np.array([[left, 60, left + 20, 100, 7, 0.9, 0, 0]])
        return painter.draw(np.zeros((120, 200, 3), np.uint8), rows, timestamp)

    painter = Painter({0: "fish"})
    draw(10, 0)
    image = draw(150, 0.5)
    assert tuple(image[100, 160]) == tuple(image[80, 80]) == id_colour(7)
    assert not draw(150, 1.2)[80, 80].any()


def test_boxes_in_fractions_are_drawn_as_in_pixels():
    drawn = [
        Painter().draw(np.zeros((100, 200, 3), np.uint8), np.array([[*box, 1, 0.9, 0, 0]]), 0)
        for box in ([20, 40, 100, 90], [0.1, 0.4, 0.5, 0.9])
    ]
    assert np.array_equal(*drawn)


def test_boxes_far_outside_the_image_do_no_harm():
    rows = np.array([[1e12, 1e12, 2e12, 2e12, 1, 0.9, -1, 0]])
    assert not Painter().draw(np.zeros((20, 20, 3), np.uint8), rows, 0).any()


@pytest.mark.parametrize("size", [(200, 120), (12, 9)])
@pytest.mark.parametrize("corner", [(-30, -30), (195, 2), (50, 119)])
def test_a_label_stays_in_view_and_is_not_spoiled_by_later_drawing(size, corner):
    def draw():
        rows = np.array([[*corner, corner[0] + 40, corner[1] + 40, 7, 0.9, 0, 0]])
        return Painter().draw(np.zeros((size[1], size[0], 3), np.uint8), rows, 0)

    first = draw()
    expected, first[:] = first.copy(), 255
    assert np.array_equal(draw(), expected)
    if corner[1] < size[1]:
        assert (expected == id_colour(7)).all(axis=2).sum() > 50
