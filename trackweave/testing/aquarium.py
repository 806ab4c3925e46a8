"""Paints the generated scenes. There is texture everywhere, so that flow and appearance stages have work to do."""

import colorsys

import numpy as np

from trackweave.io.frames import opencv

MARGIN = 0.1  # of the image's width, on every side: room for the camera to move
SPRITE_SIZE = (240, 140)
SURFACE, DEPTHS, SAND, STONE = np.array([(176, 132, 44), (84, 48, 14), (104, 138, 152), (92, 84, 70)], np.float32)


class Aquarium:
    def __init__(self, size: tuple[int, int], fish: int, pillar: tuple[float, float] | None, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._size, self._margin = size, round(MARGIN * size[0])
        width, height = size[0] + 2 * self._margin, size[1] + 2 * self._margin
        self._tank = _water(width, height, random)
        _add_plants(self._tank, random)
        _add_floor(self._tank, self._margin + round(0.9 * size[1]), random)
        self._pillar = (
            None if pillar is None else (round(pillar[0]), _wall(round(pillar[1] - pillar[0]), height, random))
        )
        first_hue = random.random()
        self._fish = [_fish(first_hue + 0.382 * index, index % 3, random) for index in range(fish)]

    def paint(self, boxes: np.ndarray, headings: np.ndarray, camera: np.ndarray, time: float) -> np.ndarray:
        """Paint the fish into `boxes`, which are in the coordinates of an image whose corner is at `camera`."""
        cv2 = opencv()
        (width, height), (left, top) = self._size, camera.astype(int) + self._margin
        image = self._tank[top : top + height, left : left + width].copy()
        for index, (x1, y1, x2, y2) in enumerate(boxes.round().astype(int)):
            sprite = _beating_tail(self._fish[index], 9 * time + 2 * index)
            turning_width = max(round((x2 - x1) * max(abs(headings[index]), 0.6)), 1)
            sprite = cv2.resize(sprite, (turning_width, max(y2 - y1, 1)), interpolation=cv2.INTER_AREA)
            _paste(image, sprite if headings[index] >= 0 else sprite[:, ::-1], (x1 + x2 - turning_width) // 2, y1)
        if self._pillar:
            edge, wall = self._pillar
            start = edge + self._margin - left
            image[:, start : start + wall.shape[1]] = wall[top : top + height]
        return image


def _water(width: int, height: int, random: np.random.Generator) -> np.ndarray:
    cv2 = opencv()
    depth = np.linspace(0, 1, height, dtype=np.float32)[:, None, None]
    water = (1 - depth) * SURFACE + depth * DEPTHS
    image = _mottled(water, width, height, random, {6: 0.05, 40: 0.015})
    for x, y, radius in random.uniform((0, 0, 0.001), (width, height, 0.006), (220, 3)):
        shine = (image[int(y), int(x)] + np.float32(55)).tolist()
        cv2.circle(image, (int(x), int(y)), max(round(radius * width), 1), shine, 1, cv2.LINE_AA)
    return image


def _add_plants(image: np.ndarray, random: np.random.Generator) -> None:
    cv2 = opencv()
    height, width, _ = image.shape
    along = np.linspace(0, 1, 40)
    for nearness in np.linspace(0, 1, 46):
        root, tallness, bend = random.uniform((0, 0.25, 0), (width, 0.85 - 0.35 * nearness, 2 * np.pi))
        spine = root + 0.012 * width * np.sin(bend + 14 * tallness * along)
        half, y = 0.008 * width * np.sqrt(1 - along), height * (1 - tallness * along)
        outline = np.vstack([np.column_stack([spine - half, y]), np.column_stack([spine + half, y])[::-1]])
        colour = (1 - nearness) * np.array([112, 84, 22]) + nearness * np.array([84, 122, 30])
        cv2.fillPoly(image, [outline.round().astype(np.int32)], colour.tolist(), cv2.LINE_AA)


def _add_floor(image: np.ndarray, level: int, random: np.random.Generator) -> None:
    cv2 = opencv()
    height, width, _ = image.shape
    image[level:] = _mottled(SAND, width, height - level, random, {20: 0.06, 200: 0.04})
    for y in np.sort(level + random.exponential(0.03 * height, 170)):
        x, radius, shade = random.uniform((0, 0.004, 0.6), (width, 0.015, 1.25))
        axes = round(1.5 * radius * width), round(radius * width)
        cv2.ellipse(image, (int(x), int(y)), axes, 0, 0, 360, (shade * SAND).tolist(), -1, cv2.LINE_AA)


def _wall(width: int, height: int, random: np.random.Generator) -> np.ndarray:
    """A round, fluted column."""
    across = np.linspace(-1, 1, width, dtype=np.float32)[:, None]
    light = 0.75 + 0.75 * np.sqrt(1 - across**2) - 0.2 * across - 0.16 * np.abs(np.sin(5 * np.arcsin(across)))
    wall = _mottled(light * STONE, width, height, random, {5: 0.06, 40: 0.04})
    wall[:: max(height // 5, 1)] //= 2
    return wall


def _mottled(
    colour: np.ndarray, width: int, height: int, random: np.random.Generator, noise: dict[int, float]
) -> np.ndarray:
    """Fill an image with `colour`, varied by smooth noise given as {cells across: strength}."""
    cv2 = opencv()
    light = np.ones((height, width), np.float32)
    for cells, strength in noise.items():
        coarse = random.standard_normal((cells * height // width + 2, cells), np.float32)
        light += strength * cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (colour * light[..., None]).clip(0, 255).astype(np.uint8)


def _fish(hue: float, pattern: int, random: np.random.Generator) -> np.ndarray:
    """A fish that faces right, as BGRA with premultiplied colours."""
    cv2 = opencv()
    width, height = SPRITE_SIZE
    skin = np.full((height, width, 3), bgr(hue, 0.78, 1), np.uint8)
    marking = bgr(hue + 0.08, 0.15, 1) if random.random() < 0.6 else bgr(hue - 0.05, 0.9, 0.4)
    if pattern == 0:
        for x in range(int(random.integers(50, 70)), 170, int(random.integers(34, 50))):
            cv2.ellipse(skin, (x, 70), (20, 80), 0, -90, 90, marking, 13, cv2.LINE_AA)
    elif pattern == 1:
        for x, y, radius in random.integers((60, 25, 5), (180, 115, 11), (16, 3)).tolist():
            cv2.circle(skin, (x, y), radius, marking, -1, cv2.LINE_AA)
    else:
        for y in range(30, 100, int(random.integers(20, 30))):
            cv2.ellipse(skin, (120, y), (68, 12), 0, 0, 180, marking, 7, cv2.LINE_AA)
    skin = (skin * np.linspace(0.72, 1, height)[:, None, None]).astype(np.uint8)

    sprite = np.zeros((height, width, 4), np.uint8)
    tail = [(70, 70), (30, 30), (0, 18), (16, 70), (0, 122), (30, 110)]
    for fin in (tail, [(85, 45), (92, 0), (140, 6), (180, 30)], [(100, 105), (104, 139), (160, 112)]):
        cv2.fillPoly(sprite, [np.array(fin, np.int32)], (*bgr(hue + 0.06, 0.7, 0.9), 255), cv2.LINE_AA)
    body = cv2.ellipse(np.zeros((height, width), np.uint8), (144, 70), (95, 51), 0, 0, 360, 255, -1) > 0
    sprite[body] = cv2.cvtColor(skin, cv2.COLOR_BGR2BGRA)[body]
    cv2.circle(sprite, (203, 58), 12, (255, 255, 255, 255), -1, cv2.LINE_AA)
    cv2.circle(sprite, (206, 58), 7, (30, 20, 20, 255), -1, cv2.LINE_AA)
    return sprite


def _beating_tail(sprite: np.ndarray, phase: float) -> np.ndarray:
    cv2 = opencv()
    root, lean = 56, 0.25 * np.sin(phase)
    shear = np.array([[1, 0, 0], [-lean, 1, lean * root]])
    return np.hstack([cv2.warpAffine(sprite[:, :root], shear, (root, len(sprite))), sprite[:, root:]])


def _paste(image: np.ndarray, sprite: np.ndarray, left: int, top: int) -> None:
    sprite = sprite[max(-top, 0) :, max(-left, 0) :]
    left, top = max(left, 0), max(top, 0)
    under = image[top : top + sprite.shape[0], left : left + sprite.shape[1]]
    sprite = sprite[: under.shape[0], : under.shape[1]]
    under[:] = np.minimum(sprite[..., :3] + under * (1 - sprite[..., 3:] / np.float32(255)), 255)


def bgr(hue: float, saturation: float, value: float) -> tuple[float, ...]:
    return tuple(255 * part for part in reversed(colorsys.hsv_to_rgb(hue % 1, saturation, value)))
