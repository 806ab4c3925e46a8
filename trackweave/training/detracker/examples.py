"""Turns composed clips into the questions that a tracker asks, each with its true answer."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from trackweave.models.detracker.boxes import centre_and_size, clipped, grid_places, moved, movement
from trackweave.models.detracker.flow import FINE
from trackweave.training.detracker.composer import CURRENT, EARLIER, PREVIOUS, Clips

OBJECTS = 5  # in a clip
CELLS = 6
SPAN = 2.0
SMALLEST = 8  # pixels on a side


class Sighting(NamedTuple):
    """The chosen objects in one frame. Everything is (clips, OBJECTS, ...)."""

    whole: Tensor  # the box, which may reach outside the view
    box: Tensor  # the part inside
    clear: Tensor  # for each patch of `box`: nothing lies over it
    seen: Tensor  # enough of the object shows

    def carried_to(self, other: "Sighting") -> Tensor:
        """Where the part of the object in `box` lies in another frame."""
        return moved(other.whole, *movement(self.whole, self.box))


class Examples:
    """A few objects of each clip, preferring those in view."""

    def __init__(self, clips: Clips) -> None:
        self.clips, self.device = clips, clips.images.device
        self.size = clips.images.shape[-1], clips.images.shape[-2]
        self.places = grid_places(CELLS, 1.0, self.device)
        in_view = clips.present[:, PREVIOUS] & self._large(clipped(clips.boxes[:, PREVIOUS], *self.size))
        self.objects = (in_view + torch.rand(in_view.shape, device=self.device)).topk(OBJECTS).indices
        self.earlier, self.previous, self.current = (self._sight(frame) for frame in (EARLIER, PREVIOUS, CURRENT))

    def chance(self, probability: float) -> Tensor:
        return torch.rand(self.objects.shape, device=self.device) < probability

    def jittered(self, boxes: Tensor, least: float, most: float) -> Tensor:
        """Boxes moved and resized at random, each by a typical share of its size between `least` and `most`."""
        amount = torch.empty_like(boxes[..., :1]).uniform_(math.log(least), math.log(most)).exp()
        noise = torch.randn_like(boxes) * amount
        return moved(boxes, noise[..., :2], (noise[..., 2:] * 0.6).exp())

    def patch_points(self, boxes: Tensor) -> Tensor:
        centre, size = centre_and_size(boxes)
        return centre[:, :, None] + self.places * size[:, :, None]

    def uncovered(self, frame: int, points: Tensor) -> Tensor:
        """Whether each object's (clips, OBJECTS, points, 2) lie in view, under no nearer cut-out."""
        on_top = self.clips.on_top[:, frame]
        rows, columns = on_top.shape[1:]
        x, y = (points / FINE).floor().long().unbind(-1)
        inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        nearest = on_top.flatten(1).gather(1, ((y * columns + x) * inside).flatten(1)).view_as(x)
        return inside & (nearest <= self.objects[..., None])

    def _sight(self, frame: int) -> Sighting:
        whole = self.clips.boxes[:, frame].gather(1, self.objects[..., None].expand(-1, -1, 4))
        box = clipped(whole, *self.size)
        clear = self.uncovered(frame, self.patch_points(box))
        present = self.clips.present[:, frame].gather(1, self.objects)
        share = clear.float().mean(-1) * movement(whole, box)[1].prod(-1)
        return Sighting(whole, box, clear, present & self._large(box) & (share > 0.2))

    @staticmethod
    def _large(boxes: Tensor) -> Tensor:
        return centre_and_size(boxes)[1].amin(-1) >= SMALLEST
