"""What every agent does: read its settings, log, and say why it failed."""

import contextlib
import http.client
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from .text import printable

Json = dict[str, Any]

SETTINGS_VARIABLE = "RAYCOMPONENTS_SETTINGS"
# Where a helper finds the Secrets that are mounted for it.
SECRETS_FOLDER = "/etc/raycomponents"
ARCHIVE_KEY = "code.zip"
NETWORK_ERRORS = (OSError, http.client.HTTPException)


def address(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def settings() -> Json:
    return dict(json.loads(os.environ[SETTINGS_VARIABLE]))


def log(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} raycomponents: {printable(message)}", file=sys.stderr, flush=True)


def leave(code: int) -> NoReturn:
    """Exits at once. A normal exit would wait for threads that are blocked on the network."""
    sys.stdout.flush()
    os._exit(code)


def fail(message: str, code: int = 1) -> NoReturn:
    """Kubernetes keeps the message in the pod's status, from where Pulumi and `raycomponents status` show it."""
    log(message)
    with contextlib.suppress(OSError):
        Path("/dev/termination-log").write_text(printable(message), encoding="utf-8")
    leave(code)


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def termination() -> threading.Event:
    """Is set when Kubernetes asks the pod to stop.

    By way of a pipe: a handler runs only in the main thread, which sleeps on if another thread got the signal.
    """
    asked, (signals, wake_up) = threading.Event(), os.pipe()

    def listen() -> None:
        while os.read(signals, 1)[0] != signal.SIGTERM:
            pass
        asked.set()

    os.set_blocking(wake_up, False)
    signal.set_wakeup_fd(wake_up)
    signal.signal(signal.SIGTERM, lambda *_: None)
    in_background(listen)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    return asked


def restart(reason: str) -> NoReturn:
    """Starts this process again in place, since a container restart would bring Kubernetes' back-off with it."""
    log(f"{reason}; starting again")
    # A container's first process would drop a TERM that came before its handler is back.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.execv(sys.executable, [sys.executable, *sys.argv])
