"""Waiting for what no message announces."""

from __future__ import annotations

import os
import tempfile
import time
from typing import Callable, TypeVar

from .rpc import TIMEOUT

T = TypeVar("T")


def eventually(condition: Callable[[], T], describe: Callable[[], object] = str) -> T:
    """Returns the condition's first true value. If there is none, `describe` says what was seen."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition never held\n{describe()}"
        time.sleep(0.02)
    return value


def let_file_times_pass() -> None:
    """Files are stamped by a clock that lags. Afterwards, it is past the moment of this call."""
    now = time.time_ns()

    def stamp() -> int:
        with tempfile.TemporaryFile() as file:
            return os.fstat(file.fileno()).st_ctime_ns

    eventually(lambda: stamp() > now)


def within(seconds: float, attempt: Callable[[], object]) -> None:
    """For what Lockstep promises only for that long. A failure that took longer shows nothing, so
    the attempt is repeated."""
    deadline = time.monotonic() + TIMEOUT
    while True:
        began = time.monotonic()
        try:
            attempt()
            return
        except AssertionError:
            if time.monotonic() - began < seconds or time.monotonic() > deadline:
                raise
