"""The detectors on 1080p frames, beside a plain transformers loop over the default model.

python -m benchmarks.detectors DATA [--cpu-time] [--modern | --sizes | --first-rows | --accuracy]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import trackweave
from trackweave.core.runtime.detectors import class_names_of
from trackweave.io.sources import open_source
from trackweave.models.centernet.targets import IGNORED
from trackweave.plugins.detectors.hub import DEFAULT_MODEL
from trackweave.training.detection.examples import ImageLabels, extent, spread_frames
from trackweave.training.detection.labels import read_clip
from trackweave.training.detection.precision import average_precision

Detect = Callable[[list[np.ndarray]], Any]
TIMED_FRAMES = 3


def load(name: str, **settings: Any) -> Any:
    overrides = {f"detector.{key}": value for key, value in {"use": name, **settings}.items()}
    return trackweave.Tracker("bytetrack", overrides, device="cpu").stage("detector")


def plain_loop() -> Detect:
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor = AutoImageProcessor.from_pretrained(DEFAULT_MODEL)
    model = AutoModelForObjectDetection.from_pretrained(DEFAULT_MODEL)

    @torch.inference_mode()
    def detect(images: list[np.ndarray]) -> Any:
        outputs = model(**processor(images=images[0][..., ::-1].copy(), return_tensors="pt"))
        return processor.post_process_object_detection(outputs, 0.1, [images[0].shape[:2]])

    return detect


def frame_seconds(detect: Detect, data: Path, clock: Callable[[], float] = time.process_time) -> float:
    """The time of one frame, after one to warm up."""
    frames = open_source(data / "video" / "people-val" / "MOT17-11")[0].frames()
    first, *images = (frame.image for frame in islice(frames, TIMED_FRAMES + 1))
    detect([first])
    started = clock()
    for image in images:
        detect([image])
    return (clock() - started) / TIMED_FRAMES


def precision(detector: Any, sequences: Path, frames: int) -> dict[str, float]:
    """AP on the pedestrians that are at least half visible, with boxes cut to the image."""
    person = next(number for number, name in class_names_of(detector).items() if name == "person")
    found, truths = [], []
    for clip in open_source(sequences):
        examples = read_clip(clip, 32, frames, least_visible=0.5).examples
        for example, (_, image) in zip(examples, spread_frames(clip, frames), strict=True):
            boxes, classes = example.truth
            found += detector.detect_batch([image])
            truths.append(ImageLabels(boxes.clip(0, 1) * extent(image), np.where(classes == IGNORED, IGNORED, person)))
    return average_precision(found, truths)


def speed(data: Path, clock: Callable[[], float]) -> None:
    contestants = {"plain transformers loop": plain_loop}
    for runtime in ("torch", "onnx", "auto"):
        contestants[f"hub, runtime={runtime}"] = lambda runtime=runtime: load("hub", runtime=runtime).detect_batch
    for size in (480, 360):
        contestants[f"hub, size={size}"] = lambda size=size: load("hub", size=size).detect_batch
    contestants["centernet"] = lambda: load("centernet").detect_batch
    baseline = None
    for name, make in contestants.items():
        seconds = frame_seconds(make(), data, clock)
        baseline = baseline or seconds
        print(f"{name:26}{1000 * seconds:7.0f} ms a frame{baseline / seconds:7.2f}×", flush=True)


def modern_models() -> dict[str, tuple[Any, Any]]:
    """Configurations of about the size of the smallest published ones, and their processors."""
    import transformers as hub

    square = hub.RTDetrImageProcessor(size={"height": 640, "width": 640})
    resnet = hub.RTDetrResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", out_indices=[2, 3, 4]
    )
    slim = {"decoder_layers": 3, "hidden_expansion": 0.5, "num_labels": 80}
    hgnet = hub.HGNetV2Config(
        stem_channels=[3, 16, 16],
        stage_in_channels=[16, 64, 256, 512],
        stage_mid_channels=[16, 32, 64, 128],
        stage_out_channels=[64, 256, 512, 1024],
        hidden_sizes=[64, 256, 512, 1024],
        stage_num_blocks=[1, 1, 2, 1],
        stage_numb_of_layers=[3] * 4,
        out_indices=[2, 3, 4],
    )
    dino = hub.RfDetrDinov2Config(
        hidden_size=384, num_attention_heads=6, patch_size=16, num_windows=2, image_size=384, out_indices=[3, 6, 9, 12]
    )
    return {
        "RT-DETRv2": (hub.RTDetrV2Config(backbone_config=resnet, encoder_in_channels=[128, 256, 512], **slim), square),
        "D-FINE": (
            hub.DFineConfig(backbone_config=hgnet, encoder_in_channels=[256, 512, 1024], depth_mult=0.34, **slim),
            square,
        ),
        "RF-DETR": (
            hub.RfDetrConfig(backbone_config=dino, decoder_layers=2, num_labels=80),
            hub.RfDetrImageProcessor(size={"height": 384, "width": 384}),
        ),
    }


def modern(data: Path, clock: Callable[[], float]) -> None:
    """Random weights, which serve for timing only."""
    from transformers import AutoModelForObjectDetection

    for name, (config, processor) in modern_models().items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TRACKWEAVE_CACHE"] = folder
            network = AutoModelForObjectDetection.from_config(config)
            network.save_pretrained(folder)
            processor.save_pretrained(folder)
            plain, exported = (load("hub", model=folder, runtime=runtime).detect_batch for runtime in ("torch", "onnx"))
            started = clock()
            exported([np.zeros((1080, 1920, 3), np.uint8)])
            export = clock() - started
            in_torch, in_onnx = (1000 * frame_seconds(detect, data, clock) for detect in (plain, exported))
        print(
            f"{name:10}{network.num_parameters() / 1e6:3.0f} M weights: torch {in_torch:.0f} ms a frame, "
            f"onnx {in_onnx:.0f} ms after an export of {export:.1f} s",
            flush=True,
        )


def first_rows(data: Path) -> None:
    """With the model downloaded and the tracking loops compiled."""
    videos = data / "video" / "people-val" / "MOT17-09", data / "video" / "people-train" / "TUD-Campus"
    with tempfile.TemporaryDirectory() as folder:

        def seconds(sequence: Path, *options: str) -> float:
            command = [sys.executable, "-m", "trackweave", "track", sequence / "video.mp4", "--max-frames", "1"]
            command += ["-o", Path(folder, "rows.txt"), *options]
            started = time.perf_counter()
            subprocess.run(command, env=os.environ | {"TRACKWEAVE_CACHE": folder}, check=True, capture_output=True)
            return time.perf_counter() - started

        seconds(videos[1], "--set", "detector.runtime=torch")
        print(f"the first run, with the export {seconds(videos[0]):5.1f} s", flush=True)
        print(f"a video of another size        {seconds(videos[1]):5.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cpu-time", action="store_true", help="time the processor instead of the clock")
    parser.add_argument("--accuracy", action="store_true", help="score 100 frames of each people-val sequence")
    parser.add_argument("--modern", action="store_true", help="time RT-DETRv2, D-FINE and RF-DETR instead")
    parser.add_argument("--sizes", action="store_true", help="score `hub` at several sizes, on 20 frames of each")
    parser.add_argument("--first-rows", action="store_true", help="time the whole command on one frame")
    arguments = parser.parse_args()
    if arguments.first_rows:
        first_rows(arguments.data)
    elif arguments.sizes:
        for runtime, size in [("onnx", None), ("auto", None), ("auto", 480), ("auto", 360), ("auto", 288)]:
            detector = load("hub", runtime=runtime, size=size, odds=1)
            print(f"{runtime=}, {size=}", precision(detector, arguments.data / "video" / "people-val", 20), flush=True)
    elif arguments.accuracy:
        print(precision(load("centernet"), arguments.data / "video" / "people-val", 100))
    else:
        (modern if arguments.modern else speed)(
            arguments.data, time.process_time if arguments.cpu_time else time.perf_counter
        )
