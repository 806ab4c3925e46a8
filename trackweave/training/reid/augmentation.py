"""What happens to a crop while it is tracked, done to a whole batch on its device."""

import torch
from torch.nn import functional


def augment(crops: torch.Tensor) -> torch.Tensor:
    """Take and give (N, 3, H, W) RGB values from 0 to 255."""
    for change in (_occlude, _relight, _reframe, _blur, _erase):
        crops = change(crops)
    return crops


def _uniform(crops: torch.Tensor, low: float, high: float, channels: int = 1) -> torch.Tensor:
    return torch.empty(len(crops), channels, 1, 1, device=crops.device).uniform_(low, high)


def _sometimes(crops: torch.Tensor, chance: float) -> torch.Tensor:
    return _uniform(crops, 0, 1) < chance


def _coordinates(crops: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each pixel's x and y, from -1 to 1."""
    height, width = crops.shape[2:]
    x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=crops.device)
    y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=crops.device)
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def _sample(crops: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    grid = torch.stack(torch.broadcast_tensors(x[:, 0], y[:, 0]), dim=-1)
    return functional.grid_sample(crops, grid, padding_mode="border", align_corners=False)


def _side(crops: torch.Tensor) -> torch.Tensor:
    return torch.where(_sometimes(crops, 0.5), -1.0, 1.0)


def _occlude(crops: torch.Tensor) -> torch.Tensor:
    """Someone else passes in front, nearer to the camera and so larger and lower."""
    x, y = _coordinates(crops)
    scale = _uniform(crops, 1.0, 1.5)
    x = (x - _side(crops) * _uniform(crops, 0.7, 1.4)) / scale
    y = (y - _uniform(crops, 0.0, 0.9)) / scale
    body = (x / 0.65) ** 4 + y**4 < 1
    return torch.where(body & _sometimes(crops, 0.3), _sample(crops.roll(len(crops) // 2, 0), x, y), crops)


def _relight(crops: torch.Tensor) -> torch.Tensor:
    """Exposure, contrast and saturation vary widely; hue barely, since it tells people apart."""
    grey = crops.mean(1, keepdim=True)
    lit = torch.lerp(grey, crops, _uniform(crops, 0.7, 1.3)) * _uniform(crops, 0.95, 1.05, channels=3)
    lit = (lit * _uniform(crops, 0.65, 1.25) / 255).clamp(0, 1) ** _uniform(crops, -0.3, 0.45).exp() * 255
    return torch.where(_sometimes(crops, 0.7), lit, crops)


def _reframe(crops: torch.Tensor) -> torch.Tensor:
    """The box is a little off, mirrored half of the time, and now and then runs over the image's edge."""
    x, y = _coordinates(crops)
    moved_x = x * _side(crops) * _uniform(crops, 0.8, 1.15) + _uniform(crops, -0.15, 0.15)
    moved_y = y * _uniform(crops, 0.88, 1.08) + _uniform(crops, -0.08, 0.08)
    beyond_side = (x * _side(crops) > _uniform(crops, 0.0, 1.0)) & _sometimes(crops, 0.1)
    beyond_bottom = (y > _uniform(crops, 0.1, 1.0)) & _sometimes(crops, 0.1)
    return _sample(crops, moved_x, moved_y).masked_fill(beyond_side | beyond_bottom, 0)


def _blur(crops: torch.Tensor) -> torch.Tensor:
    """Blur some crops and sharpen others, as distance and motion do."""
    smooth = functional.avg_pool2d(crops, 3, stride=1, padding=1, count_include_pad=False)
    return torch.lerp(crops, smooth, _uniform(crops, -1.0, 1.0)).clamp(0, 255)


def _erase(crops: torch.Tensor) -> torch.Tensor:
    """Random erasing (Zhong et al., 2020): a rectangle of one colour."""
    x, y = _coordinates(crops)
    across = (x - _uniform(crops, -1, 1)).abs() < _uniform(crops, 0.2, 0.9)
    down = (y - _uniform(crops, -1, 1)).abs() < _uniform(crops, 0.1, 0.45)
    colour = _uniform(crops, 30, 200) + _uniform(crops, -30, 30, channels=3)
    return torch.where(across & down & _sometimes(crops, 0.35), colour, crops)
