"""An endless stream of training images: mosaics of zoomed, mirrored, recoloured examples, with cut-outs on top."""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from trackweave.io.frames import opencv
from trackweave.models.centernet.targets import IGNORED, Targets, draw_targets
from trackweave.models.placement import COARSEST_STRIDE, resize
from trackweave.training.detection.cutouts import Cutouts
from trackweave.training.detection.examples import SPARE_RESOLUTION, Example, ImageLabels, extent

MOSAIC_CHANCE = 0.5
PASTE_CHANCE = 0.6
MOST_PASTED = 6
WHOLE_ZOOMS = (0.75, SPARE_RESOLUTION)
MOSAIC_ZOOMS = (0.5, 1.2)
LEAST_IN_VIEW = 0.25  # of an object's box; with less, it is ignored
CACHED_IMAGES = 512
GREY = 114


class Scenes(IterableDataset):
    """Yields (3, side, side) uint8 images with their targets. Each set is drawn equally often, whatever its size."""

    def __init__(
        self, sets: Sequence[Sequence[Example]], cutouts: Sequence[Cutouts], class_count: int, size: int, seed: int
    ) -> None:
        self.sets, self.cutouts, self.class_count, self.size, self.seed = sets, cutouts, class_count, size, seed

    def __iter__(self) -> Iterator[tuple[torch.Tensor, Targets]]:
        worker = get_worker_info()
        if worker:
            opencv().setNumThreads(0)
        random = np.random.default_rng([self.seed, worker.id if worker else 0])
        read = functools.lru_cache(CACHED_IMAGES)(lambda example: example.read(self.size))
        odds = np.sqrt([len(folder.images) for folder in self.cutouts])  # small folders still get their turn
        while True:
            scene = AugmentedImage(self.size, random)
            for tile in scene.tiles():
                examples = self.sets[int(random.integers(len(self.sets)))]
                image, truth = read(examples[int(random.integers(len(examples)))])
                scene.place(image, truth, tile)
            if self.cutouts and random.random() < PASTE_CHANCE:
                for _ in range(random.integers(1, MOST_PASTED + 1)):
                    scene.paste(self.cutouts[random.choice(len(odds), p=odds / odds.sum())])
            scene.blur()
            targets = draw_targets(scene.boxes, scene.classes, self.class_count, (scene.side, scene.side))
            yield torch.from_numpy(scene.image).permute(2, 0, 1), targets


class AugmentedImage:
    """One square training image as it is put together, with its boxes in pixels."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self.size, self.random = size, random
        self.side = COARSEST_STRIDE * max(1, round(size / COARSEST_STRIDE))
        self.image = np.full((self.side, self.side, 3), GREY, np.uint8)
        self.boxes, self.classes = np.zeros((0, 4)), np.zeros(0, int)

    def tiles(self) -> list[np.ndarray]:
        """The corners of the whole image, or of four parts of it."""
        side = self.side
        if self.random.random() >= MOSAIC_CHANCE:
            return [np.array([0, 0, side, side])]
        x, y = self.random.integers(side // 4, 3 * side // 4, 2)
        return list(np.array([[0, 0, x, y], [x, 0, side, y], [0, y, x, side], [x, y, side, side]]))

    def place(self, image: np.ndarray, truth: ImageLabels, tile: np.ndarray) -> None:
        """Fill `tile` with a random window on an example, at about the scale that the detector will see."""
        cv2, room, source = opencv(), tile[2:] - tile[:2], extent(image)[:2]
        stretch = self._between(0.85, 1 / 0.85)
        zoom = self._between(*(WHOLE_ZOOMS if room.min() == self.side else MOSAIC_ZOOMS))
        scale = zoom * self.size / math.sqrt(source.prod()) * np.array([stretch, 1])
        shift = (room - scale * source) * self.random.uniform(-0.05, 1.05, 2)
        if self.random.random() < 0.5:
            shift[0], scale[0] = room[0] - shift[0], -scale[0]
        centred = shift + (scale - 1) / 2  # OpenCV warps pixel centres, and boxes lie on pixel edges
        warp = np.column_stack([np.diag(scale), centred])
        window = cv2.warpAffine(image, warp, room.tolist(), borderValue=(GREY,) * 3)
        self.image[tile[1] : tile[3], tile[0] : tile[2]] = self._recoloured(window)
        corners = truth.boxes.reshape(-1, 2, 2) * scale + shift + tile[:2]
        self._add(np.sort(corners, axis=1).reshape(-1, 4), truth.classes, tile)

    def paste(self, cutouts: Cutouts) -> None:
        """Put one cut-out anywhere, at any size. Objects that it mostly hides are ignored from then on."""
        cv2, cutout = opencv(), cutouts.images[self.random.integers(len(cutouts.images))]
        longest = max(cutout.shape[:2])
        ratio = self._between(0.07 * self.side, max(0.1 * self.side, min(0.8 * self.side, 2.0 * longest))) / longest
        size = np.clip(extent(cutout)[:2] * ratio * [self._between(0.8, 1.15), 1], 2, self.side).astype(int)
        cutout = resize(cutout, tuple(size.tolist()))
        if self.random.random() < 0.5:
            cutout = cv2.flip(cutout, 1)
        left, top = self.random.integers(0, self.side - size + 1)
        box = np.array([[left, top, left + size[0], top + size[1]]])
        ground = self.image[top : box[0, 3], left : box[0, 2]]
        alpha = cutout[..., 3].astype(np.float32) / 255
        ground[:] = cv2.blendLinear(
            self._recoloured(cv2.cvtColor(cutout, cv2.COLOR_BGRA2BGR)), ground, alpha, 1 - alpha
        )

        x1, y1, x2, y2 = np.clip(self.boxes - [left, top, left, top], 0, np.tile(size, 2)).astype(int).T
        sums = cv2.integral(alpha)
        hidden = sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
        self.classes[hidden > 0.5 * _areas(self.boxes)] = IGNORED
        if cutouts.label is not None:
            self._add(box, np.array([cutouts.label]), box[0])

    def blur(self) -> None:
        """Sometimes smear the image, as a moving or unfocused camera does."""
        if self.random.random() < 0.25:
            self.image = opencv().blur(self.image, self.random.choice([1, 3, 3, 5], 2).tolist())

    def _add(self, boxes: np.ndarray, classes: np.ndarray, view: np.ndarray) -> None:
        clipped = np.clip(boxes, np.tile(view[:2], 2), np.tile(view[2:], 2))
        classes = np.where(_areas(clipped) < LEAST_IN_VIEW * _areas(boxes), IGNORED, classes)
        seen = (clipped[:, 2:] - clipped[:, :2]).min(axis=1) >= 2
        self.boxes = np.concatenate([self.boxes, clipped[seen]])
        self.classes = np.concatenate([self.classes, classes[seen]])

    def _recoloured(self, image: np.ndarray) -> np.ndarray:
        saturation = 0.0 if self.random.random() < 0.05 else self._between(0.5, 1.6)
        gains = self._between(0.6, 1.4) * self.random.uniform(0.88, 1.12, (3, 1))
        mix = gains * (saturation * np.eye(3) + (1 - saturation) / 3)
        return opencv().transform(image, np.column_stack([mix, np.full(3, self.random.uniform(-20, 25))]))

    def _between(self, low: float, high: float) -> float:
        """A factor that is as likely to halve as to double."""
        return math.exp(self.random.uniform(math.log(low), math.log(high)))


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
