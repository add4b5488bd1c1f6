"""Where a program's words go: into the reply, or to and from the window of memory."""

import numpy as np

from spikeloom_fw.packets import TO_FETCH, TO_POINTER, TO_REPLY, TO_WINDOW

from .state import Record, inline

FAR_OUTSIDE = 1 << 32


@inline
def send(m: Record, reply: np.ndarray, word: int) -> None:
    if m.sent < len(reply):
        reply[m.sent] = word
    m.sent += 1


@inline
def write(m: Record, reply: np.ndarray, window: np.ndarray, to: int, word: int) -> None:
    if m.paged:
        send(m, reply, to)
    if m.paged or to == TO_REPLY:
        send(m, reply, word)
    elif to == TO_POINTER:
        m.pointer = word & 0xFFFFFFFF
    elif to == TO_WINDOW and m.pointer < len(window):
        window[m.pointer] = word
        m.pointer += 1
    elif to == TO_WINDOW:
        m.outside = 1


@inline
def fetch(m: Record, reply: np.ndarray, window: np.ndarray, owed: int, count: int) -> None:
    """Put words in the inbox, after the `owed` that are still unread. A paged run only leaves them room."""
    write(m, reply, window, TO_FETCH, count)
    if not count:
        return
    for at in range(owed):
        m.inbox[at] = m.inbox[m.taken + at]
    m.taken, m.filled = 0, owed + count
    if m.paged:
        return
    if m.pointer + count > len(window):
        m.outside, m.pointer = 1, FAR_OUTSIDE
        for at in range(count):
            m.inbox[owed + at] = 0
    else:
        for at in range(count):
            m.inbox[owed + at] = window[m.pointer + at]
        m.pointer += count
