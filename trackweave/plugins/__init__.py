"""The built-in plugins, listed through the same hook as anyone else's. Each is imported only when it is used."""

from collections.abc import Iterator
from pathlib import Path

from trackweave.core.hooks import Plugin, hookimpl

TRACKWEAVE_API = 1

_STAGES = {
    "backbone": {
        "pyramid": "appearance.backbone:PyramidBackbone",
    },
    "detector": {
        "file": "detectors.file:FileDetector",
        "hub": "detectors.hub.stage:HubDetector",
        "centernet": "detectors.centernet.stage:CenterNetDetector",
        "onnx": "detectors.onnx:OnnxDetector",
    },
    "camera": {
        "sparse_flow": "motion.camera:SparseFlow",
        "file": "motion.camera_file:FileCamera",
        "mdn": "motion.mdn.stages:FlowCamera",
    },
    "appearance": {
        "reid": "appearance.reid.stage:Reid",
        "patches": "appearance.patches:Patches",
    },
    "motion": {
        "kalman": "motion.kalman:Kalman",
        "imm": "motion.imm:InteractingModels",
        "adaptive_velocity": "motion.adaptive_velocity:AdaptiveVelocity",
        "mdn": "motion.mdn.stages:FlowMotion",
    },
    "memory": {
        "gallery": "memory.gallery:Gallery",
        "moving_average": "memory.gallery:MovingAverage",
        "pmn": "memory.pmn:PatchMemory",
    },
    "cost": {
        "iou": "association.overlap_costs:Iou",
        "giou": "association.overlap_costs:GeneralisedIou",
        "diou": "association.overlap_costs:DistanceIou",
        "height_iou": "association.overlap_costs:HeightIou",
        "distance": "association.motion_costs:Distance",
        "mahalanobis": "association.motion_costs:Mahalanobis",
        "direction": "association.motion_costs:Direction",
        "absence": "association.motion_costs:Absence",
        "footing": "association.motion_costs:Footing",
        "score": "association.score_costs:ScoreChange",
        "weakness": "association.score_costs:Weakness",
        "proxy_distance": "association.proxy_distance:ProxyDistance",
    },
    "association": {
        "hungarian": "association.hungarian:Hungarian",
        "mutual_best": "association.mutual_best:MutualBest",
        "pan": "association.pan.stage:PatchAssociation",
    },
    "lifecycle": {
        "standard": "lifecycle.standard:Standard",
    },
    "postprocess": {
        "stitch": "postprocess.stitching:Stitch",
        "drop_short": "postprocess.dropping:DropShort",
        "smooth": "postprocess.smoothing:Smooth",
        "fill_gaps": "postprocess.gaps:FillGaps",
    },
}

_FORMATS = {
    "reader": {
        "mot": "mot:read_mot",
        "csv": "named:read_csv",
        "jsonl": "json_lines:read_json_lines",
        "kitti": "kitti:read_kitti",
        "cvat": "cvat:read_cvat",
        "coco": "coco:read_coco",
        "yolo": "yolo:read_yolo",
    },
    "writer": {
        "mot": "mot:MotWriter",
        "csv": "named:CsvWriter",
        "jsonl": "json_lines:JsonLinesWriter",
        "kitti": "kitti:KittiWriter",
        "cvat": "cvat:CvatWriter",
    },
}

_DEFAULTS = {
    "backbone": "pyramid",
    "detector": "hub",
    "camera": "sparse_flow",
    "appearance": "reid",
    "motion": "kalman",
    "memory": "gallery",
    "association": "hungarian",
    "lifecycle": "standard",
}


@hookimpl
def trackweave_plugins() -> Iterator[Plugin]:
    for kind, targets in _STAGES.items():
        for name, target in targets.items():
            yield Plugin(kind, name, f"{__name__}.{target}", default=_DEFAULTS.get(kind) == name)
    for kind, targets in _FORMATS.items():
        for name, target in targets.items():
            yield Plugin(kind, name, f"trackweave.io.formats.{target}")
    for path in (Path(__file__).parents[1] / "pipelines").glob("*.yaml"):
        yield Plugin("recipe", path.stem, path)
