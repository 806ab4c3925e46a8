"""The one training loop. A `Task` says what is learnt; the loop schedules, reports, checkpoints and resumes."""

import math
import random
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from trackweave.core.errors import TrackweaveError
from trackweave.models.devices import choose_device
from trackweave.training.checkpoints import Position, load_checkpoint, save_checkpoint
from trackweave.training.settings import TrainingSettings

Scores = dict[str, float]

STEPS_BETWEEN_READINGS = 10  # reading a loss makes the CPU wait for the GPU


class TrainingStoppedError(TrackweaveError):
    """A run that ended early."""


class Task(ABC):
    """A network to train, with its data, its losses and its test."""

    kind: str  # names the task in progress lines and checkpoints
    model: torch.nn.Module  # everything that learns, parts used only in training included

    @abstractmethod
    def batches(self, seed: int) -> Iterator[Any]:
        """Yield batches without end. A resumed run asks again, with another seed."""

    @abstractmethod
    def losses(self, batch: Any) -> dict[str, torch.Tensor]:
        """Return named, weighted loss terms, which are summed. On CUDA this runs under bfloat16 autocast."""

    @abstractmethod
    def evaluate(self) -> Scores:
        """Score the model on held-out data. It is in evaluation mode, with gradients off."""

    @abstractmethod
    def save(self, path: Path, record: dict[str, Any]) -> None:
        """Write the finished weights. `record` (steps, minutes, seed, scores) belongs in their metadata."""

    def rate_factor(self, parameter_name: str) -> float:
        """How fast a parameter learns, as a multiple of the run's learning rate."""
        return 1.0


def train(make_task: Callable[[torch.device], Task], settings: TrainingSettings) -> Scores:
    """Seed, build the task on the chosen device, train it, write its weights and return its held-out scores."""
    device = choose_device(settings.device)
    settings.output.parent.mkdir(parents=True, exist_ok=True)
    _seed(settings.seed)
    run = _Run(make_task(device), settings, device)
    with _deferred_interrupt() as interrupted:
        run.advance(interrupted)
    scores = run.evaluate()
    minutes = round(run.position.seconds / 60, 2)
    run.task.save(
        settings.output, {"steps": run.position.step, "minutes": minutes, "seed": settings.seed, "scores": scores}
    )
    settings.checkpoint.unlink(missing_ok=True)
    return scores


def schedule(share_done: float, warm_up: float) -> float:
    """The learning rate's multiplier: a linear rise, then half a cosine down to zero."""
    if share_done < warm_up:
        return max(share_done / warm_up, 0.01)
    return 0.5 + 0.5 * math.cos(math.pi * (share_done - warm_up) / (1 - warm_up))


class _Run:
    def __init__(self, task: Task, settings: TrainingSettings, device: torch.device) -> None:
        self.task, self.settings, self.device = task, settings, device
        self.console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        task.model.to(device).train()
        self.optimiser = _optimiser(task, settings, device)
        self.position = Position()
        if settings.resume:
            self.position = load_checkpoint(settings.checkpoint, task.kind, task.model, self.optimiser)
            self.console.print(f"resuming at step {self.position.step}")

    @property
    def share_done(self) -> float:
        return self.settings.share_done(self.position.step, self.position.seconds)

    def advance(self, interrupted: threading.Event) -> None:
        """Take steps until the run is complete."""
        settings, position = self.settings, self.position
        seed = int(np.random.SeedSequence([abs(settings.seed), position.step]).generate_state(1)[0] // 2)
        _seed(seed)
        batches = self.task.batches(seed)
        started, saved_at = time.monotonic() - position.seconds, position.seconds
        columns = BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        with Progress(*columns, console=self.console, transient=True, disable=not self.console.is_terminal) as progress:
            bar = progress.add_task("", total=1.0)
            while (before := self.share_done) < 1:
                terms = self._step(next(batches))
                position.step, position.seconds = position.step + 1, time.monotonic() - started
                after = self.share_done
                logs = not self.console.is_terminal and int(after * 20) > int(before * 20)
                if logs or position.step % STEPS_BETWEEN_READINGS == 0:
                    reading = self._read(terms)
                    progress.update(bar, completed=after, description=reading)
                    if logs:
                        self.console.print(f"{after:4.0%} {reading}")
                if after < 1 and int(after * settings.evaluations) > int(before * settings.evaluations):
                    self.evaluate()
                if interrupted.is_set() or after == 1 or position.seconds - saved_at >= settings.checkpoint_seconds:
                    self._read(terms)  # a diverged model must not replace the last good checkpoint
                    save_checkpoint(settings.checkpoint, self.task.kind, self.task.model, self.optimiser, position)
                    saved_at = position.seconds
                if interrupted.is_set():
                    raise TrainingStoppedError(
                        f"Stopped at step {position.step}. The same command with --resume goes on from there."
                    )

    def evaluate(self) -> Scores:
        self.task.model.eval()
        with torch.no_grad():
            scores = self.task.evaluate()
        self.task.model.train()
        listed = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
        self.console.print(f"held out, at step {self.position.step}: {listed}")
        return scores

    def _step(self, batch: Any) -> dict[str, torch.Tensor]:
        rate = self.settings.learning_rate * schedule(self.share_done, self.settings.warm_up)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["rate_factor"]
        with torch.autocast("cuda", torch.bfloat16, enabled=self.device.type == "cuda"):
            terms = self.task.losses(batch)
        self.optimiser.zero_grad()
        torch.stack([term.float() for term in terms.values()]).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.task.model.parameters(), self.settings.max_gradient_norm)
        self.optimiser.step()
        return terms

    def _read(self, terms: dict[str, torch.Tensor]) -> str:
        values = {name: term.item() for name, term in terms.items()}
        for name, value in values.items():
            if not math.isfinite(value):
                raise TrainingStoppedError(
                    f"The {name} loss is {value} at step {self.position.step}. Try a lower --learning-rate."
                )
        return f"step {self.position.step}: " + ", ".join(f"{name} {value:.3f}" for name, value in values.items())


def _optimiser(task: Task, settings: TrainingSettings, device: torch.device) -> torch.optim.Optimizer:
    """AdamW, with no decay on biases and normalisation scales."""
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in task.model.named_parameters():
        if parameter.requires_grad:
            decay = settings.weight_decay if parameter.ndim > 1 else 0.0
            groups.setdefault((task.rate_factor(name), decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "rate_factor": factor, "weight_decay": decay} for (factor, decay), group in groups.items()],
        fused=device.type in ("cpu", "cuda"),
    )


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed % 2**32)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C into a flag, so that a step is never cut in half. A second one stops at once."""
    interrupted = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def note(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous)
