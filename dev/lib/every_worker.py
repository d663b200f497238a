"""Run one task on each worker of the Ray cluster that this process is in."""

import socket

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote(num_cpus=0)
def greet() -> str:
    return f"hello from {socket.gethostname()}"


ray.init(address="auto", logging_level="ERROR")
tasks = [
    greet.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False))
    for node in ray.nodes()
    if node["Alive"] and "node:__internal_head__" not in node["Resources"]
]
print("\n".join(sorted(ray.get([task.remote() for task in tasks]))) or "there are no workers")
