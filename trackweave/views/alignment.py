"""What `align_views` found, and how to say it."""

from dataclasses import dataclass, field

import numpy as np

from trackweave.views.fit import Fit

POOR_SHARE = 0.25


@dataclass
class Alignment:
    """Cameras go by their names."""

    offsets: dict[str, float]
    """For every camera, the seconds to add to its times."""
    homographies: dict[str, np.ndarray] = field(default_factory=dict)
    """From pixels to the ground. Given ones are unchanged, and a camera that overlaps no other has none."""
    given: list[str] = field(default_factory=list)
    groups: list[list[str]] = field(default_factory=list)
    """The cameras that share a ground. How groups lie to one another is unknown, so they are put far apart."""
    fits: dict[tuple[str, str], Fit] = field(default_factory=dict)
    """For each pair of views that overlap."""
    alone: dict[str, str] = field(default_factory=dict)
    """Why no overlap was found, for each camera without one."""

    @property
    def notes(self) -> list[str]:
        """What a user should be warned of."""
        notes = []
        for reason in dict.fromkeys(self.alone.values()):
            names = [name for name in self.alone if self.alone[name] == reason]
            notes.append(f"No overlap was found for {', '.join(names)}: {reason}.")
        if len(self.groups) > 1:
            listed = "; ".join(", ".join(group) for group in self.groups)
            notes.append(f"The views form {len(self.groups)} groups with no overlap between them: {listed}.")
        for (first, second), fit in self.fits.items():
            if fit.share < POOR_SHARE:
                source = "given" if first in self.given and second in self.given else "learned"
                notes.append(f"{first} and {second} overlap, but their {source} homographies do not agree on where.")
        return notes

    def describe(self) -> str:
        """A table of the cameras that overlap, and the notes."""
        rows = [("camera", "homography", "matched", "by chance", "error", "offset", "overlaps")]
        rows += [self._row(name) for name in self.offsets if name not in self.alone]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        legend = [
            "matched: of the moving objects on ground that two cameras cover, the share that both put in one place",
            "error: the median distance between the two places, in object heights",
        ]
        return "\n".join([*table, *legend, *self.notes] if self.fits else self.notes)

    def _row(self, name: str) -> tuple[str, str, str, str, str, str, str]:
        fits = {pair[pair[0] == name]: fit for pair, fit in self.fits.items() if name in pair}
        weights = [fit.legs + 1e-9 for fit in fits.values()]
        share, chance = np.average([(fit.share, fit.chance) for fit in fits.values()], axis=0, weights=weights)
        error = np.median([fit.error for fit in fits.values()])
        source = "given" if name in self.given else "learned"
        offset = f"{self.offsets[name]:+.2f} s" if self.offsets[name] else "0"
        return name, source, f"{share:.0%}", f"{chance:.0%}", f"{error:.2f}", offset, ", ".join(sorted(fits))
