"""CPU time of the features around the frame loop, on a generated input and on one ten times as large.

Usage: python -m benchmarks.features [--only WORD...]
"""

import argparse
import json
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import trackweave
from benchmarks.scoring import Shape, generate, write_rows
from trackweave.evaluation.results import load_results
from trackweave.evaluation.truth import load_truth
from trackweave.io.boxes import read_boxes
from trackweave.io.masks import coco_run_lengths
from trackweave.io.results import open_writer
from trackweave.report import write_report

Job = Callable[[], object]
LINE, ZONE = [[900, 0], [900, 1080]], [[200, 200], [1500, 900]]


def labels(rows: int, crowd: int = 20) -> list[list[float]]:
    return generate(Shape(crowd), rows)[0][:, :6].round(2).tolist()


def data_set(folder: Path, rows: int, shape: Shape, sequences: int = 1, labelled: bool = True) -> Path:
    truth, found = generate(shape, rows)
    write_rows(folder / "result.txt", found)
    found[:, 1], found[:, 6] = -1, 0.9
    for number in range(sequences):
        for name, side in {"det": found, **({"gt": truth} if labelled else {})}.items():
            (folder / f"set/clip{number}/{name}").mkdir(parents=True)
            write_rows(folder / f"set/clip{number}/{name}/{name}.txt", side)
    return folder / "set"


def scored(truth: Path, result: Path) -> Job:
    def job() -> object:
        loaded = load_truth(truth)
        return [score.figures() for score in loaded.score(load_results(result, loaded)).values()]

    return job


def writing(suffix: str, folder: Path, rows: int, fields: bool = False) -> Job:
    tracker, table = trackweave.Tracker("sort"), generate(Shape(20), rows)[0]
    boxes = np.column_stack([table[:, 2:4], table[:, 2:4] + table[:, 4:6], table[:, 6]]).reshape(-1, 20, 5)
    given = {"depth": np.arange(20.0), "keypoints": np.linspace(0, 1, 1020).reshape(20, 17, 3)} if fields else None
    frames = [tracker.update(frame, fields=given) for frame in boxes]

    def job() -> None:
        with open_writer(folder / f"tracks{suffix}") as writer:
            for tracks in frames:
                writer.write(tracks.number, tracks)

    return job


def reading(suffix: str, folder: Path, rows: int, fields: bool = False) -> Job:
    writing(suffix, folder, rows, fields)()
    return partial(read_boxes, folder / f"tracks{suffix}")


def coco(folder: Path, rows: int, videos: int = 1, classes: int = 1) -> Path:
    table = labels(rows)
    frames = int(table[-1][0])
    document = {
        "videos": [{"id": video, "name": f"val/clip{video}.mp4"} for video in range(videos)],
        "categories": [{"id": number, "name": f"kind {number}"} for number in range(classes)],
        "images": [
            {"id": video * frames + frame, "video_id": video, "frame_id": frame, "file_name": f"{video}/{frame}.jpg"}
            for video in range(videos)
            for frame in range(1, frames + 1)
        ],
        "annotations": [
            {"image_id": video * frames + frame, "track_id": track, "bbox": box, "category_id": video % classes}
            for video in range(videos)
            for frame, track, *box in table
        ],
    }
    (folder / "labels.json").write_text(json.dumps(document))
    return folder / "labels.json"


def many_videos(folder: Path, videos: int, classes: int = 1) -> Job:
    file = coco(folder, 40, videos, classes)
    (folder / "result.json").write_text(file.read_text().replace("val/clip", "Clip"))
    return scored(file, folder / "result.json")


def bdd100k(folder: Path, rows: int) -> Job:
    frames: dict[float, list[object]] = {}
    for frame, track, x, y, width, height in labels(rows):
        box = {"x1": x, "y1": y, "x2": x + width, "y2": y + height}
        frames.setdefault(frame, []).append({"id": track, "category": "car", "box2d": box})
    listed = [{"name": f"{frame:.0f}.jpg", "frameIndex": frame, "labels": own} for frame, own in frames.items()]
    (folder / "labels.json").write_text(json.dumps(listed))
    return partial(read_boxes, folder / "labels.json")


def cvat_xml(folder: Path, rows: int) -> Job:
    tracks: dict[float, str] = {}
    for frame, track, x, y, width, height in labels(rows):
        box = f'<box frame="{frame:.0f}" xtl="{x}" ytl="{y}" xbr="{x + width}" ybr="{y + height}"/>'
        tracks[track] = tracks.get(track, "") + box
    text = "".join(f'<track id="{track:.0f}" label="car">{boxes}</track>' for track, boxes in tracks.items())
    (folder / "labels.xml").write_text(f"<annotations>{text}</annotations>")
    return partial(read_boxes, folder / "labels.xml")


