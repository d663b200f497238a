"""Frees the head that a failed job has kept for debugging, once keepOnFailureSeconds have passed."""

import json
import threading
import time

from . import labels
from .kube import Api, Mirror
from .objects import annotation_of
from .runtime import leave, settings, termination


def main() -> None:
    options, api, terminated = settings(), Api.in_cluster(), termination()
    records = Mirror(api, "configmaps", threading.Event(), fieldSelector=f"metadata.name={options['record']}")
    while not terminated.wait(0.5):
        for record in records.all():
            state = json.loads(annotation_of(record, labels.RUN_STATE) or "{}")
            if "result" in state and state["result"]["exit_code"] == 0:
                leave(0)
            if "result" in state and time.time() > state["endedAt"] + options["seconds"]:
                api.scale(options["head"], 0)
                leave(0)
    leave(143)
