"""Starts a Ray cluster on loopback, prints its address, and stops it when standard input closes.

Ray's API server asks the clouds' metadata addresses where it is running even when usage reporting is off, and Ray
finds its own address by a route to a public one unless it is in single-machine mode. So the first is never started,
and `OFFLINE` sets the second, for the cluster and for every program that joins it.
"""

import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

OFFLINE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port", "runtime_env_agent_port")


def choose_ports(node, **_):
    """Runs in place of the API server. Ray gives its agents 15 s to choose ports, which a busy machine misses."""
    with ExitStack() as stack:
        for name in _AGENT_PORTS:
            port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            setattr(node._ray_params, name, port)
            Path(node._session_dir, f"{name}_{node._node_id}").write_text(str(port))  # where an agent announces it


if __name__ == "__main__":
    os.environ.update(OFFLINE, RAY_worker_niceness="0", RAY_worker_register_timeout_seconds="600")
    import ray
    from ray._private import node, ray_constants

    assert not ray_constants.ENABLE_RAY_CLUSTER and callable(node.Node.start_api_server)
    node.Node.start_api_server = choose_ports
    context = ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0},  # looking for one asks a metadata address too
        object_store_memory=100 * 2**20,
        include_dashboard=False,
        log_to_driver=False,
        _temp_dir=sys.argv[1],
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()
    ray.shutdown()
