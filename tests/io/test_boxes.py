"""Text files as people save them, the table they become, and the limits on them."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import trackweave
from trackweave.core.errors import InputError, PluginError
from trackweave.core.runtime.registry import registry
from trackweave.io.boxes import BoxTable, read_boxes

CLEAN = """\
1,1,1100.5,100.25,50,100,0.9,2,-1,-1
1,2,400,-3.5,50,100,0.8,1,-1,-1
3,1,1104,101,50.5,100,0.75,2,-1,-1
"""
DETECTIONS = [
    [1100.5, 100.25, 1150.5, 200.25, 0.9, 2],
    [400, -3.5, 450, 96.5, 0.8, 1],
    [1104, 101, 1154.5, 201, 0.75, 2],
]
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"
LINES = CLEAN.splitlines(keepends=True)

SAVED = {
    "clean": CLEAN,
    "header": HEADER + CLEAN,
    "commented header": "# " + HEADER + CLEAN,
    "named class": "Frame,Track ID,Left (px),Top (px),Width,Height,Confidence,Class,,\n" + CLEAN,
    "pandas' header": "0,1,2,3,4,5,6,7,8,9\n" + CLEAN,
    "title": "Export of 3 May 2026, camera 2\n\n" + HEADER + CLEAN,
    "title alone": "Detections of the north door camera\n" + CLEAN,
    "units": HEADER + "-,-,px,px,px,px,-,m,m,m\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": (HEADER + CLEAN).replace(",", "\t"),
    "spaces": (HEADER + CLEAN).replace(",", "  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quotes": re.sub(r"([^,\n]+)", r'"\1"', CLEAN),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,,,,,,,,\n# checked\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "no last newline": CLEAN.strip(),
    "unsorted": LINES[2] + LINES[0] + LINES[1],
    "frames from 0": re.sub(r"(?m)^\d", lambda frame: str(int(frame[0]) - 1), CLEAN),
    "floats": re.sub(r"[^,\n]+", lambda number: f"{float(number[0]):.18e}", CLEAN),
    "class in column 9": re.sub(r"(\d),-1,-1", r"-1,\1,-1", CLEAN),
}


def read(tmp_path, text, name="boxes.txt", **options):
    (tmp_path / name).write_bytes(text.encode())
    return read_boxes(tmp_path / name, **options)


@pytest.mark.parametrize("name", ["boxes.txt", "BOXES.CSV"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, text, name):
    table = read(tmp_path, text, name)
    assert table.frames.tolist() == [1, 1, 3]
    assert table.ids.tolist() == [1, 2, 1]
    assert table.detections.tolist() == DETECTIONS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,1,10,abc,5,5,1,1,-1,-1", "column 4 is 'abc'"),
        ("2,1,10,,5,5,1,1,-1,-1", "column 4 is ''"),
        ("2,1,10,10", "4 values, but line 1 has 10"),
        ('2,1,"1,100.5",10,5,5,1,1,-1,-1', "thousands separator"),
        ('2,1,"10,10,5,5,1,1,-1,-1', "3 values"),
        ("2.5,1,10,10,5,5,1,1,-1,-1", "the frame is 2.5"),
        ("-1,1,10,10,5,5,1,1,-1,-1", "the frame is -1"),
        ("nan,1,10,10,5,5,1,1,-1,-1", "the frame is nan"),
        ("2,1.5,10,10,5,5,1,1,-1,-1", "the id is 1.5"),
        ("2,9007199254740993,10,10,5,5,1,1,-1,-1", "the id is"),
        ("2,1,10,10,5,5,1,-7,-1,-1", "the class is -7"),
        (HEADER.strip(), "column 1 is 'frame'"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=rf"boxes\.txt, line 5: .*{re.escape(message)}"):
        read(tmp_path, f"{CLEAN}\n{row}\n{CLEAN}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,-1,abc\n" + CLEAN, "line 1: 3 values"),
        ("1;1;1,100;100;50;100;1\n", "line 1: column 3 is '1,100'"),
        ("1,100,100,150,200,0.9,0\n", "column 6 holds scores"),
        ("when,a,b,c,d\n1,2,3,4,5\n", "must name a frame column and a box"),
        ("<html>\n<body>Not found</body>\n", "no rows of numbers"),
        ("1," * 60_000, "longer than the limit"),
    ],
    ids=["damaged first row", "thousands or decimals", "no id column", "unknown header", "no table", "endless line"],
)
def test_an_unclear_file_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "boxes.txt").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_boxes(tmp_path / "boxes.txt")


def test_line_numbers_hold_across_blocks(tmp_path):
    text = "\n" + "".join(f"{frame},1,100.5,100,50,100,0.9,-1,-1,-1\n" for frame in range(1, 40_001))
    assert read(tmp_path, text).lines.tolist() == list(range(2, 40_002))
    with pytest.raises(InputError, match="line 40002"):
        read(tmp_path, text + "40001,1,x,1,1,1,1,-1,-1,-1")


@pytest.mark.parametrize("text", ["", "\n\n", HEADER, "# nothing found\n"])
def test_a_file_without_rows_is_empty(tmp_path, text):
    table = read(tmp_path, text)
    assert (len(table), table.last_frame, list(table.by_frame())) == (0, 0, [])
    assert table.detections_at(1).shape == (0, 6)


def test_the_columns_after_the_box(tmp_path):
    labels = read(tmp_path, "1,1,0,0,5,5,0,7,0.25\n1,2,0,0,5,5,1,1,1\n")
    assert (labels.flags.tolist(), labels.classes.tolist()) == ([False, True], [7, 1])
    assert labels.visibility.tolist() == [0.25, 1]
    assert read(tmp_path, "1,1,0,0,5,5,1,4.4852,5.5016,0\n1,2,0,0,5,5,1,4,5,0\n").classes.tolist() == [-1, -1]
    assert read(tmp_path, "1,1,0,0,5,5\n").detections.tolist() == [[0, 0, 5, 5, 1, -1]]


def test_a_fraction_in_a_column_of_whole_numbers_is_never_cut_off(tmp_path):
    assert read(tmp_path, "1,1,5,5,9,9,1,4.48,5.5,0\n").classes.tolist() == [-1]  # MOT15's world position
    with pytest.raises(InputError, match=r"line 1: the frame is 4\.48"):
        read(tmp_path, "4.48,1,5,5,9,9,1\n")


@pytest.mark.parametrize("line", [1, 2])
def test_a_spreadsheets_error_is_no_comment(tmp_path, line):
    with pytest.raises(InputError, match=f"line {line}: column 1 is '#REF!'"):
        read(tmp_path, "1,1,5,5,9,9,1\n" * (line - 1) + "#REF!,1,5,5,9,9,1\n")


@pytest.mark.parametrize(("name", "message"), [("Street", "in two ways"), ("", "not of all")])
def test_a_slip_in_a_videos_name_loses_no_box(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"frame,x,y,w,h,video\n1,5,5,9,9,street\n2,5,5,9,9,{name}\n", sequence="street")


def test_the_first_frame_can_be_stated(tmp_path):
    assert read(tmp_path, CLEAN, first_frame=0).frames.tolist() == [2, 2, 4]
    with pytest.raises(InputError, match="line 1: the frame is 0"):
        read(tmp_path, SAVED["frames from 0"], first_frame=1)


def test_frames_are_contiguous_views(tmp_path):
    table = pickle.loads(pickle.dumps(read(tmp_path, SAVED["unsorted"])))
    assert table.detections_at(1).tolist() == DETECTIONS[:2]
    assert table.detections_at(1).flags.c_contiguous
    assert table.detections_at(2).shape == (0, 6)
    assert list(table.by_frame()) == [(1, slice(0, 2)), (3, slice(2, 3))]
    assert table.select(table.ids == 1).lines.tolist() == [2, 1]


def test_embeddings_stay_with_their_lines(tmp_path):
    np.save(tmp_path / "boxes.emb.npy", np.array([[3, 3], [1, 1], [2, 2]], np.float16))
    table = read(tmp_path, HEADER + SAVED["unsorted"].replace("\n", "\n\n"))
    assert table.embeddings_at(1).tolist() == [[1, 1], [2, 2]]
    assert table.embeddings_at(3).tolist() == [[3, 3]]
    with pytest.raises(InputError, match="each of the 6 boxes"):
        read(tmp_path, CLEAN * 2)


@pytest.mark.parametrize(
    ("good", "bad"), [(b"NUMPY", b"nothing"), (b"(3, 2)", b"(3, 2" + b"9" * 30 + b")"), (b"}", b"("), (b"<f8", b"|O8")]
)
def test_damaged_embeddings_are_refused(tmp_path, good, bad):
    np.save(path := tmp_path / "boxes.emb.npy", np.ones((3, 2)))
    path.write_bytes(path.read_bytes().replace(good, bad))
    with pytest.raises(InputError, match=r"boxes\.emb\.npy"):
        read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("listed", "names"),
    [
        ("1,person\n2,traffic light\n", {1: "person", 2: "traffic light"}),
        ("id;name\r\n1;person\r\n2;car\r\n", {1: "person", 2: "car"}),
        ("person\n2 wheeler\ncar\n", {0: "person", 1: "2 wheeler", 2: "car"}),
    ],
)
def test_a_data_sets_class_names_are_found(tmp_path, listed, names):
    (tmp_path / "classes.txt").write_text(listed)
    (folder := tmp_path / "street" / "det").mkdir(parents=True)
    assert read(folder, CLEAN).class_names == names


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_AS")
def test_limits_hold_under_a_memory_cap(tmp_path):
    (tmp_path / "late.txt").write_text("100000000,-1,0,0,5,5,1\n")
    (tmp_path / "too_late.txt").write_text("1,-1,0,0,5,5,1\n1e12,-1,0,0,5,5,1\n")
    (tmp_path / "crowd.txt").write_text("1,-1,0,0,5,5,1\n" * 100_001)
    script = """
