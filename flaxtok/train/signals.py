"""Holds SIGTERM and Ctrl-C back, so that a run can save before it stops."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def deferred_signals() -> Iterator[set[int]]:
    """The signals received so far. A second Ctrl-C is not held back."""
    received: set[int] = set()

    def note(number: int, _frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.add(number)

    with contextlib.ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                # A shell starts its background jobs deaf to Ctrl-C, and they should stay so.
                if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                    restoring.callback(signal.signal, number, signal.signal(number, note))
        yield received
