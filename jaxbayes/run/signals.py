"""Holding back SIGTERM and Ctrl-C until the chains are at a point from which they can resume."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_signals(wanted: bool) -> Iterator[list[int]]:
    """Yield the list of signals received. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(int(number))

    allowed = wanted and threading.current_thread() is threading.main_thread()
    earlier = {
        number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if allowed
    }
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
