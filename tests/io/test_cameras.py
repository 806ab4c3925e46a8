"""Homographies and offsets, as people save them."""

import numpy as np
import pytest

from trackweave.core.errors import InputError
from trackweave.io.cameras import Placement, read_homography, read_offset, write_homography, write_offset
from trackweave.io.sources import open_source

MATRIX = [[0.5, -6.25, 940], [1.25, 10, 868.5], [0.0004, 0.02, 1]]
PLAIN = "0.5 -6.25 940\n1.25 10 868.5\n4e-04 0.02 1\n"
SPELLINGS = {
    "spaces": PLAIN,
    "commas": PLAIN.replace(" ", ","),
    "windows": "\ufeff" + PLAIN.replace(" ", "\t").replace("\n", "\r\n") + "\r\n\t\t\r\n",
    "decimal commas": PLAIN.replace(" ", ";").replace(".", ","),
    "accounting": PLAIN.replace("-6.25", "(6.25)"),
    "one line": PLAIN.replace("\n", " "),
    "a title": "Camera 2, measured in 2024\n\n# pixels to cm\n" + PLAIN,
    "json": str(MATRIX),
    "printed": str(np.array(MATRIX)),
    "repr": "H = " + repr(np.array(MATRIX)),
    "matlab": "H = [0.5 -6.25 940; 1.25 10 868.5; 0.0004 0.02 1]; % door",
    "pandas": ",0,1,2\n0,0.5,-6.25,940\n1,1.25,10,868.5\n2,0.0004,0.02,1\n",
    "pandas with names": ",x,y,w\n0,0.5,-6.25,940\n1,1.25,10,868.5\n2,0.0004,0.02,1\n",
    "quoted decimal commas": '"0,5","-6,25",940\n"1,25",10,"868,5"\n"0,0004","0,02",1\n',
    "yaml": "".join(f"- - {a}\n  - {b}\n  - {c}\n" for a, b, c in MATRIX),
    "numpy scalars": str([list(row) for row in np.array(MATRIX)]),
    "tensor": f"tensor({MATRIX}, dtype=torch.float64)",
    "opencv xml": '<?xml version="1.0"?>\n<opencv_storage>\n<H type_id="opencv-matrix">\n  <rows>3</rows>\n'
    f"  <cols>3</cols>\n  <dt>d</dt>\n  <data>\n{PLAIN.strip()}</data></H>\n</opencv_storage>\n",
    "ai city": "Homography matrix: 0.5 -6.25 940;1.25 10 868.5;0.0004 0.02 1\nReprojection error: 4.5\n",
    "opencv": "%YAML:1.0\n---\nH: !!opencv-matrix\n  rows: 3\n  cols: 3\n  dt: d\n"
    "  data: [ 0.5, -6.25,\n    940., 1.25, 10., 868.5, 4.0e-04,\n    0.02, 1. ]\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_homography_is_read_however_it_was_saved(tmp_path, spelling):
    (path := tmp_path / "homography.txt").write_bytes(SPELLINGS[spelling].encode())
    assert read_homography(path).tolist() == MATRIX


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has none"),
        ("1 0 0\n0 1 0\n", "3 on line 1, 3 on line 2"),
        ("1 0 0 5\n0 1 0 5\n0 0 1 5\n", "4 on line 1"),
        ("1 0 0\n0 1 O\n0 0 1\n", "line 2: 'O' is not a number"),
        ("1 0 0\n0 nan 0\n0 0 1\n", "finite"),
        ("1 2 3\n2 4 6\n0 0 1\n", "singular"),
        ("0 0 0\n" * 3, "singular"),
    ],
)
def test_a_wrong_homography_names_its_fault(tmp_path, text, message):
    (path := tmp_path / "homography.txt").write_text(text)
    with pytest.raises(InputError, match=f"homography.txt.*{message}"):
        read_homography(path)


def test_what_is_written_is_read_exactly_even_in_a_national_grid(tmp_path):
    matrix = np.array([[1, 0, 450_000], [0, 1, 5_400_000], [0, 0, 1]]) @ np.array(MATRIX) / 7
    write_homography(tmp_path / "homography.txt", matrix, "learned from\n3 tracks")
    write_offset(tmp_path / "offset.txt", -0.1, "by 2 cameras")
    assert (read_homography(tmp_path / "homography.txt") == matrix).all()
    assert read_offset(tmp_path / "offset.txt") == -0.1


def test_a_folder_of_calibration_overrules_a_cameras_own_files_and_an_option_both(tmp_path):
    scene, calibration = tmp_path / "scene", tmp_path / "calibration"
    scene.mkdir()
    for name in ("door", "yard"):
        (scene / f"{name}.txt").write_text("1,-1,10,10,20,40,0.9\n")
        (scene / f"{name}.homography.txt").write_text(PLAIN)
        (scene / f"{name}.offset.txt").write_text("1,5 s\n")
    write_homography(calibration / "yard.homography.txt", np.eye(3))
    clips = open_source(scene)
    door, yard = Placement.of(clips, calibration, {"door": -2}).values()
    assert (door.homography.tolist(), door.offset) == (MATRIX, -2)
    assert (yard.homography.tolist(), yard.offset) == (np.eye(3).tolist(), 1.5)
    with pytest.raises(InputError, match=r"'dor', which is no camera.*door"):
        Placement.of(clips, offsets={"dor": 1})
    with pytest.raises(InputError, match=r"called door\.homography\.txt"):
        Placement.of(clips, tmp_path)
