"""UA-DETRAC's XML: one sequence's vehicles, frame by frame, and the regions that are ignored throughout."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from trackweave.io.box_table import EVERY_FRAME, BoxTable, ReadOptions
from trackweave.io.formats.documents import Collector, load_xml, naming_faults

TYPES = dict(enumerate(["car", "van", "bus", "others"], 1))


def read_detrac(path: Path, options: ReadOptions) -> BoxTable:
    """UA-DETRAC's XML."""
    root, boxes = load_xml(path), Collector(path, "<frame>")
    with naming_faults(f"{path}, <ignored_region>"):
        regions = [[EVERY_FRAME, *_corners(box)] for box in root.findall("ignored_region/box")]
    for number, frame in enumerate(root.findall("frame"), 1):
        with naming_faults(f"{path}, <frame> {number}"):
            for target in frame.findall("target_list/target"):
                kind = next((facts.get("vehicle_type", "") for facts in target.findall("attribute")), "")
                (box,) = target.findall("box")
                boxes.add(number, int(frame.attrib["num"]), target.attrib["id"], _corners(box), 1, kind)
    ignored = np.array(regions) if regions else None
    return boxes.table(1, options.class_names or TYPES, video=root.get("name"), ignored=ignored)


def _corners(box: Element) -> list[float]:
    left, top, width, height = (float(box.attrib[key]) for key in ("left", "top", "width", "height"))
    return [left, top, left + width, top + height]
