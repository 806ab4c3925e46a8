"""How long, where and how fast a network is trained. Imports no torch."""

from dataclasses import dataclass
from pathlib import Path

from trackweave.core.errors import InputError


@dataclass(frozen=True)
class TrainingSettings:
    """One run. It ends after `steps` or after `minutes`, whichever comes first, and the schedule fits that end."""

    output: Path
    steps: int | None = None
    minutes: float | None = None
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    warm_up: float = 0.05  # share of the run
    max_gradient_norm: float = 10.0
    evaluations: int = 4  # spread evenly; the last one ends the run
    checkpoint_seconds: float = 60.0
    device: str = "auto"
    seed: int = 0
    resume: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.steps is None and self.minutes is None:
            raise InputError("Say how long to train, with --steps or --minutes.")
        for name in ("steps", "minutes", "learning_rate", "evaluations"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise InputError(f"--{name.replace('_', '-')} must be a number above 0, not {value}.")
        if self.output.suffix != ".safetensors":
            raise InputError(f"The weights file must end in .safetensors, and {self.output} does not.")
        if self.resume and not self.checkpoint.is_file():
            raise InputError(f"There is no run to resume: {self.checkpoint} does not exist.")
        if not self.resume and not self.overwrite:
            if self.checkpoint.exists():
                raise InputError(f"{self.checkpoint} holds an unfinished run. Add --resume, or --overwrite.")
            if self.output.exists():
                raise InputError(f"{self.output} exists. Choose another name, or add --overwrite.")

    @property
    def checkpoint(self) -> Path:
        """The file beside `output` that holds an unfinished run."""
        return self.output.with_suffix(".checkpoint")

    def share_done(self, step: int, seconds: float) -> float:
        """How much of the run lies behind, from 0 to 1."""
        by_steps = step / self.steps if self.steps else 0.0
        by_time = seconds / 60 / self.minutes if self.minutes else 0.0
        return min(1.0, max(by_steps, by_time))
