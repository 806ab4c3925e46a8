"""MOTChallenge text: frame, id, left, top, width, height, score or flag, then class and visibility or -1, -1, -1."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from trackweave.core.errors import InputError
from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.printing import print_position, print_rows
from trackweave.io.formats.text import Groups, TextTable
from trackweave.io.results import GROUND_COLUMNS, ResultWriter

_VISDRONE = "ignored region,pedestrian,people,bicycle,car,van,truck,tricycle,awning-tricycle,bus,motor,others"
VISDRONE_CLASSES = dict(enumerate(_VISDRONE.split(",")))
VISDRONE_REGIONS = (0, 11)


def read_mot(path: Path, options: ReadOptions) -> BoxTable:
    """MOTChallenge text: detections, labels or results."""
    text = TextTable.survey(path)
    text.require_width(6, "at least frame, id, left, top, width and height")
    score, eighth, ninth = (column if column < text.width else None for column in (6, 7, 8))
    groups: Groups = {"frame": [0], "id": [1], "detections": [2, 3, 4, 5, score, eighth], "ninth": [ninth]}
    may_be_visdrone = text.width == 10 and all(cell[:1] in ("0", "1", "2") for cell in text.first_row[8:])
    columns = text.read({**groups, "tenth": [9]} if may_be_visdrone else groups)
    detections = columns.values["detections"]
    if text.width <= 7 and len(detections) and (detections[:, 2] > 2).all() and (detections[:, 3] < 1).all():
        raise InputError(
            f"{path}, line {text.first_line}: column 6 holds scores, where MOTChallenge has the height. "
            "Add a header that names the columns, such as frame,x1,y1,x2,y2,score,class."
        )
    sizes_to_corners(detections)
    if score is None:
        detections[:, 4] = 1
    is_visdrone = may_be_visdrone and _follows_visdrone(detections, columns.values["ninth"], columns.values["tenth"])
    if eighth is None:
        detections[:, 5] = -1
    elif text.width >= 10:
        _settle_classes(detections[:, 5], columns.values.pop("ninth")[:, 0])
    table = BoxTable.from_columns(
        columns.values["frame"][:, 0],
        columns.values["id"][:, 0],
        detections,
        columns.lines,
        options.first_frame,
        visibility=columns.values["ninth"][:, 0] if text.width == 9 else None,
        class_names=options.class_names,
        source=str(path),
    )
    if not is_visdrone:
        return table
    is_region = np.isin(table.classes, VISDRONE_REGIONS)
    table.scores[is_region] = 0
    return replace(
        table, class_names=table.class_names or VISDRONE_CLASSES, ignored=as_regions(table.select(is_region))
    )


def as_regions(table: BoxTable) -> np.ndarray:
    return np.column_stack([table.frames, table.boxes])


def _follows_visdrone(detections: np.ndarray, truncation: np.ndarray, occlusion: np.ndarray) -> bool:
    """Whether rows end in a flag, one of VisDrone's categories, and two levels; and category 0 never counts."""
    flags, classes = detections[:, 4], detections[:, 5]
    levels = np.isin(flags, (0, 1)).all() and np.isin(truncation, range(3)).all() and np.isin(occlusion, range(3)).all()
    return bool(levels and np.isin(classes, list(VISDRONE_CLASSES)).all() and not flags[classes == 0].any())


def sizes_to_corners(boxes: np.ndarray, centred: bool = False) -> None:
    """Turn left and top, or the centre, and width and height into corners, in place."""
    with np.errstate(invalid="ignore", over="ignore"):  # the tracker reports boxes that are not finite
        for axis in (0, 1):
            if centred:
                boxes[:, axis] -= boxes[:, axis + 2] / 2
            boxes[:, axis + 2] += boxes[:, axis]


def _settle_classes(eighth: np.ndarray, ninth: np.ndarray) -> None:
    """In ten columns the eighth is a class, MOT15's world position, or -1 with our class after it."""
    if (eighth == -1).all():
        eighth[:] = ninth
    if (eighth != np.floor(eighth)).any():
        eighth[:] = -1


def box_parts(frames: np.ndarray, rows: np.ndarray) -> list[np.ndarray | str]:
    """The six columns that start every MOTChallenge row."""
    x1, y1, x2, y2, ids = rows.T[:5]
    return [frames, ",", ids, ",", x1, ",", y1, ",", x2 - x1, ",", y2 - y1]


class MotWriter(ResultWriter):
    """MOTChallenge text. TrackEval refuses more than 1 in column 8, so the class is in 9, and the ground after 10."""

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        measures = self.measure_columns()
        places = [list(map(print_position, measures[name].tolist())) for name in GROUND_COLUMNS if name in measures]
        ground = [part for column in places for part in (",", np.array(column, "S"))]
        return print_rows([*box_parts(frames, rows), ",", rows[:, 5], ",-1,", rows[:, 6], ",-1", *ground, "\n"])
