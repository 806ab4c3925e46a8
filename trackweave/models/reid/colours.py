"""Colour histograms, in operations that NumPy arrays and torch tensors share."""

from typing import Any

BINS = 5  # each for brightness, red against green, and yellow against blue
DARK = 60.0  # added to the sum of the channels, so that noise in the shadows does not count as colour
MUTED = 0.06  # a chroma as weak as this is a whole bin from grey, since most things are nearly grey


def histograms(pixels: Any, weights: Any, bins: Any) -> Any:
    """Count (3, ..., P) RGB pixels with (..., P) weights into (..., BINS³). Each is shared among the nearest bins.

    `bins` is the numbers from 0 to BINS - 1 as a (BINS, 1) array of the same kind.
    """
    red, green, blue = pixels[0], pixels[1], pixels[2]
    total = red + green + blue

    def shares(value: Any) -> Any:
        return (1 - abs(value[..., None, :] * (BINS - 1) - bins)).clip(0, 1)

    def chroma(difference: Any) -> Any:
        return shares(0.5 + 0.5 * difference / (abs(difference) + MUTED * (total + DARK)))

    light = shares((total / 765) ** 0.5) * weights[..., None, :]
    hues = chroma(red - green)[..., None, :] * chroma((red + green) / 2 - blue)[..., None, :, :]
    counts = light @ hues.reshape(*hues.shape[:-3], BINS**2, hues.shape[-1]).swapaxes(-1, -2)
    return counts.reshape(*counts.shape[:-2], BINS**3)


def by_cell(pictures: Any, rows: int, columns: int) -> Any:
    """From (..., height, width) to (..., rows, columns, the pixels of a cell)."""
    *leading, height, width = pictures.shape
    cells = pictures.reshape(*leading, rows, height // rows, columns, width // columns).swapaxes(-2, -3)
    return cells.reshape(*leading, rows, columns, height // rows * (width // columns))
