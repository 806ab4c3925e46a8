"""An unfinished run on disk: the model, the optimiser's moments and how far it got."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from trackweave.models.weights import load_strictly, load_weights, save_weights


@dataclass
class Position:
    """How far a run has got."""

    step: int = 0
    seconds: float = 0.0


def save_checkpoint(
    path: Path, kind: str, model: torch.nn.Module, optimiser: torch.optim.Optimizer, position: Position
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor for name, tensor in moments.items()}
    save_weights(path, f"{kind} checkpoint", tensors, asdict(position), half=False)


def has_part(path: Path, kind: str, part: str) -> bool:
    """Whether the saved model has a module of this name."""
    return any(key.startswith(f"model/{part}.") for key in load_weights(path, f"{kind} checkpoint").tensors)


def load_checkpoint(path: Path, kind: str, model: torch.nn.Module, optimiser: torch.optim.Optimizer) -> Position:
    saved = load_weights(path, f"{kind} checkpoint")
    weights = {}
    moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    for key, tensor in saved.tensors.items():
        owner, _, name = key.partition("/")
        if owner == "model":
            weights[name] = tensor
        else:
            index, _, moment = name.partition("/")
            moments[int(index)][moment] = tensor
    load_strictly(model, weights, path)
    for number, parameter in enumerate(parameters):
        for moment, tensor in moments.get(number, {}).items():
            if tensor.shape == parameter.shape:  # the fused optimiser needs the parameter's own memory layout
                moments[number][moment] = torch.empty_like(parameter).copy_(tensor)
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return Position(**saved.metadata)
