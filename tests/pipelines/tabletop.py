"""Patterned cards on a mottled ground, for scenes in which a test says where everything is."""

import cv2
import numpy as np

WIDTH, HEIGHT = 320, 224
SIDE = 56


def _mottled(seed, width, height, grain):
    noise = np.random.default_rng(seed).uniform(0, 255, (height // grain, width // grain, 3))
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC).clip(0, 255)


_GROUND = (_mottled(0, 2 * WIDTH, HEIGHT, 20) + _mottled(1, 2 * WIDTH, HEIGHT, 5)) / 4 + 60
_Y, _X = np.mgrid[:SIDE, :SIDE]
LOOKS = {
    "spotted": (_mottled(2, SIDE, SIDE, 9) > 128) * np.array([40, 150, 255]),
    "striped": (_mottled(3, SIDE, SIDE, 14) / 4 + 190) * ((_X + _Y) // 6 % 2)[..., None] * np.array([1, 0.5, 0.1]),
}


def film(centre=None, look="spotted", angle=0.0, pan=0):
    """The image and the card's detection, with the camera moved `pan` pixels to the right."""
    image = _GROUND[:, pan : pan + WIDTH].copy()
    if centre is None:
        return image.astype(np.uint8), np.empty((0, 5))
    pose = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), angle, 1)
    pose[:, 2] += np.subtract(centre, (pan + SIDE / 2, SIDE / 2))
    oval = np.hypot(_X - SIDE / 2, (_Y - SIDE / 2) * 1.2) < SIDE / 2
    card, shown = (cv2.warpAffine(layer.astype(float), pose, (WIDTH, HEIGHT)) for layer in (LOOKS[look], oval))
    image += shown[..., None] * (card - image)
    x, y, width, height = cv2.boundingRect((shown > 0.5).astype(np.uint8))
    return image.astype(np.uint8), np.array([[x, y, x + width, y + height, 0.95]])
