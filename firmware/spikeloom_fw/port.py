"""What the driver needs from a platform: one packet in and one reply out, and memory for data sets."""

import time

from .packets import LANES
from .registers import MEMORY_ALIGNMENT


class Port:
    """A way to the engine. Subclasses supply `exchange` and `reset`; those with DMA also own the store."""

    backend = "board"
    lanes = LANES
    clock_mhz = 100.0
    cycles_per_second = 100e6  # the slowest that it really runs; turns cycles into deadlines
    memory_bytes = 64 << 20  # the size of the store
    has_window = False  # whether programs can reach a part of the store by themselves
    needs_lock = True  # on a board: whether other programs there could use the engine meanwhile
    _memory: "memoryview | None" = None

    def exchange(self, packet: memoryview, room: int, max_cycles: int) -> memoryview:
        """Send a packet's bytes and return the reply's, which last until the next exchange.

        `room` is the most words that the reply may have, its status included.
        Raises DeadlineError past `max_cycles` and ReplyOverflowError past `room`.
        """
        raise NotImplementedError

    def reset(self) -> None:
        """Bring the engine and its streams back to idle. Memories keep their contents."""
        raise NotImplementedError

    def open_window(self, offset: int, size: int) -> None:
        """Let programs read and write so many bytes of the store, until a reset. A size of 0 closes it."""
        raise NotImplementedError

    def aligned(self, offset: int) -> int:
        """The first offset in the store, from that one on, at which a window can start."""
        return offset + -offset % MEMORY_ALIGNMENT

    def idle(self) -> None:
        """Pass a moment as the CPU does while it waits for the engine."""
        time.sleep(0.001)

    def close(self) -> None:
        """Give back what the port holds."""

    def write_memory(self, offset: int, data: memoryview) -> None:
        """Copy bytes into the store."""
        self.store_part(offset, len(data))[:] = data

    def read_memory(self, offset: int, size: int) -> bytes:
        """Bytes of the store, as the engine has left them."""
        return bytes(self.store_part(offset, size))

    def exchange_stored(self, offset: int, size: int, room: int, max_cycles: int) -> memoryview:
        """`exchange` for a packet that lies in the store."""
        return self.exchange(self.store_part(offset, size), room, max_cycles)

    def store_part(self, offset: int, size: int) -> memoryview:
        """A view of some of the store."""
        return self._store()[offset : offset + size]

    def allocate_store(self) -> memoryview:
        """The store's bytes; called once, when the first data set arrives."""
        return memoryview(bytearray(self.memory_bytes))

    def _store(self) -> memoryview:
        if self._memory is None:
            self._memory = self.allocate_store()
        return self._memory
