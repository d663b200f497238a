"""Runs on a head: prints the host name that a task finds on each worker."""

import json
import socket
import sys
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

ray.init(log_to_driver=False)


def workers():
    return [node for node in ray.nodes() if node["Alive"] and "node:__internal_head__" not in node["Resources"]]


while len(workers()) < int(sys.argv[1]):
    time.sleep(0.05)
where = ray.remote(num_cpus=0)(lambda: socket.gethostname())
pinned = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in workers()]
print(json.dumps(sorted(ray.get([where.options(scheduling_strategy=each).remote() for each in pinned], timeout=60))))