def label_studio(folder: Path, rows: int) -> Job:
    regions: dict[float, list[object]] = {}
    for frame, track, x, y, *_ in labels(rows):
        regions.setdefault(track, []).append({"frame": frame, "x": x / 20, "y": y / 11, "width": 2, "height": 9})
    (folder / "labels.json").write_text(json.dumps([{"box": [{"sequence": keys} for keys in regions.values()]}]))
    return partial(read_boxes, folder / "labels.json")


def yolo(folder: Path, rows: int) -> Job:
    table = np.array(labels(rows))[:, 2:] / [2000, 1100, 2000, 1100]
    for frame, boxes in enumerate(table.reshape(-1, 20, 4), 1):
        np.savetxt(folder / f"clip_{frame}.txt", boxes, "0 %.6f %.6f %.6f %.6f")
    return partial(read_boxes, folder)


def mots(folder: Path, rows: int) -> Job:
    y, x = np.ogrid[:1080, :1920]
    masks = [coco_run_lengths(np.hypot(x - 50 - 90 * place, (y - 500) / 2) < 40)["counts"] for place in range(20)]
    lines = (f"{row // 20 + 1} {row % 20 + 1} 2 1080 1920 {masks[row % 20]}\n" for row in range(rows))
    (folder / "masks.txt").write_text("".join(lines))
    return scored(folder / "masks.txt", folder / "masks.txt")


def regions(folder: Path, rows: int) -> Job:
    truth, found = generate(Shape(5), rows)
    ignored = truth[::5].copy()
    ignored[:, 2:6] = 0, 0, 600, 300
    for name, side in {"clip_gt": truth, "clip_gt_ignore": ignored, "result": found}.items():
        write_rows(folder / f"{name}.txt", side)
    return scored(folder / "clip_gt.txt", folder / "result.txt")


def comparing(folder: Path, rows: int, sequences: int = 1, labelled: bool = True, **options: object) -> Job:
    data = data_set(folder, rows, Shape(5, 100), sequences, labelled)
    return partial(trackweave.compare, data, ["bytetrack", "sort"], cache=False, **options)


def result_folder(folder: Path, sequences: int) -> Job:
    data = data_set(folder, 40, Shape(5), sequences)
    (folder / "other").mkdir()
    for sequence in data.iterdir():
        (folder / "other" / f"{sequence.name}.txt").write_bytes((folder / "result.txt").read_bytes())
    return partial(trackweave.compare, data, [folder / "other"])


def shared_detections(folder: Path, videos: int) -> Job:
    data = data_set(folder, 40, Shape(5), videos, labelled=False)
    return partial(trackweave.compare, data, "sort", detections=coco(folder, 200, videos), cache=False)


def reporting(folder: Path, rows: int, sequences: int = 1, labelled: bool = True) -> Job:
    return partial(write_report, comparing(folder, rows, sequences, labelled)(), folder / "report.html")


def counting_results(folder: Path, rows: int) -> Job:
    data = data_set(folder, rows, Shape(5, 100))
    return partial(trackweave.compare, data, [folder / "result.txt"], lines={"door": LINE}, zones={"hall": ZONE})


def tuning(folder: Path, rows: int, sequences: int, trials: int) -> Job:
    return partial(trackweave.tune, data_set(folder, rows, Shape(5, 100), sequences), "bytetrack", trials=trials)


