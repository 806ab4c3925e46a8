"""Composes training clips on the device: footage seen by a jolting camera, with cut-outs moving over it.

A clip has three frames: an earlier one, up to a second away, then two in a row. Points are complex numbers, x + iy,
in pixels from the middle of the view. Nothing here reads a value back, so the GPU never waits.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trackweave.models.detracker.boxes import corners
from trackweave.models.detracker.flow import FINE
from trackweave.models.detracker.layers import cell_centres
from trackweave.training.detracker.footage import MovingCutouts, Runs, TrainingFootage

EARLIER, PREVIOUS, CURRENT = range(3)
CUTOUTS = 3  # in a clip, at most


class Clips(NamedTuple):
    """A batch. The objects are the footage's labelled ones, then the cut-outs from back to front."""

    images: Tensor  # (clips, 3 frames, 3, height, width), BGR in 0–255
    boxes: Tensor  # (clips, 3 frames, objects, 4), not clipped to the view
    present: Tensor  # (clips, 3 frames, objects)
    classes: Tensor  # (clips, objects)
    on_top: Tensor  # (clips, 3 frames, rows, columns): the object that hides the footage in each cell, or −1
    flow: Tensor  # (clips, 2, rows, columns), from the previous frame to the current one
    flow_known: Tensor  # (clips, rows, columns): on cut-outs, and all over a still
    camera_flow: Tensor
    camera_known: Tensor  # (clips,): a sequence's own camera may move, by an unknown amount


class Poses(NamedTuple):
    """Maps a picture's own coordinates, −1 to 1 on each axis, to the view: stretch, then turn, then shift."""

    half_size: Tensor  # complex: half the width + i · half the height
    turn: Tensor
    shift: Tensor

    def to_view(self, points: Tensor) -> Tensor:
        half = self.half_size[..., None]
        stretched = torch.complex(points.real * half.real, points.imag * half.imag)
        return stretched * self.turn[..., None] + self.shift[..., None]

    def from_view(self, points: Tensor) -> Tensor:
        half, stretched = self.half_size[..., None], (points - self.shift[..., None]) / self.turn[..., None]
        return torch.complex(stretched.real / half.real, stretched.imag / half.imag)

    def at(self, frame: int) -> "Poses":
        return Poses(*(part[:, frame] for part in self))

    def flow(self, points: Tensor) -> Tensor:
        return self.at(CURRENT).to_view(self.at(PREVIOUS).from_view(points)) - points


