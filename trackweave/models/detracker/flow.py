"""The motion disentanglement network: the camera's motion from a global cost volume, then the objects' from local ones.

Positions and flow are in pixels of the backbone's input. Points are complex numbers, x + iy, where that makes the
camera's similarity transform one product: z ↦ turn · z + shift.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trackweave.models.detracker.boxes import enlarged, pooled
from trackweave.models.detracker.layers import Embedding, around_peak, cell_centres, convolution, silent

COARSE, FINE = 16, 8
LEVEL_STRIDES = (COARSE, COARSE, FINE)


class Similarity(NamedTuple):
    turn: Tensor  # (images, 1), complex: rotation and zoom
    shift: Tensor

    def flow(self, rows: int, columns: int, stride: int) -> Tensor:
        """How far it moves each cell of a grid: (images, 2, rows, columns)."""
        points = _points(rows, columns, stride, self.turn.device)
        return _as_map((self.turn - 1) * points + self.shift, rows)

    def matrix(self) -> Tensor:
        turn, shift = self
        return torch.cat([turn.real, -turn.imag, shift.real, turn.imag, turn.real, shift.imag], 1).view(-1, 2, 3)


class FlowEstimate(NamedTuple):
    levels: list[Tensor]  # (images, 2, rows, columns) at LEVEL_STRIDES; the last is the full flow
    camera: Similarity
    agreement: Tensor  # the share of cells whose best global match is where the camera takes them
    global_costs: Tensor  # (images, cells, cells), as logits


def _points(rows: int, columns: int, stride: int, device: torch.device) -> Tensor:
    return torch.view_as_complex(cell_centres(rows, columns, device) * stride).flatten()


def _as_map(vectors: Tensor, rows: int) -> Tensor:
    return torch.view_as_real(vectors).unflatten(1, (rows, -1)).permute(0, 3, 1, 2)


def _as_complex(flow: Tensor) -> Tensor:
    return torch.complex(flow[:, 0], flow[:, 1]).flatten(1)


def fit_camera(points: Tensor, targets: Tensor, trust: Tensor, guess: Similarity, reach: Sequence[float]) -> Similarity:
    """Reweighted least squares, one pass for each `reach`: pairs further than that from the fit lose their say."""
    for pixels in reach:
        miss = (guess.turn * points + guess.shift - targets).detach().abs()
        weight = trust / (1 + (miss / pixels).square()).square() + 1e-12
        weight = weight / weight.sum(1, keepdim=True)
        source, target = (weight * points).sum(1, keepdim=True), (weight * targets).sum(1, keepdim=True)
        spread = points - source
        weighted = weight * spread.conj()
        # The constant holds the turn at 1 when all the weight lies in one spot.
        turn = ((weighted * targets).sum(1, keepdim=True) + 16) / ((weighted * spread).sum(1, keepdim=True) + 16)
        guess = Similarity(turn, target - turn * source)
    return guess


def commonest_shift(shifts: Tensor, trust: Tensor, rows: int, columns: int) -> Tensor:
    """The shift, in cells, that most trust votes for: (images, 1), complex."""
    x, y = shifts.real.round().long() + columns, shifts.imag.round().long() + rows
    votes = trust.new_zeros(len(trust), 2 * rows * 2 * columns).scatter_add_(1, y * 2 * columns + x, trust)
    votes = functional.avg_pool2d(votes.view(-1, 1, 2 * rows, 2 * columns), 3, stride=1, padding=1)
    winner = votes.flatten(1).argmax(1, keepdim=True)
    return torch.complex((winner % (2 * columns) - columns).float(), (winner // (2 * columns) - rows).float())


def box_flow(flow: Tensor, stride: int, boxes: Tensor) -> Tensor:
    """The mean flow over the middle of each of (images, boxes, 4), which must lie in the image: (images, boxes, 2)."""
    return pooled(flow, stride, enlarged(boxes, 0.5), 3).mean(1).view(*boxes.shape[:2], 2)


class Estimator(nn.Module):
    """A flow estimator and a dilated context network. Gives a flow correction and one logit for each cell."""

    def __init__(self, inputs: int, width: int = 32) -> None:
        super().__init__()
        self.estimator = nn.Sequential(nn.Conv2d(inputs, 48, 1), nn.LeakyReLU(0.1), convolution(48, width))
        self.context = nn.Sequential(*(convolution(width, width, dilation) for dilation in (2, 4, 1)))
        self.output = silent(nn.Conv2d(width, 3, 3, padding=1))

    def forward(self, *evidence: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.estimator(torch.cat(evidence, dim=1))
        output = self.output(hidden + self.context(hidden))
        return output[:, :2], output[:, 2:]


class GlobalLevel(nn.Module):
    """Matches every cell with every cell, so that no jump is too long."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(3.2))
        self.estimator = Estimator(width + 3)

    def forward(self, before: Tensor, after: Tensor) -> FlowEstimate:
        rows, columns = before.shape[2:]
        costs = (before.flatten(2).transpose(1, 2) * self.log_sharpness.exp()) @ after.flatten(2)
        trust, position = around_peak(costs.detach().softmax(-1), rows, columns)
        points, targets = _points(rows, columns, COARSE, costs.device), torch.view_as_complex(position * COARSE)

        shift = commonest_shift((targets - points) / COARSE, trust, rows, columns) * COARSE
        camera = fit_camera(points, targets, trust, Similarity(torch.ones_like(shift), shift), reach=(32, 12))
        camera_flow = camera.flow(rows, columns, COARSE)
        departure = _as_map(targets - points, rows) - camera_flow
        agreement = (departure.square().sum(1) < COARSE**2).float().mean((1, 2))

        # A cell leaves the camera's flow for its own best match only as far as the estimator believes that match.
        correction, belief = self.estimator(before, (departure / COARSE).asinh(), trust.view(-1, 1, rows, columns))
        flow = camera_flow + (belief - 3).sigmoid() * departure + correction * COARSE
        return FlowEstimate([flow], camera, agreement, costs)


