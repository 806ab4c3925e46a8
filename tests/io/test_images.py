import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from trackweave.core.errors import InputError
from trackweave.io.images import Images, list_images, read_image


def test_folders_are_read_in_natural_order_without_hidden_or_other_files(tmp_path):
    names = ["Bild-ä 1.png", "bild-ä 2.PNG", "Bild-ä 10.png", "图100.png"]
    for shade, name in enumerate(names):
        Image.new("L", (4, 3), shade).save(tmp_path / name)
    (tmp_path / "._1.png").write_bytes(b"macOS")
    (tmp_path / "notes.txt").write_text("hello")
    images = Images(list_images(tmp_path), fps=10)
    assert images.size == (4, 3)
    seen = [(frame.number, frame.timestamp, frame.image[0, 0, 0]) for frame in images.frames()]
    assert seen == [(1, 0, 0), (2, 0.1, 1), (3, 0.2, 2), (4, 0.3, 3)]


@pytest.mark.parametrize(
    ("mode", "colour", "expected"),
    [("L", 7, [7, 7, 7]), ("RGB", (1, 2, 3), [3, 2, 1]), ("RGBA", (1, 2, 3, 99), [3, 2, 1]), ("I;16", 2560, [10] * 3)],
)
def test_every_kind_of_image_becomes_bgr(tmp_path, mode, colour, expected):
    Image.new(mode, (5, 3), colour).save(tmp_path / "a.png")
    image = read_image(tmp_path / "a.png")
    assert (image.shape, image.dtype, image[0, 0].tolist()) == ((3, 5, 3), np.uint8, expected)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (8, 4, 3)


@pytest.mark.parametrize("side", [9_000, 12_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side, recwarn):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"huge\.png.*limit"):
        read_image(path)
    assert not recwarn


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
def test_a_small_file_of_a_huge_picture_is_refused_under_a_memory_cap(tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "bomb.png", compress_level=1)  # 500 MB as BGR
    script = """
import pathlib, resource, sys
from trackweave.core.errors import InputError
from trackweave.io.images import read_image
from trackweave.io.video import Video

used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for read in (read_image, Video.open):
    try:
        read(pathlib.Path(sys.argv[1]))
    except InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "bomb.png"], capture_output=True, text=True)
    assert ["past the limit" in line for line in done.stdout.splitlines()] == [True, True], done.stdout + done.stderr


@pytest.mark.parametrize("kept", [0, 10, 60])
def test_a_broken_image_is_named(tmp_path, kept):
    path = tmp_path / "broken.png"
    Image.effect_noise((32, 32), 50).save(path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"broken\.png"):
        read_image(path)
