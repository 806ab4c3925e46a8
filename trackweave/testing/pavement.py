"""Paints one camera's view of the generated plaza."""

import numpy as np

from trackweave.io.frames import opencv
from trackweave.testing.aquarium import bgr

EXTENT, PIXELS_PER_METRE = 20, 24  # of the pavement, from its middle
SLAB, JOINT, WOOD, ROOF = np.array([172, 184, 192]), (128, 138, 146), (70, 96, 128), (60, 66, 150)
SKINS = ((150, 180, 228), (104, 140, 190), (66, 92, 136))


class Pavement:
    def __init__(self, size: tuple[int, int], homography: np.ndarray, people: int, seed: int) -> None:
        cv2, random = opencv(), np.random.default_rng(seed)
        shades = random.uniform(0.9, 1.08, (2 * EXTENT, 2 * EXTENT, 1)) * SLAB
        slabs = shades.astype(np.uint8).repeat(PIXELS_PER_METRE, 0).repeat(PIXELS_PER_METRE, 1)
        slabs[::PIXELS_PER_METRE] = slabs[:, ::PIXELS_PER_METRE] = JOINT
        to_slabs = np.array([[1, 0, EXTENT], [0, 1, EXTENT], [0, 0, 1 / PIXELS_PER_METRE]]) @ homography
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        self._ground = cv2.warpPerspective(slabs, to_slabs, size, flags=flags, borderValue=(88, 132, 96))
        first_hue = random.random()
        self._clothes = [
            (bgr(first_hue + 0.382 * index, 0.75, 0.85), bgr(random.random(), 0.4, random.uniform(0.2, 0.5)))
            for index in range(people)
        ]

    def paint(self, boxes: np.ndarray, ids: np.ndarray, kiosk: np.ndarray, time: float) -> np.ndarray:
        image = self._ground.copy()
        for box, person in sorted([*zip(boxes, ids.tolist(), strict=True), (kiosk, 0)], key=lambda one: one[0][3]):
            parts = self._person(person, time) if person else _KIOSK
            for outline, colour in parts:
                corners = box[:2] + np.array(outline) * (box[2:] - box[:2])
                opencv().fillPoly(image, [(16 * corners).round().astype(np.int32)], colour, opencv().LINE_AA, 4)
        return image

    def _person(self, person: int, time: float) -> list[tuple[list, tuple]]:
        """Outlines in fractions of the box, with their colours."""
        (shirt, trousers), stride = self._clothes[person - 1], 0.16 * np.sin(6 * time + person)
        turns = np.linspace(0, 2 * np.pi, 12)
        head = np.column_stack([0.5 + 0.19 * np.cos(turns), 0.08 + 0.08 * np.sin(turns)]).tolist()
        legs = [
            ([(hip - 0.15, 0.5), (hip + 0.15, 0.5), (hip + step + 0.1, 1), (hip + step - 0.1, 1)], trousers)
            for hip, step in ((0.35, stride), (0.65, -stride))
        ]
        body = [(0.18, 0.17), (0.82, 0.17), (1, 0.52), (0.85, 0.52), (0.8, 0.4), (0.8, 0.55), (0.2, 0.55), (0.2, 0.4)]
        return [*legs, ([*body, (0.15, 0.52), (0, 0.52)], shirt), (head, SKINS[person % len(SKINS)])]


_KIOSK: list[tuple[list, tuple]] = [
    ([(0.02, 0.15), (0.98, 0.15), (0.98, 1), (0.02, 1)], WOOD),
    ([(0.2, 0.3), (0.8, 0.3), (0.8, 0.6), (0.2, 0.6)], (200, 220, 230)),
    ([(0.15, 0), (0.85, 0), (1.06, 0.18), (-0.06, 0.18)], ROOF),
]
