"""Putting off Ctrl-C until the work can stop without loss."""

import _signal  # `signal.signal` converts enums, which costs a third as much as learning a sample
import signal
import threading
from typing import Any, Self


class Interruption:
    """Inside its block the first of these signals only sets `requested`. A second one stops at once."""

    def __init__(self, *signals: int) -> None:
        self.requested = False
        self._signals = signals if threading.current_thread() is threading.main_thread() else ()

    def __enter__(self) -> Self:
        self._handlers = [_signal.signal(number, self._request) for number in self._signals]
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in zip(self._signals, self._handlers, strict=True):
            _signal.signal(number, handler)

    def _request(self, *_: Any) -> None:
        if self.requested:
            raise KeyboardInterrupt
        self.requested = True


class Uninterrupted(Interruption):
    """A Ctrl-C inside its block arrives when the block ends."""

    def __init__(self) -> None:
        super().__init__(signal.SIGINT)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self.requested:
            signal.raise_signal(signal.SIGINT)
