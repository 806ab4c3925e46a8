"""Benchmarks with regions that are ignored, or with a file for each frame."""

import numpy as np
import pytest

from tests.cli.test_eval import evaluate, refusal
from trackweave.evaluation.regions import mostly_covered
from trackweave.io.boxes import BoxTable

CAR, HIDDEN, STRAY = "1,100,100,50,100", "2,320,120,20,20", "3,700,100,20,20"
REGION = "0,300,100,200,200"


def save(path, *rows, frames=(1, 2, 3)):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{frame},{row}\n" for frame in frames for row in rows))
    return path


def visdrone(folder):
    save(folder / "clip.txt", f"{CAR},1,4,0.0,1.0", f"{REGION},0,0,0,0", "5,400,200,20,20,1,4,0,2")


def uavdt(folder, plain=True):
    if plain:
        save(folder / "clip_gt.txt", f"{CAR},1,1,-1")
    save(folder / "clip_gt_whole.txt", f"{CAR},2,3,1")
    save(folder / "clip_gt_ignore.txt", f"{REGION},1,-1,-1")


def detrac(folder):
    car = '<target id="1"><box left="100" top="100" width="50" height="100"/><attribute vehicle_type="van"/></target>'
    frames = "".join(f'<frame density="1" num="{n}"><target_list>{car}</target_list></frame>' for n in (1, 2, 3))
    region = '<ignored_region><box left="300" top="100" width="200" height="200"/></ignored_region>'
    (folder / "clip_v3.xml").write_text(f'<sequence name="clip"><sequence_attribute/>{region}{frames}</sequence>')


@pytest.mark.parametrize("write", [visdrone, uavdt, lambda folder: uavdt(folder, plain=False), detrac])
def test_only_a_box_in_an_ignored_region_is_excused(tmp_path, capsys, write):
    (tmp_path / "truth").mkdir()
    write(tmp_path / "truth")
    save(tmp_path / "out" / "clip.txt", *(f"{box},0.9,-1,-1,-1" for box in (CAR, HIDDEN, STRAY)))
    figures = evaluate(capsys, tmp_path / "truth", tmp_path / "out")["sequences"]["clip"]
    assert (figures["TP"], figures["FP"], figures["FN"]) == (3, 3, 0)


def test_class_0_is_a_region_only_in_visdrone(tmp_path, capsys):
    truth = save(tmp_path / "truth.txt", f"{REGION},1,0,0,0")
    assert evaluate(capsys, truth, truth)["combined"]["TP"] == 3


def test_regions_cover_together_and_their_overlap_counts_once():
    boxes = BoxTable.from_columns([1, 2, 3], [1, 1, 1], [[0, 0, 10, 10, 1, 0]] * 3)
    regions = np.array([[0, 0, 0, 3, 10], [1, 7, 0, 20, 10], [2, 0, 0, 4, 10]])
    assert mostly_covered(boxes, regions).tolist() == [True, False, False]


def jde(folder, swap_at=99, scale=1):
    folder.mkdir(parents=True)
    for frame in range(1, 7):
        ids = (2, 1) if frame >= swap_at else (1, 2)
        rows = [[0, track, *(scale * np.array([x, 0.5, 0.1, 0.2]))] for track, x in zip(ids, (0.2, 0.7), strict=True)]
        np.savetxt(folder / f"{frame:06d}.txt", rows, "%g")
    return folder


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_file_for_each_frame_is_one_sequence(tmp_path, capsys, scale):
    report = evaluate(capsys, jde(tmp_path / "truth", scale=scale), jde(tmp_path / "out", 4, scale))
    assert list(report["sequences"]) == ["truth"]
    assert (report["combined"]["IDSW"], report["combined"]["HOTA"]) == (2, pytest.approx(100 / 3**0.5))


def test_a_data_set_of_such_folders_against_pixels(tmp_path, capsys):
    for name in "ab":
        jde(tmp_path / "truth" / name / "img1")
        save(tmp_path / "out" / f"{name}.txt", "1,150,200,100,100,1", "2,650,200,100,100,1", frames=range(1, 7))
    assert "--image-size" in refusal(capsys, tmp_path / "truth", tmp_path / "out")
    report = evaluate(capsys, tmp_path / "truth", tmp_path / "out", "--image-size", "1000x500")
    assert {name: figures["HOTA"] for name, figures in report["sequences"].items()} == {"a": 100, "b": 100}


def test_numbered_sequences_of_six_columns_are_not_frames(tmp_path, capsys):
    for name in "0001", "0002":
        (tmp_path / f"{name}.txt").write_text("1 1 10 10 5 5\n2 1 10 10 5 5\n")
    assert list(evaluate(capsys, tmp_path, tmp_path)["sequences"]) == ["0001", "0002"]
