"""Doing one job for many tasks: in this process, in other processes, or on a Ray cluster."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, Generic, Protocol, Self, TypeVar

from trackweave.core.errors import InputError, PluginError
from trackweave.running.workers.payload import Reply, attempt, pack_job, pack_task

ATTEMPTS = 3
MAX_JOBS = 1024

Task = TypeVar("Task")


class Pool(Protocol):
    """Workers that have been given a packed job."""

    size: int
    death: type[Exception]
    """What a future raises when its worker has died."""

    def submit(self, task: bytes) -> Future[Reply]: ...
    def close(self) -> None: ...


class Workers(Generic[Task]):
    """Calls `job(task)` in `jobs` processes, or on the Ray cluster at the address `ray`.

    A worker gets its copy of `job` once, so the job can keep what it has read. With one job, this process works.
    """

    def __init__(self, job: Callable[[Task], Any], jobs: int = 1, ray: str | None = None) -> None:
        if not 1 <= jobs <= MAX_JOBS:
            raise InputError(f"the number of jobs must be from 1 to {MAX_JOBS}, not {jobs}")
        if ray is not None and jobs > 1:
            raise InputError("give either a number of jobs or a Ray cluster, not both")
        self._job = job
        self._pool: Pool | None = None
        self._warned: set[str] = set()
        if ray is not None:
            from trackweave.running.workers.cluster import Cluster

            self._pool = Cluster(pack_job(job), ray)
        elif jobs > 1:
            from trackweave.running.workers.processes import Processes

            self._pool = Processes(pack_job(job), jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.close()

    def map(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Reply]]:
        """Yield each task with its reply, as they finish. Tasks are drawn only as workers come free."""
        replies = self._spread(self._pool, iter(tasks)) if self._pool else ((t, attempt(self._job, t)) for t in tasks)
        for task, reply in replies:
            for message, category in reply.warnings:
                if message not in self._warned:
                    self._warned.add(message)
                    warnings.warn(message, category, stacklevel=2)
            yield task, reply

    def _spread(self, pool: Pool, tasks: Iterator[Task]) -> Iterator[tuple[Task, Reply]]:
        pending: dict[Future[Reply], tuple[Task, int]] = {}
        while True:
            for task in islice(tasks, 2 * pool.size - len(pending)):
                pending[pool.submit(pack_task(task))] = task, 1
            if not pending:
                return
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                task, attempts = pending.pop(future)
                if not isinstance(future.exception(), pool.death):
                    yield task, future.result()
                elif attempts < ATTEMPTS:
                    pending[pool.submit(pack_task(task))] = task, attempts + 1
                else:
                    problem = f"the worker died {ATTEMPTS} times, as when a plugin crashes or memory runs out"
                    yield task, Reply(error=PluginError(problem))
