"""Pictures of bright rectangles, and a small untrained CenterNet."""

import numpy as np
import torch

from trackweave.models.backbone import PyramidNetwork
from trackweave.models.centernet.network import CenterNet

COLOURS = [(40, 40, 250), (250, 200, 40)]


def picture(seed, height=64, width=96):
    """An image, and a box of class 0 in its left half and one of class 1 in its right."""
    random = np.random.default_rng(seed)
    image = random.integers(0, 50, (height, width, 3), dtype=np.uint8)
    boxes = []
    for half, (colour, size) in enumerate(zip(COLOURS, [(18, 36), (30, 20)], strict=True)):
        x, y = random.integers(0, width // 2 - size[0]) + half * width // 2, random.integers(0, height - size[1])
        image[y : y + size[1], x : x + size[0]] = colour
        boxes.append([x, y, x + size[0], y + size[1]])
    return image, np.array(boxes, float)


def small_centernet(seed=0):
    """Its normalisation statistics come from pictures, so that its outputs vary as a trained network's do."""
    torch.manual_seed(seed)
    network = CenterNet(PyramidNetwork("test_resnet", size=80), ["post", "Traffic light"])
    with torch.no_grad():
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.5, 1.5)
        network(network.backbone.prepare([picture(number)[0] for number in range(4)])[0])
        network.hm[2].weight.mul_(10)
        network.hm[2].bias.zero_()
    return network.eval()