import resource, sys
from trackweave.io.boxes import InputError, read_boxes
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 100_000_000,) * 2)
for name in sys.argv[1:]:
    try:
        print(read_boxes(name).last_frame)
    except InputError as error:
        print(error)
"""
    command = [sys.executable, "-c", script, "late.txt", "too_late.txt", "crowd.txt"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).splitlines() == [
        "100000000",
        "too_late.txt, line 2: the frame is 1000000000000, but must be a whole number from 1 to 100,000,000. "
        "If the column holds times, replace them by frame numbers.",
        "crowd.txt, line 100001: this frame has more than the limit of 100,000 boxes.",
    ]


def test_a_registered_reader_is_found_by_suffix(tmp_path):
    @trackweave.register("dots", kind="reader")
    def read_dots(path, options):
        x, y = map(float, path.read_text().split())
        return BoxTable.from_columns([1], [-1], [[x - 1, y - 1, x + 1, y + 1, 1, -1]]) if x else None

    try:
        assert read(tmp_path, "5 7", "a.dots").boxes.tolist() == [[4, 6, 6, 8]]
        with pytest.raises(PluginError, match="'dots' gave a NoneType"):
            read(tmp_path, "0 0", "a.dots")
    finally:
        registry().remove("reader", "dots")
    with pytest.raises(InputError, match="Did you mean 'kitti'"):
        read(tmp_path, CLEAN, format="kiti")
