"""Lay out the photos and cut-outs that the shipped `person` weights are trained on (see docs/models/person.md).

python scripts/prepare_person_data.py DATA FOLDER
"""

import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np

from trackweave.io.boxes import read_boxes
from trackweave.io.sources import Clip, open_source
from trackweave.models.placement import resize
from trackweave.training.detection.examples import spread_frames

DAVIS_PEOPLE = {"breakdance", "dance-twirl", "judo", "parkour"}
MARKET_STEP = 4


def save_cutout(path: Path, image: np.ndarray, alpha: np.ndarray) -> None:
    x, y, width, height = cv2.boundingRect(alpha)
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.dstack([image, alpha])[y : y + height, x : x + width], [cv2.IMWRITE_WEBP_QUALITY, 85])


def decode(archive: zipfile.ZipFile, name: str, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(archive.read(name), np.uint8), flags)


def cut_davis(clips: Path, folder: Path) -> None:
    """Athletes are people; animals are things to leave alone."""
    for clip in open_source(clips):
        kind, step = ("person.davis", 2) if clip.name in DAVIS_PEOPLE else ("animals", 6)
        with zipfile.ZipFile(clips / clip.name / "masks.zip") as masks:
            for frame in clip.frames():
                if frame.number % step == 0 and frame.image is not None:
                    mask = decode(masks, f"{frame.number:06}.png", cv2.IMREAD_GRAYSCALE)
                    for label in np.unique(mask[mask > 0]):
                        alpha = cv2.GaussianBlur((mask == label).astype(np.uint8) * 255, (3, 3), 0)
                        save_cutout(folder / kind / f"{clip.name}-{frame.number}-{label}.webp", frame.image, alpha)


def standing_outline() -> np.ndarray:
    """Market-1501 has no masks, so each 64×128 crop is faded out along the outline of someone standing."""
    outline = np.zeros((128, 64), np.uint8)
    half = [(21, 2), (17, 18), (9, 28), (8, 72), (12, 90), (12, 125)]
    cv2.fillPoly(outline, [np.array(half + [(63 - x, y) for x, y in reversed(half)])], 255)
    return cv2.GaussianBlur(outline, (0, 0), 2.5, borderType=cv2.BORDER_CONSTANT)


def cut_market(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for name in sorted(name for name in archive.namelist() if name.endswith(".jpg"))[::MARKET_STEP]:
            save_cutout(folder / "person.market" / f"{Path(name).stem}.webp", decode(archive, name), standing_outline())


def cut_decoys(clips: list[Clip], folder: Path) -> None:
    """Scenery in the same outline, so that the outline itself is no sign of a person."""
    random = np.random.default_rng(0)
    for clip in clips:
        labels = read_boxes(str(clip.truth))
        for number, image in spread_frames(clip, 12):
            taken = labels.boxes[labels.rows_at(number)]
            for attempt in range(12):
                size = random.integers(32, image.shape[0] // 4) * np.array([1, 2])
                start = random.integers(0, image.shape[1::-1] - size)
                if not ((taken[:, :2] < start + size) & (taken[:, 2:] > start)).all(axis=1).any():
                    patch = resize(image[start[1] :, start[0] :][: size[1], : size[0]], (64, 128))
                    save_cutout(folder / "scenery" / f"{clip.name}-{number}-{attempt}.webp", patch, standing_outline())


def main(data: Path, folder: Path) -> None:
    for name in ("coco128", "voc100"):
        with zipfile.ZipFile(data / "stills" / f"{name}.zip") as archive:
            archive.extractall(folder / name)
    cut_davis(data / "video" / "deformable-train", folder / "cutouts")
    cut_market(data / "stills" / "market1501.zip", folder / "cutouts")
    animals = [clip for clip in open_source(data / "video" / "deformable-train") if clip.name not in DAVIS_PEOPLE]
    cut_decoys(animals + open_source(data / "video" / "people-train"), folder / "cutouts")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
