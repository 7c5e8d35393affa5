"""Checks that need no JAX, so that their processes start at once."""

import fcntl
import os
import signal
import time


def describe(folder, device="toy"):
    return {"platform": "cpu", "environment": {"device": device, "devices": 1, "jax": "0"}}


def count(folder, name, passes_from=1):
    """Counts its calls."""
    with (folder / name).open("a") as file:
        file.write("x")
        return {"passed": file.tell() >= passes_from, "calls": file.tell()}


def broken(folder):
    raise ValueError("It broke.")


def stopped_once(folder, saves):
    """The first time, it presses Ctrl-C for its caller, and waits to be stopped."""
    if count(folder, "stopped")["calls"] > 1:
        return {"passed": True}
    received = []
    if saves:
        signal.signal(signal.SIGTERM, lambda *_: received.append(True))
    os.kill(os.getppid(), signal.SIGINT)
    while not received:
        time.sleep(0.01)
    return {"passed": True, "finished": False}


def deaf(folder):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.pause()


def kills_its_caller_once(folder):
    if count(folder, "killer")["calls"] == 1:
        fcntl.flock(os.open(folder / "killer", os.O_RDONLY), fcntl.LOCK_EX)  # Held while it lives.
        os.kill(os.getppid(), signal.SIGKILL)
        signal.pause()
    return {"passed": True}