class Composer:
    def __init__(self, footage: TrainingFootage, cutouts: MovingCutouts, width: int = 384, height: int = 288) -> None:
        self.footage, self.cutouts, self.width, self.height = footage, cutouts, width, height
        self.device = footage.pictures.device
        self.middle = torch.tensor([width / 2, height / 2], device=self.device)
        self.pixels, self.cells = self._points(1), self._points(FINE)

    def __call__(self, clips: int) -> Clips:
        chosen = self._choose(self.footage.runs, clips)
        turn, shift = self._camera(clips)
        scene = self._film(chosen, turn, shift)
        pictures = self.footage.pictures[chosen].float()
        images = self._render(pictures, scene, "reflection")
        boxes, present = self._labelled_boxes(chosen, scene)
        classes = self.footage.classes[chosen[:, PREVIOUS]]

        still = self.footage.runs.first[chosen[:, 0]] == self.footage.runs.last[chosen[:, 0]]
        flow = camera_flow = scene.flow(self.cells)
        on_top = torch.full((clips, 3, len(self.cells)), -1, device=self.device)
        for layer in range(CUTOUTS):
            shapes = self._choose(self.cutouts.runs, clips)
            poses = self._fly(shapes, turn, shift)
            shown = self._chance(0.65 if layer else 0.85, clips, 1) & self._chance(0.96, clips, 3)
            painted = self._render(self._paint(shapes, pictures.roll(layer + 1, 0)[:, 0]), poses, "zeros")
            opacity = painted[:, :, 3:] / 255 * shown[..., None, None, None]
            images = images.lerp(painted[:, :, :3], opacity)

            covers = functional.avg_pool2d(opacity[:, :, 0], FINE).flatten(2) > 0.5
            on_top = torch.where(covers, boxes.shape[2], on_top)
            flow = torch.where(covers[:, PREVIOUS], poses.flow(self.cells), flow)
            outline = torch.view_as_real(poses.to_view(self.cutouts.outlines[shapes])) + self.middle
            boxes = torch.cat([boxes, torch.cat([outline.amin(2), outline.amax(2)], dim=-1)[:, :, None]], dim=2)
            present = torch.cat([present, shown[..., None]], dim=2)
        classes = functional.pad(classes, (0, CUTOUTS), value=-1)

        on_top = on_top.unflatten(2, (self.height // FINE, -1))
        flow_known = still[:, None, None] | (on_top[:, PREVIOUS] >= 0)
        images = self._discolour(self._blur(images, shift))
        flow, camera_flow = self._as_map(flow), self._as_map(camera_flow)
        return Clips(images, boxes, present, classes, on_top, flow, flow_known, camera_flow, still)

    def _choose(self, runs: Runs, clips: int) -> Tensor:
        """Three indices into one run, for each clip. Time may run either way."""
        previous = torch.multinomial(runs.chances, clips, replacement=True)
        gaps = torch.stack([-self._scaled(1, 32, clips), self._uniform(0, 0, clips), self._scaled(1, 4, clips)], dim=1)
        chosen = previous[:, None] + gaps.long() * torch.where(self._chance(0.5, clips, 1), 1, -1)
        return chosen.clamp(runs.first[previous, None], runs.last[previous, None])

    def _camera(self, clips: int) -> tuple[Tensor, Tensor]:
        """The turn and shift of each frame's camera: mostly tremors, often jumps of up to 40% of the view."""
        longest = 0.4 * self.width
        jump, tremor = self._uniform(0, longest, clips, 3), self._scaled(0.2, 30, clips, 3)
        reach = torch.where(self._chance(0.4, clips, 3), jump, tremor)
        reach[:, PREVIOUS] = 0
        unsteadiness = 0.003 + 0.04 * reach / longest
        turn = torch.complex(0.5 * self._normal(clips, 3), self._normal(clips, 3)).mul(unsteadiness).exp()
        return turn, reach * self._heading(clips, 3)

    def _film(self, chosen: Tensor, turn: Tensor, shift: Tensor) -> Poses:
        """Pose the footage so that it fills the view, as the camera sees it in each frame."""
        clips, aspect = len(chosen), self.footage.aspects[chosen[:, :1]]
        height = (self.width / aspect).clamp_min(self.height) * self._scaled(1.0, 2.0, clips, 1)
        width = height * aspect * self._scaled(0.9, 1.1, clips, 1)
        slack = (width - self.width).clamp_min(0) / 2, (height - self.height) / 2
        centre = torch.complex(*(room * self._uniform(-1, 1, clips, 1) for room in slack))
        half_size = torch.complex(width * torch.where(self._chance(0.5, clips, 1), 1, -1), height) / 2
        return Poses(half_size.expand(-1, 3), turn, turn * centre + shift)

    def _labelled_boxes(self, chosen: Tensor, scene: Poses) -> tuple[Tensor, Tensor]:
        """The boxes, in each frame, of the objects that are labelled in the previous frame."""
        ids = self.footage.ids[chosen]
        same = (ids[:, PREVIOUS, None, :, None] == ids[:, :, None]) & (ids[:, :, None] >= 0)
        boxes = self.footage.boxes[chosen].gather(2, same.byte().argmax(-1)[..., None].expand(-1, -1, -1, 4))
        centre = scene.to_view(torch.view_as_complex((boxes[..., :2] + boxes[..., 2:]) / 2))
        pixels = torch.view_as_real(scene.half_size * scene.turn.abs()).abs()[:, :, None]
        size = (boxes[..., 2:] - boxes[..., :2]) * pixels
        return corners(torch.view_as_real(centre) + self.middle, size), same.any(-1)

    def _fly(self, shapes: Tensor, turn: Tensor, shift: Tensor) -> Poses:
        """Pose a cut-out in each frame. It changes shape as it did in its own video, and drifts, turns and grows."""
        clips, sizes = len(shapes), self.cutouts.sizes[shapes]
        side = self._scaled(28, 240, clips, 1)
        sizes = sizes * (side / sizes[:, PREVIOUS, None].prod(-1).sqrt())[..., None]
        stretch = self._scaled(0.7, 1.4, clips, 1) * (0.03 * self._normal(clips, 3)).exp()
        flip = torch.where(self._chance(0.5, clips, 1), 1, -1)
        half_size = torch.complex(sizes[..., 0] * stretch * flip, sizes[..., 1] / stretch) / 2

        away = 3.0 * (torch.arange(3, device=self.device) == EARLIER) + (torch.arange(3, device=self.device) == CURRENT)
        lean = self._normal(clips, 1) * torch.where(self._chance(0.7, clips, 1), 0.15, 2.0)
        spin = self._normal(clips, 3) * self._scaled(0.01, 0.2, clips, 1) * away
        own_turn = torch.complex(0.03 * self._normal(clips, 3) * away, lean + spin).exp()
        start = torch.complex(*(length * self._uniform(-0.45, 0.45, clips, 1) for length in (self.width, self.height)))
        centre = start + self._scaled(0.5, 45, clips, 1) * self._heading(clips, 3) * away
        return Poses(half_size, turn * own_turn, turn * centre + shift)

    def _paint(self, shapes: Tensor, photos: Tensor) -> Tensor:
        """BGRA cut-outs. Most are filled with part of a photo, since a few animals are soon learnt by heart."""
        clips, cutouts = len(shapes), self.cutouts.pictures[shapes].float()
        side = cutouts.shape[-1]
        grid = (cell_centres(side, side, self.device) * 2 / side - 1) * self._scaled(0.08, 0.45, clips, 1, 1, 1, 1)
        ripple = functional.interpolate(self._normal(clips * 3, 2, 4, 4), size=(side, side), mode="bilinear")
        grid = grid + grid.amax((2, 3), True) * 0.05 * ripple.permute(0, 2, 3, 1).unflatten(0, (clips, 3))
        grid = grid + self._uniform(-0.5, 0.5, clips, 1, 1, 1, 2)
        texture = functional.grid_sample(photos, grid.flatten(1, 2), padding_mode="reflection", align_corners=False)
        texture = texture.unflatten(2, (3, side)).transpose(1, 2)
        own = cutouts[:, :, :3] * self._scaled(0.6, 1.4, clips, 1, 3, 1, 1)
        filled = self._chance(0.55 if self.cutouts.textured else 1.0, clips, 1, 1, 1, 1)
        return torch.cat([torch.where(filled, texture, own), cutouts[:, :, 3:]], dim=2)

    def _render(self, pictures: Tensor, poses: Poses, padding: str) -> Tensor:
        grid = torch.view_as_real(poses.from_view(self.pixels)).view(-1, self.height, self.width, 2)
        views = functional.grid_sample(pictures.flatten(0, 1), grid, padding_mode=padding, align_corners=False)
        return views.unflatten(0, (-1, 3))

    def _blur(self, images: Tensor, shift: Tensor) -> Tensor:
        """Smear each frame along its jump. Each pass doubles the taps, so four passes give sixteen."""
        clips = len(images)
        jump = torch.where(self._chance(0.3, clips, 3), shift[:, CURRENT, None], shift)
        smear = torch.view_as_real(jump * self._uniform(-0.1, 0.3, clips, 3).clamp_min(0)).view(-1, 1, 1, 2)
        grid = torch.view_as_real(self.pixels).view(self.height, self.width, 2)
        images = images.flatten(0, 1)
        for share in (1 / 2, -1 / 4, -1 / 8, -1 / 8):  # these sum to zero, so the smear is centred
            shifted = (grid + smear * share) / self.middle
            images = images.lerp(functional.grid_sample(images, shifted, "bilinear", "border", False), 0.5)
        return images.unflatten(0, (clips, 3))

    def _discolour(self, images: Tensor) -> Tensor:
        clips = len(images)
        images = torch.where(self._chance(0.25, clips, 1, 1, 1, 1), images.flip(2), images)
        gain = self._scaled(0.6, 1.3, clips, 1, 1, 1, 1) * self._scaled(0.93, 1.07, clips, 3, 1, 1, 1)
        gain = gain * self._scaled(0.85, 1.15, clips, 1, 3, 1, 1)
        return (images * gain + torch.randn_like(images) * self._scaled(0.3, 5, clips, 1, 1, 1, 1)).clamp(0, 255)

    def _points(self, stride: int) -> Tensor:
        centres = cell_centres(self.height // stride, self.width // stride, self.device) * stride
        return torch.view_as_complex(centres - self.middle).flatten()

    def _as_map(self, flow: Tensor) -> Tensor:
        return torch.view_as_real(flow).unflatten(1, (self.height // FINE, -1)).permute(0, 3, 1, 2)

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(shape, device=self.device).uniform_(low, high)

    def _scaled(self, low: float, high: float, *shape: int) -> Tensor:
        """Uniform in the logarithm."""
        return self._uniform(math.log(low), math.log(high), *shape).exp()

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device)

    def _chance(self, probability: float, *shape: int) -> Tensor:
        return self._uniform(0, 1, *shape) < probability

    def _heading(self, *shape: int) -> Tensor:
        return (1j * self._uniform(0, math.tau, *shape)).exp()