def explaining(folder: Path, rows: int, crowd: int) -> Job:
    data = data_set(folder, rows, Shape(crowd, 10**6), labelled=False)
    return partial(trackweave.explain, data, frame=rows // crowd - 1, id=2)


def crowd_of(boxes: int, frames: int = 50) -> np.ndarray:
    random = np.random.default_rng(0)
    corners = random.uniform(0, 200 * boxes**0.5, (boxes, 2)) + random.normal(0, 2, (frames, boxes, 2)).cumsum(0)
    return np.dstack([corners, corners + np.array([40, 100]), np.full((frames, boxes), 0.9)])


def tracking(_: Path, boxes: int, stages: dict[str, object] | None = None, fields: bool = False) -> Job:
    tracker, frames = trackweave.Tracker("bytetrack", stages), crowd_of(boxes)
    given = {"depth": np.ones(boxes), "keypoints": np.ones((boxes, 17, 3))} if fields else None
    return lambda: [dict(tracker.update(frame, fields=given).fields) for frame in frames]


def saving(folder: Path, boxes: int) -> Job:
    tracker, random = trackweave.Tracker(), np.random.default_rng(0)
    for frame in crowd_of(boxes):
        frame = frame[random.random(boxes) < 0.8]
        tracker.update(
            frame, fields={"depth": frame[:, 0], "outline": [np.ones(3 + at % 5) for at in range(len(frame))]}
        )
    return lambda: (tracker.save(folder / "state"), trackweave.Tracker.load(folder / "state"))


def tiling(_: Path, boxes: int) -> Job:
    """Joining what a detector found in the tiles of one picture, without the detector."""
    from trackweave.plugins.detectors.seams import View, joined

    found, side, views = np.column_stack([crowd_of(boxes, 1)[0], np.zeros(boxes)]), int(200 * boxes**0.5), []
    for corner in 512 * np.argwhere(np.ones((side // 512 + 1,) * 2)):
        rows = found - [*corner, *corner, 0, 0]
        rows[:, :4] = rows[:, :4].clip(0, 640)
        views.append(View(np.r_[corner, corner + 640], rows[(rows[:, 2:4] - rows[:, :2]).min(axis=1) > 8], {}))
    return partial(joined, views, (side, side, 3))


ANALYSES = {"door": {"use": "line", "points": LINE}, "hall": {"use": "zone", "points": ZONE}, "pace": {"use": "speed"}}
SUFFIXES = ".txt", ".csv", ".jsonl", ".parquet", ".kitti.txt", ".zip"
# What is timed, what its size counts, the smaller size, and what prepares it.
CASES: list[tuple[str, str, int, Callable[[Path, int], Job]]] = [
    *((f"write {suffix}", "rows", 10_000, partial(writing, suffix)) for suffix in SUFFIXES),
    ("write .jsonl with fields", "rows", 2000, partial(writing, ".jsonl", fields=True)),
    *((f"read {suffix}", "rows", 10_000, partial(reading, suffix)) for suffix in SUFFIXES),
    ("read .jsonl with fields", "rows", 2000, partial(reading, ".jsonl", fields=True)),
    ("read COCO", "rows", 10_000, lambda folder, rows: partial(read_boxes, coco(folder, rows))),
    ("read BDD100K", "rows", 10_000, bdd100k),
    ("read CVAT's XML", "rows", 10_000, cvat_xml),
    ("read Label Studio", "rows", 10_000, label_studio),
    ("read YOLO", "rows", 10_000, yolo),
    ("eval of masks", "rows", 1000, mots),
    ("eval with ignored regions", "rows", 10_000, regions),
    ("eval of one file's videos", "videos", 60, many_videos),
    ("eval, a class for each video", "videos", 10, lambda folder, videos: many_videos(folder, videos, videos)),
    ("compare", "rows", 10_000, comparing),
    ("compare, unlabelled", "rows", 10_000, partial(comparing, labelled=False)),
    ("compare, counting a result", "rows", 10_000, counting_results),
    ("compare, many sequences", "sequences", 20, lambda folder, count: comparing(folder, 100, count)),
    ("compare, a folder of results", "sequences", 30, result_folder),
    ("compare, one file of detections", "videos", 6, shared_detections),
    ("report", "rows", 10_000, reporting),
    ("report, unlabelled", "rows", 10_000, partial(reporting, labelled=False)),
    ("report, many sequences", "sequences", 20, lambda folder, count: reporting(folder, 100, count)),
    ("tune, many trials", "trials", 15, lambda folder, trials: tuning(folder, 100, 3, trials)),
    ("tune, many sequences", "sequences", 6, lambda folder, count: tuning(folder, 100, count, 5)),
    ("explain, late", "rows", 10_000, partial(explaining, crowd=5)),
    ("explain, in a crowd", "boxes", 200, lambda folder, boxes: explaining(folder, 20 * boxes, boxes)),
    ("50 frames of bytetrack", "boxes", 1000, tracking),
    ("50 frames with line, zone, speed", "boxes", 1000, partial(tracking, stages=ANALYSES)),
    ("50 frames with fields", "boxes", 1000, partial(tracking, fields=True)),
    ("save and load", "boxes", 1000, saving),
    ("joining tiles", "boxes", 600, tiling),
]


def seconds_of(prepare: Callable[[Path, int], Job], size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        job = prepare(Path(folder), size)
        started = time.process_time()
        job()
        return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], help="the cases that have one of these words")
    words = parser.parse_args().only
    warnings.simplefilter("ignore", trackweave.TrackweaveWarning)
    print(f"{'':<34}{'size':>16}{'CPU ms':>9}{'at 10 ×':>9}{'ratio':>7}")
    for title, unit, size, prepare in CASES:
        if any(word in title for word in words):
            _, small, large = (seconds_of(prepare, times * size) for times in (1, 1, 10))  # the first warms up
            amount = f"{size:,} {unit}"
            print(f"{title:<34}{amount:>16}{1000 * small:>9.0f}{1000 * large:>9.0f}{large / small:>7.1f}", flush=True)


if __name__ == "__main__":
    main()
