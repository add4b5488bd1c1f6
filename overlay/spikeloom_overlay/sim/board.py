"""A compiled overlay with its surroundings: register accesses in, DRAM behind. It needs no NumPy."""

import ctypes
import os
import weakref
from ctypes import c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ..isa import MEMORY_LATENCY

_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "open": (c_void_p, [c_int64, c_int, c_char_p]),
    "close": (None, [c_void_p]),
    "read": (c_uint32, [c_void_p, c_uint32]),
    "write": (None, [c_void_p, c_uint32, c_uint32]),
    "run": (None, [c_void_p, c_uint64]),
    "map": (None, [c_void_p, c_uint64, c_void_p, c_uint64]),
    "unmap": (None, [c_void_p, c_uint64]),
    "cycles": (c_uint64, [c_void_p]),
    "violation": (c_char_p, [c_void_p]),
}


class SimulatedBoard:
    """Time passes only inside `read`, `write` and `run`. A `stall_seed` makes the DRAM pause at random.

    `latency` is the cycles from a request to its first data, or from the last data to its acknowledgement.
    """

    def __init__(
        self,
        library: Path,
        *,
        stall_seed: int | None = None,
        latency: int = MEMORY_LATENCY,
        waveform: Path | None = None,
    ) -> None:
        self._library = ctypes.CDLL(str(library))
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(self._library, f"board_{name}")
            function.restype, function.argtypes = result, arguments
        seed = -1 if stall_seed is None else stall_seed
        self._handle = self._library.board_open(seed, latency, os.fsencode(waveform or ""))
        self._release = weakref.finalize(self, self._library.board_close, self._handle)
        self._regions: dict[int, Any] = {}

    @property
    def _board(self) -> int:
        if not self._release.alive:
            raise ValueError("the simulation is closed")
        return self._handle

    def read(self, offset: int) -> int:
        value = self._library.board_read(self._board, offset)
        if violation := self._library.board_violation(self._board):
            raise AssertionError(f"the overlay broke an AXI rule: {violation.decode()}")
        return value

    def write(self, offset: int, value: int) -> None:
        self._library.board_write(self._board, offset, value)

    def run(self, cycles: int) -> None:
        self._library.board_run(self._board, cycles)

    @property
    def cycles(self) -> int:
        """Clock cycles so far, whatever they were spent on."""
        return self._library.board_cycles(self._board)

    def map(self, address: int, size: int) -> bytearray:
        """Put DRAM at an address, in place of any that starts there. Elsewhere is a decode error."""
        memory = bytearray(size + -size % 8)
        self.share(address, memory)
        return memory

    def share(self, address: int, memory: Any) -> None:
        """Let a buffer be the DRAM at an address. The bus is 8 bytes wide, so 4 more may be read."""
        size = memoryview(memory).nbytes
        self._regions[address] = (ctypes.c_char * size).from_buffer(memory)
        self._library.board_map(self._board, address, self._regions[address], size + -size % 8)

    def unmap(self, address: int) -> None:
        self._library.board_unmap(self._board, address)
        del self._regions[address]

    def close(self) -> None:
        """Free the model and finish the waveform."""
        self._release()
