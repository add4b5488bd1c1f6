"""The ULX3S's top module, or its netlist, under Verilator. Only its pins are touched."""

import ctypes
import weakref
from ctypes import c_char_p, c_double, c_int, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from spikeloom_fw.bridge import BAUD

from .verilator import library

HARNESS = Path(__file__).with_name("uart_harness.cpp")
PC, ESP32 = 0, 1

_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "open": (c_void_p, [c_double]),
    "close": (None, [c_void_p]),
    "write": (None, [c_void_p, c_int, c_char_p, c_int]),
    "read": (c_int, [c_void_p, c_int, c_char_p, c_int, c_uint64]),
    "cycles": (c_uint64, [c_void_p]),
}


class SimulatedUlx3s:
    """`verilog` was made for `clock_mhz`, and has a model of each cell. The far ends run at `baud`."""

    def __init__(self, verilog: str, clock_mhz: float, baud: float = BAUD) -> None:
        self.cycles_per_second = clock_mhz * 1e6
        self.calls = ctypes.CDLL(str(library(verilog, harness=HARNESS)))
        for name, (result, arguments) in _FUNCTIONS.items():
            function = getattr(self.calls, f"board_{name}")
            function.restype, function.argtypes = result, arguments
        self.handle = self.calls.board_open(baud / self.cycles_per_second)
        weakref.finalize(self, self.calls.board_close, self.handle)

    @property
    def cycles(self) -> int:
        return self.calls.board_cycles(self.handle)


class Line:
    """The far end of one of the board's UARTs. Time passes only in `read`, whose seconds are simulated."""

    def __init__(self, board: SimulatedUlx3s, number: int = PC) -> None:
        self.board, self.number = board, number

    def write(self, data: bytes) -> None:
        self.board.calls.board_write(self.board.handle, self.number, data, len(data))

    def read(self, size: int, seconds: float) -> bytes:
        board, buffer = self.board, ctypes.create_string_buffer(size)
        patience = round(seconds * board.cycles_per_second)
        return buffer[: board.calls.board_read(board.handle, self.number, buffer, size, patience)]  # type: ignore[return-value]

    def close(self) -> None:
        pass
