"""Workers on this machine."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection, wait
from queue import LifoQueue

import loky

from trackweave.running.workers.payload import Payload, Reply, work


class Processes:
    """Each process is a pool of its own, so that its death costs only its own task."""

    death = loky.BrokenProcessPool

    def __init__(self, payload: Payload, size: int) -> None:
        self.size, self._payload = size, payload
        self._threads = ThreadPoolExecutor(size)
        self._started: list[loky.ProcessPoolExecutor] = []
        self._idle: LifoQueue[loky.ProcessPoolExecutor] = LifoQueue()
        self._lock, self._closed = threading.Lock(), False
        self._lifeline, self._held_end = multiprocessing.Pipe(duplex=False)  # the system closes it if this process dies

    def submit(self, task: bytes) -> Future[Reply]:
        return self._threads.submit(self._do, task)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._started:
            process.shutdown(kill_workers=True)

    def _do(self, task: bytes) -> Reply:
        with self._lock:
            if self._closed:
                return Reply()
            process = self._start() if self._idle.empty() else self._idle.get()
            future = process.submit(_work, task)
        reply = future.result()
        self._idle.put(process)
        return reply

    def _start(self) -> loky.ProcessPoolExecutor:
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(loky.cpu_count() // self.size, 1))
        arguments = self._payload, self._lifeline
        self._started.append(
            loky.ProcessPoolExecutor(1, initializer=_begin, initargs=arguments, env={"OMP_NUM_THREADS": threads})
        )
        return self._started[-1]


_payloads: list[Payload] = []  # in a worker: the one that it was started with


def _begin(payload: Payload, lifeline: Connection) -> None:
    _payloads.append(payload)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends its workers
    os.dup2(2, 1)  # standard output is for the parent's results
    threading.Thread(target=_exit_with, args=(lifeline,), daemon=True).start()


def _exit_with(lifeline: Connection) -> None:
    wait([lifeline])
    os._exit(1)


def _work(task: bytes) -> Reply:
    return work(_payloads[0], task)
