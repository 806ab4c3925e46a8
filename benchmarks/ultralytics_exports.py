"""Check the `onnx` and `ultralytics` detectors against Ultralytics' own reading of the same files.

    PYTHONPATH=. .venv-peers/bin/python -m benchmarks.ultralytics_exports [WORD]...

The models have random weights, so nothing is downloaded. WORDs pick cases by name. The peers' environment also needs
trackweave's own dependencies and its onnx extra.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

import trackweave
from trackweave.models.hub.quantise import dead_leaves
from trackweave.models.placement import Placement

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

SIZE, MIN_SCORE, MOST_BOXES = 256, 0.25, 3000
IMAGES = [dead_leaves(1080, 1920), dead_leaves(1333, 1000)[::4, ::4].copy()]
TASKS = ("", "-seg", "-pose", "-obb")
CASES = [
    *((f"yolo11n{task}", export) for task in TASKS for export in ({}, {"nms": True}, None)),
    *((f"yolo26n{task}", {"nms": False}) for task in TASKS),
    ("yolo11n", {"dynamic": True}),
    ("yolo11n-seg", {"imgsz": (224, 256)}),  # with a border that is no multiple of 4, Ultralytics blurs its masks
    ("yolov8n-p6", {"dynamic": True}),
    ("rtdetr-l", {}),
    ("rtdetr-l", None),
]
"""An architecture and its export's options, or None for the .pt file itself."""
SPECK = 20  # pixels
TOLERANCES = {"boxes": 0.05, "keypoints": 0.05, "oriented": 0.05, "masks": 0.01}


def random_weights(architecture: str, path: Path) -> None:
    """Normalise on the pictures and widen the scores, so that a few anchors stand out as in a trained model."""
    import ultralytics

    torch.manual_seed(0)
    model = (ultralytics.RTDETR if "rtdetr" in architecture else ultralytics.YOLO)(f"{architecture}.yaml")
    network = model.model.requires_grad_(False).eval()
    for name, module in network.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1.0
            module.weight.fill_(0.3)
        elif isinstance(module, torch.nn.Conv2d) and module.bias is not None and "cv3" in name:
            module.weight.normal_(0, 3 / module.in_channels**0.5)
            module.bias.fill_(-1.8 - 0.15 * np.log(module.out_channels))
        elif "dec_score_head." in name:
            module.bias.fill_(-2.5)
    pictures = np.stack([Placement.letterbox(image, (SIZE, SIZE)).apply(image, 114, False) for image in IMAGES])
    network(torch.from_numpy(pictures).flip(3).permute(0, 3, 1, 2) / 255)
    network.eval()
    model.save(path)


def theirs(result: Any) -> dict[str, np.ndarray]:
    found = result.boxes if result.obb is None else result.obb
    boxes, extent = found.xyxy.numpy(), np.tile(result.orig_shape[::-1], 2)
    cut = boxes.clip(0, extent)
    arrays = {"boxes": np.column_stack([cut if result.obb is None else boxes, 100 * found.conf, found.cls])}
    if result.obb is not None:
        arrays["oriented"] = result.obb.xywhr.numpy()
    if result.keypoints is not None:
        arrays["keypoints"] = result.keypoints.data.numpy()
    if result.masks is not None:
        arrays["masks"] = result.masks.data.numpy() > 0
    return {name: values[(cut[:, 2:] > cut[:, :2]).all(axis=1)] for name, values in arrays.items()}


def ours(found: Any, image: np.ndarray) -> dict[str, np.ndarray]:
    rows, fields = found if isinstance(found, tuple) else (found, {})
    if "oriented" not in fields:  # Ultralytics leaves RT-DETR's boxes uncut
        rows[:, :4] = rows[:, :4].clip(0, np.tile(image.shape[1::-1], 2))
    return {"boxes": rows * [1, 1, 1, 1, 100, 1], **fields}


def differences(mine: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> dict[str, float]:
    """The largest, in pixels or hundredths of a score; for masks, the share of their pixels."""
    if mine.keys() != expected.keys() or not 0 < len(expected["boxes"]) <= len(mine["boxes"]):
        return {"boxes": np.inf}
    _, order = linear_sum_assignment(np.abs(expected["boxes"][:, None] - mine["boxes"]).sum(axis=2))
    for extra in set(range(len(mine["boxes"]))) - set(order):
        if "masks" not in mine or mine["masks"][extra].sum() > SPECK:  # Ultralytics drops a box with an empty mask
            return {"boxes": np.inf}
    return {
        name: float((mine[name][order] ^ values).sum() / values.sum())
        if name == "masks"
        else float(np.abs(mine[name][order] - values).max())
        for name, values in expected.items()
    }


def check(architecture: str, export: dict[str, Any] | None, folder: Path) -> bool:
    import ultralytics

    load = ultralytics.RTDETR if "rtdetr" in architecture else ultralytics.YOLO
    path, size = folder / f"{architecture}.pt", (export or {}).get("imgsz", SIZE)
    if not path.exists():
        random_weights(architecture, path)
    settings: dict[str, Any] = {"use": "ultralytics", "size": SIZE}
    max_iou = 0.7
    if export is not None:
        path = load(path).export(format="onnx", simplify=False, **{"imgsz": size, **export})
        is_finished = "nms" in export or "rtdetr" in architecture  # Ultralytics then removes no more duplicates
        max_iou = 1.0 if "obb" in architecture else max_iou  # Ultralytics only estimates rotated overlap, so keep all
        settings = {"use": "onnx", "max_iou": 1 if is_finished else max_iou}
    settings |= {"model": str(path), "min_score": MIN_SCORE}
    overrides = {f"detector.{key}": value for key, value in settings.items()}
    detector, passed = trackweave.Tracker("sort", overrides, device="cpu").stage("detector"), True
    for image in IMAGES:
        options = {"imgsz": size, "conf": MIN_SCORE, "retina_masks": True, "max_det": MOST_BOXES}
        expected = theirs(load(path).predict(image, iou=max_iou, **options)[0])
        mine = ours(detector.detect_batch([image])[0], image)
        gaps = differences(mine, expected)
        agrees = all(gap <= TOLERANCES[name] for name, gap in gaps.items())
        shown = ", ".join(f"{name} {gap:.1g}" for name, gap in gaps.items())
        counts = f"{len(mine['boxes'])} of {len(expected['boxes'])} boxes"
        print("ok  " if agrees else "FAIL", architecture, ".pt" if export is None else export, counts, shown)
        passed &= agrees
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    words = parser.parse_args().words
    with tempfile.TemporaryDirectory() as scratch:
        results = [check(*case, Path(scratch)) for case in CASES if all(word in str(case) for word in words)]
    sys.exit(not all(results))
