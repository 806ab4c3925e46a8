"""KITTI tracking text: frame (from 0), id, type, truncated, occluded, alpha, corners, a 3D box, and maybe a score."""

from pathlib import Path

import numpy as np

from trackweave.io.box_table import BoxTable, ReadOptions
from trackweave.io.formats.classes import name_key, number_names
from trackweave.io.formats.printing import print_rows
from trackweave.io.formats.text import Groups, TextTable
from trackweave.io.results import ResultWriter

TYPES = dict(enumerate(["Pedestrian", "Car", "Cyclist", "Van", "Truck", "Person", "Tram", "Misc", "DontCare"], 1))
_NO_3D_BOX = "-1 -1 -1 -1000 -1000 -1000 -10"


def read_kitti(path: Path, options: ReadOptions) -> BoxTable:
    """KITTI tracking text: labels or results."""
    text = TextTable.survey(path)
    text.require_width(10, "at least frame, id, type, truncated, occluded, alpha, left, top, right and bottom")
    score = 17 if text.width > 17 else None
    groups: Groups = {"frame": [0], "id": [1], "type": [2], "hidden": [3, 4], "detections": [6, 7, 8, 9, score, None]}
    columns = text.read(groups, text=["type"])
    types = ["Person" if name_key(word) == "personsitting" else word for word in columns.words["type"]]
    numbers, names = number_names(types, options.class_names or TYPES)
    type_of_row = columns.word_indices("type")
    detections = columns.values["detections"]
    detections[:, 5] = numbers[type_of_row]
    if score is None:
        detections[:, 4] = np.array([name_key(word) != "dontcare" for word in types])[type_of_row]
    return BoxTable.from_columns(
        columns.values["frame"][:, 0],
        columns.values["id"][:, 0],
        detections,
        columns.lines,
        options.first_frame or 0,
        truncated=columns.values["hidden"][:, 0],
        occluded=columns.values["hidden"][:, 1],
        class_names=names,
        source=str(path),
    )


class KittiWriter(ResultWriter):
    """KITTI tracking text, with the benchmark's placeholders for what a 2D tracker does not know."""

    def encode(self, frames: np.ndarray, rows: np.ndarray) -> bytes:
        x1, y1, x2, y2, ids, scores = rows.T[:6]
        types = self.class_column(rows, self._type)
        corners: list[np.ndarray | str] = [x1, " ", y1, " ", x2, " ", y2]
        return print_rows([frames - 1, " ", ids, " ", types, " -1 -1 -10 ", *corners, f" {_NO_3D_BOX} ", scores, "\n"])

    def _type(self, number: int) -> str:
        name = "_".join(self.class_name(number).replace('"', " ").split())
        # KITTI's "Person" is someone sitting, whom it does not score. A detector's "person" is its Pedestrian.
        if name_key(name) == "person" and "pedestrian" not in map(name_key, self.class_names.values()):
            return "Pedestrian"
        return name
