"""Workers on a Ray cluster."""

import logging
import os
import socket
from concurrent.futures import Future
from urllib.parse import urlsplit

from trackweave.core.errors import InputError, MissingExtraError
from trackweave.running.workers.payload import Payload, Reply, work

CONNECT_SECONDS = 5


class Cluster:
    """Joins a cluster that is running, and never starts one. A program that has joined one already keeps it."""

    def __init__(self, payload: Payload, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError as error:
            raise MissingExtraError("Running on a Ray cluster", "ray") from error

        self._ray, self._joined = ray, not ray.is_initialized()
        if self._joined:
            _require_listener(address)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise InputError(f"the Ray cluster at {address} cannot be joined: {error}") from None
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0))
        self.size = max(gpus or int(resources.get("CPU", 0)), 1)
        self.death: type[Exception] = ray.exceptions.RayError  # `work` itself raises nothing
        self._work = ray.remote(num_cpus=1, num_gpus=min(gpus, 1), max_retries=0, max_calls=0)(work)
        self._payload = ray.put(payload)
        self._pending: dict[Future[Reply], ray.ObjectRef] = {}

    def submit(self, task: bytes) -> Future[Reply]:
        reference = self._work.remote(self._payload, task)
        future = reference.future()
        self._pending[future] = reference
        future.add_done_callback(self._pending.pop)
        return future

    def close(self) -> None:
        for reference in list(self._pending.values()):
            self._ray.cancel(reference, force=True)
        if self._joined:
            self._ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself tries a wrong address for many minutes."""
    if address == "auto":
        return
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto")
        socket.create_connection((place.hostname, place.port), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise InputError(f"there is no Ray cluster at {address}: {error}") from None
