"""Running many small GPU kernels for the price of one launch."""

import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

MOST_GRAPHS = 16
_capturing = threading.Lock()  # torch allows a process one capture at a time

Function = Callable[..., Sequence[Tensor]]


class Replayed:
    """A function of tensors that, on CUDA, is recorded once for each set of shapes and then replayed.

    It must not read a value back or copy from the host. On other devices it is simply called.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._graphs: dict[tuple[object, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        key = tuple((part.shape, part.dtype) for part in inputs)
        if not inputs[0].is_cuda or (key not in self._graphs and len(self._graphs) == MOST_GRAPHS):
            return self._function(*inputs)
        with torch.cuda.device(inputs[0].device):
            if key not in self._graphs:
                self._graphs[key] = self._record([part.clone() for part in inputs])
            graph, slots, outputs = self._graphs[key]
            for slot, part in zip(slots, inputs, strict=True):
                slot.copy_(part)
            graph.replay()
        return [part.clone() for part in outputs]

    def _record(self, slots: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._function(*slots)  # libraries set themselves up on first use, which cannot be recorded
        with _capturing, torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = self._function(*slots)
        return graph, slots, outputs