class LocalLevel(nn.Module):
    """Warps the new frame back by the flow so far, and corrects that flow from the costs within a radius."""

    def __init__(self, width: int, stride: int, radius: int) -> None:
        super().__init__()
        self.stride, self.radius = stride, radius
        self.log_sharpness = nn.Parameter(torch.tensor(3.0))
        self.estimator = Estimator((2 * radius + 1) ** 2 + width + 4)

    def forward(self, before: Tensor, after: Tensor, flow: Tensor, camera: Similarity) -> tuple[Tensor, Tensor]:
        """The better flow, and how far each cell can be trusted to show the camera's motion."""
        rows, columns = before.shape[2:]
        side = 2 * self.radius + 1
        x, y = (cell_centres(rows, columns, flow.device) + flow.permute(0, 2, 3, 1) / self.stride).unbind(-1)
        grid = torch.stack([x / columns, y / rows], dim=-1) * 2 - 1
        warped = functional.normalize(functional.grid_sample(after, grid, align_corners=False), eps=1e-3)
        windows = functional.pad(warped, [self.radius] * 4).contiguous().unfold(2, rows, 1).unfold(3, columns, 1)
        costs = (before.contiguous()[:, :, None, None] * windows).sum(1).flatten(1, 2)

        offsets = cell_centres(side, side, flow.device).flatten(0, 1) - side / 2
        logits = costs * self.log_sharpness.exp() - offsets.square().sum(1)[:, None, None] / 4
        step = torch.einsum("bkyx,kc->bcyx", logits.softmax(1), offsets)
        own_motion = (flow - camera.flow(rows, columns, self.stride)) / self.stride
        correction, background = self.estimator(costs, before, step, own_motion.asinh())
        in_view = (grid.abs() < 1).all(-1)
        return flow + (step + correction) * self.stride, background[:, 0].sigmoid() * in_view


class FlowNetwork(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.coarse, self.fine = Embedding(channels, COARSE, 64), Embedding(channels, FINE, 32)
        self.global_level = GlobalLevel(64)
        self.coarse_level, self.fine_level = LocalLevel(64, COARSE, radius=3), LocalLevel(32, FINE, radius=2)

    def embed(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """All that must be kept of a frame: its coarse and fine embeddings."""
        return [self.coarse(maps), self.fine(maps)]

    def forward(self, before: Sequence[Tensor], after: Sequence[Tensor]) -> FlowEstimate:
        first = self.global_level(before[0], after[0])
        coarse, _ = self.coarse_level(before[0], after[0], first.levels[0].detach(), first.camera)
        start = functional.interpolate(coarse.detach(), scale_factor=COARSE // FINE, mode="bilinear")
        fine, trust = self.fine_level(before[1], after[1], start, first.camera)
        points = _points(fine.shape[2], fine.shape[3], FINE, fine.device)
        camera = fit_camera(points, points + _as_complex(fine), trust.flatten(1), first.camera, reach=(6, 2, 1))
        return first._replace(levels=[*first.levels, coarse, fine], camera=camera)
