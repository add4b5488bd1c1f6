"""Blocks of samples kept in the board's memory, found by the hash of their contents."""

from .errors import FirmwareError
from .port import Port

ALIGNMENT = 64  # bytes: whole cache lines, and whole beats of any bus
MAX_BLOCKS = 1 << 16


def footprint(size: int) -> int:
    """The bytes that a block takes in the store."""
    return -(-size // ALIGNMENT) * ALIGNMENT


class Store:
    """A ring over the port's memory: a new block overwrites the oldest ones. The window lies above it."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self.places: dict[bytes, tuple[int, int]] = {}  # key -> offset and size, of whole blocks only
        self._this_lap: list[bytes] = []
        self._last_lap: list[bytes] = []  # newest first, so that the next to go is at the end
        self._head = 0
        self._reserved = 0
        self._arriving = (b"", 0, 0)  # key, size and bytes so far of the block at the head

    @property
    def _end(self) -> int:
        return self._port.memory_bytes - self._reserved

    def put(self, key: bytes, size: int, start: int, data: memoryview) -> None:
        """Take the part of a block from byte `start` on. Parts come in order."""
        if size % 4 or not 0 < footprint(size) <= self._end:
            raise FirmwareError(
                f"A block of {size} bytes cannot be stored: it must be whole words, "
                f"and at most {self._end} bytes."
            )
        if key in self.places:
            return
        if start == 0:
            self._make_room(size)
            self._arriving = (key, size, 0)
        end = start + len(data)
        if self._arriving != (key, size, start) or end > size:
            raise FirmwareError("A part of a block came out of order.")
        self._port.write_memory(self._head + start, data)
        self._arriving = (key, size, end)
        if end == size:
            self.places[key] = (self._head, size)
            self._this_lap.append(key)
            self._head += footprint(size)
            self._arriving = (b"", 0, 0)

    def reserve(self, size: int) -> int:
        """Keep blocks out of the last `size` bytes, in place of any earlier reserve. Returns their start."""
        self._reserved = size
        if self._arriving[1] or any(start + length > self._end for start, length in self.places.values()):
            self.clear()
        return self._end

    def clear(self) -> None:
        """Forget every block."""
        self.places.clear()
        self._this_lap, self._last_lap, self._head = [], [], 0
        self._arriving = (b"", 0, 0)

    def _make_room(self, size: int) -> None:
        if self._head + size > self._end or len(self._this_lap) == MAX_BLOCKS:
            for key in self._last_lap:
                del self.places[key]
            self._this_lap.reverse()
            self._this_lap, self._last_lap, self._head = [], self._this_lap, 0
        while self._last_lap and self.places[self._last_lap[-1]][0] < self._head + size:
            del self.places[self._last_lap.pop()]
