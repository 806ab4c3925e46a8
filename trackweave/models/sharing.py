"""Several trackers that use one copy of each network, and go through it in one batch. Needs no torch.

Stages load with `shared` and call with `in_batch`. Outside `SharedNetworks`, both are plain calls.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

Result = TypeVar("Result")
Network = Callable[..., Sequence[Any]]
"""From arrays or tensors to some others, all with the same first axis, along which the items are independent."""

_thread = threading.local()


def shared(key: Hashable, load: Callable[[], Result]) -> Result:
    """What `load` gives, or what it gave another of the trackers under the same key."""
    group = getattr(_thread, "group", None)
    if group is None:
        return load()
    if key not in group.loaded:
        group.loaded[key] = load()
    return group.loaded[key]


def in_batch(network: Network, *inputs: Any) -> Sequence[Any]:
    """`network(*inputs)`, in one batch with the inputs that the other trackers have for it."""
    group = getattr(_thread, "group", None)
    return network(*inputs) if group is None else group.answer(network, inputs)


class _Request(NamedTuple):
    network: Network
    inputs: Sequence[Any]
    outputs: Future[Sequence[Any]]


class SharedNetworks:
    """Lets up to `count` trackers take turns. Each runs until it needs a network, which works once all are waiting.

    So a stage asks for just what it needs, when it needs it, and knows nothing of the other trackers.
    """

    def __init__(self, count: int) -> None:
        self.loaded: dict[Hashable, Any] = {}
        self._workers = ThreadPoolExecutor(count) if count > 1 else None
        self._turn = threading.Condition()
        self._requests: list[_Request] = []
        self._unfinished = 0

    def together(self, calls: Sequence[Callable[[], Result]]) -> list[Result]:
        """Make one call for each of some trackers, and return the results."""
        if self._workers is None:
            return [call() for call in calls]
        self._unfinished = len(calls)
        futures = [self._workers.submit(self._take_turns, call) for call in calls]
        wait(futures)
        return [future.result() for future in futures]

    def answer(self, network: Network, inputs: Sequence[Any]) -> Sequence[Any]:
        self._requests.append(request := _Request(network, inputs, Future()))
        self._work_if_all_wait()
        self._turn.wait_for(request.outputs.done)
        return request.outputs.result()

    def _take_turns(self, call: Callable[[], Result]) -> Result:
        _thread.group = self
        with self._turn:
            try:
                return call()
            finally:
                self._unfinished -= 1
                self._work_if_all_wait()

    def _work_if_all_wait(self) -> None:
        if len(self._requests) < self._unfinished:
            return
        batches = defaultdict(list)
        for request in self._requests:
            batches[request.network, *(tuple(part.shape[1:]) for part in request.inputs)].append(request)
        self._requests = []
        for batch in batches.values():
            _work_on(batch)
        self._turn.notify_all()


def _work_on(batch: list[_Request]) -> None:
    try:
        outputs = batch[0].network(*map(_joined, zip(*(request.inputs for request in batch), strict=True)))
    except Exception as error:
        for request in batch:
            request.outputs.set_exception(error)
        return
    spans = pairwise(accumulate((len(request.inputs[0]) for request in batch), initial=0))
    for request, (start, stop) in zip(batch, spans, strict=True):
        request.outputs.set_result([part[start:stop] for part in outputs])


def _joined(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    import torch

    return torch.cat(list(parts))
