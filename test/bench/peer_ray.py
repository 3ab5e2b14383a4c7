"""Drives a Ray node of four CPUs: see peer_driver.go.

Given a node's address and a program, it instead runs that there once.
"""

import json
import os
import socket
import subprocess
import sys

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Ray probes the network, so run it only where there is nothing but loopback, as peer_ray.go does")

# Ray reads these as it is imported.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this makes the node's address 127.0.0.1

import ray


# The events are for the dashboard, and cost time for each task.
@ray.remote(num_cpus=1, enable_task_events=False)
def call(command):
    return subprocess.call(command)


def serve():
    with ray.init(
        address="local",
        num_cpus=4,
        num_gpus=0,
        object_store_memory=256 << 20,
        include_dashboard=False,
        log_to_driver=False,
    ) as node:

        def array(program, tasks):
            return ray.get([call.remote([program, str(i + 1)]) for i in range(tasks)]).count(0)

        def command(program):
            client = [sys.executable, __file__, node.address_info["gcs_address"], program]
            return subprocess.call(client, stdin=subprocess.DEVNULL, stdout=sys.stderr)

        verbs = {"array": array, "command": command}
        print(f"Ray {ray.__version__} on Python {sys.version.split()[0]}")
        for verb, *args in map(json.loads, sys.stdin):
            print(verbs[verb](*args))


def run_once(address, program):
    with ray.init(address=address, log_to_driver=False):
        return ray.get(call.remote([program]))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(run_once(*sys.argv[1:]))
    else:
        serve()
