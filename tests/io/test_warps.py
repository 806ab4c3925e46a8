import pytest

from trackweave.core.errors import InputError
from trackweave.io.warps import read_warps


@pytest.mark.parametrize(
    "text",
    ["1,1,0,0,0,1,0\n2,1,0,3.5,0,1,-2\n", "frame\ta\tb\tx\tc\td\ty\n1\t1\t0\t3.5\t0\t1\t-2\t\n0\t1\t0\t0\t0\t1\t0\t\n"],
)
def test_warps_by_frame(tmp_path, text):
    (tmp_path / "gmc.txt").write_text(text)
    warps = {frame: warp.tolist() for frame, warp in read_warps(tmp_path / "gmc.txt").items()}
    assert warps == {1: [[1, 0, 0], [0, 1, 0]], 2: [[1, 0, 3.5], [0, 1, -2]]}


@pytest.mark.parametrize("row", ["1,1,0,0,0,1,0", "2,1,0,nan,0,1,0", "2.5,1,0,0,0,1,0", "2,1,0"])
def test_a_bad_row_is_named(tmp_path, row):
    (tmp_path / "gmc.txt").write_text(f"1,1,0,0,0,1,0\n{row}\n")
    with pytest.raises(InputError, match=r"gmc\.txt, line 2"):
        read_warps(tmp_path / "gmc.txt")
