"""The built-in plugins, listed through the same hook as anyone else's. Each is imported only when it is used."""

from collections.abc import Iterator
from pathlib import Path

from trackweave.core.runtime.hooks import Plugin, hookimpl

TRACKWEAVE_API = 1

_KINDS = (
    "Schedule", "Backbone", "Detector", "Camera", "Appearance", "Calibration", "Motion", "Memory", "Cost",
    "Association", "Lifecycle", "Postprocess", "Analysis",
)  # fmt: skip

_STAGES = {
    "schedule": {
        "when_needed": "schedule.when_needed:WhenNeeded",
    },
    "backbone": {
        "pyramid": "backbone.pyramid:PyramidBackbone",
    },
    "detector": {
        "file": "detectors.file:FileDetector",
        "hub": "detectors.hub:HubDetector",
        "centernet": "detectors.centernet:CenterNetDetector",
        "onnx": "detectors.onnx:OnnxDetector",
        "ultralytics": "detectors.ultralytics:UltralyticsDetector",
        "tiles": "detectors.tiles:TilesDetector",
        "region": "detectors.tiles:RegionDetector",
    },
    "camera": {
        "sparse_flow": "camera.sparse_flow:SparseFlow",
        "file": "camera.file:FileCamera",
        "mdn": "camera.mdn:FlowCamera",
    },
    "appearance": {
        "reid": "appearance.reid:Reid",
        "colour_histogram": "appearance.colour_histogram:ColourHistogram",
        "patches": "appearance.patches:Patches",
    },
    "calibration": {
        "steadiness": "calibration.steadiness:Steadiness",
    },
    "motion": {
        "kalman": "motion.kalman:Kalman",
        "adaptive_kalman": "motion.adaptive_kalman:AdaptiveKalman",
        "imm": "motion.imm:InteractingModels",
        "adaptive_velocity": "motion.adaptive_velocity:AdaptiveVelocity",
        "mdn": "motion.mdn:FlowMotion",
    },
    "follower": {
        "median_flow": "follower.median_flow:MedianFlow",
    },
    "memory": {
        "gallery": "memory.gallery:Gallery",
        "moving_average": "memory.gallery:MovingAverage",
        "profile": "memory.profile:Profile",
        "pmn": "memory.pmn:PatchMemory",
    },
    "cost": {
        "iou": "costs.overlap:Iou",
        "giou": "costs.overlap:GeneralisedIou",
        "diou": "costs.overlap:DistanceIou",
        "height_iou": "costs.overlap:HeightIou",
        "rotated_iou": "costs.rotated:RotatedIou",
        "mask_iou": "costs.shapes:MaskIou",
        "keypoint_similarity": "costs.shapes:KeypointSimilarity",
        "distance": "costs.motion:Distance",
        "mahalanobis": "costs.motion:Mahalanobis",
        "likelihood": "costs.likelihood:Likelihood",
        "class": "costs.classes:ClassChange",
        "direction": "costs.motion:Direction",
        "absence": "costs.motion:Absence",
        "footing": "costs.motion:Footing",
        "score": "costs.score:ScoreChange",
        "weakness": "costs.score:Weakness",
        "appearance_evidence": "costs.appearance:AppearanceEvidence",
        "proxy_distance": "costs.proxy_distance:ProxyDistance",
    },
    "association": {
        "hungarian": "association.hungarian:Hungarian",
        "mutual_best": "association.mutual_best:MutualBest",
        "following": "association.following:Following",
        "pan": "association.pan.stage:PatchAssociation",
    },
    "lifecycle": {
        "standard": "lifecycle.standard:Standard",
    },
    "cue": {
        "position": "cues.position:Position",
        "continuity": "cues.continuity:Continuity",
        "resemblance": "cues.resemblance:Resemblance",
        "travel_time": "cues.travel_time:TravelTime",
    },
    "linking": {
        "consensus": "linking.consensus:Consensus",
    },
    "recognition": {
        "returning": "recognition.returning:Returning",
    },
    "postprocess": {
        "retrack": "postprocess.retracking:Retrack",
        "stitch": "postprocess.stitching:Stitch",
        "reidentify": "postprocess.reidentifying:Reidentify",
        "drop_short": "postprocess.dropping:DropShort",
        "smooth": "postprocess.smoothing:Smooth",
        "fill_gaps": "postprocess.gaps:FillGaps",
    },
    "analysis": {
        "line": "analysis.line:Line",
        "zone": "analysis.zone:Zone",
        "speed": "analysis.speed:Speed",
    },
}

_FORMATS = {
    "reader": {
        "mot": "mot:read_mot",
        "csv": "csv:read_csv",
        "jsonl": "json_lines:read_json_lines",
        "parquet": "tables:read_parquet",
        "kitti": "kitti:read_kitti",
        "cvat": "cvat:read_cvat",
        "coco": "coco:read_coco",
        "yolo": "yolo:read_yolo",
        "yolo_segment": "yolo:read_yolo_segment",
        "yolo_pose": "yolo:read_yolo_pose",
        "yolo_obb": "yolo:read_yolo_obb",
        "mots": "mots:read_mots",
        "bdd100k": "bdd100k:read_bdd100k",
        "label_studio": "label_studio:read_label_studio",
        "detrac": "detrac:read_detrac",
    },
    "writer": {
        "mot": "mot:MotWriter",
        "csv": "csv:CsvWriter",
        "jsonl": "json_lines:JsonLinesWriter",
        "parquet": "tables:ParquetWriter",
        "kitti": "kitti:KittiWriter",
        "cvat": "cvat:CvatWriter",
    },
}

_DEFAULTS = {
    "backbone": "pyramid",
    "detector": "hub",
    "camera": "sparse_flow",
    "appearance": "reid",
    "calibration": "steadiness",
    "motion": "kalman",
    "follower": "median_flow",
    "schedule": "when_needed",
    "memory": "gallery",
    "association": "hungarian",
    "lifecycle": "standard",
    "linking": "consensus",
}


@hookimpl
def trackweave_plugins() -> Iterator[Plugin]:
    for base in _KINDS:
        yield Plugin("kind", base.lower(), f"trackweave.core.runtime.kinds:{base}")
    yield Plugin("kind", "follower", f"{__name__}.follower.kind:Follower")
    for base in ("Cue", "Linking"):
        yield Plugin("kind", base.lower(), f"trackweave.multicamera.kinds:{base}")
    yield Plugin("kind", "recognition", f"{__name__}.recognition.kind:Recognition")
    for kind, targets in _STAGES.items():
        for name, target in targets.items():
            yield Plugin(kind, name, f"{__name__}.{target}", default=_DEFAULTS.get(kind) == name)
    for kind, targets in _FORMATS.items():
        for name, target in targets.items():
            yield Plugin(kind, name, f"trackweave.io.formats.{target}")
    for path in (Path(__file__).parents[1] / "pipelines").glob("*.yaml"):
        yield Plugin("recipe", path.stem, path)
