"""The port for the ULX3S's own ESP32, under MicroPython."""

import time

from machine import UART

from ..bridge import BAUD, BUFFER_BYTES
from .uart import RETRY_SECONDS, UartPort

TX_PIN, RX_PIN = 1, 3  # the only two that reach the FPGA's same pins on every version of the board


class _Line:
    """UART 1 on the pins of the serial REPL, which therefore falls silent."""

    def __init__(self) -> None:
        self._uart = UART(1, baudrate=BAUD, tx=TX_PIN, rx=RX_PIN, rxbuf=2 * BUFFER_BYTES + 2, timeout=0)

    def read(self, size: int, seconds: float) -> bytes:
        start = time.ticks_ms()  # type: ignore[attr-defined]
        while not self._uart.any():
            if time.ticks_diff(time.ticks_ms(), start) > 1000 * seconds:  # type: ignore[attr-defined]
                return b""
        return self._uart.read(min(size, self._uart.any()))

    def write(self, data: bytes) -> None:
        self._uart.write(data)

    def close(self) -> None:
        self._uart.deinit()


class Esp32Port(UartPort):
    """For `Model(path, Esp32Port())`."""

    memory_bytes = 1 << 14

    def __init__(self, retry: float = RETRY_SECONDS) -> None:
        super().__init__(_Line(), retry)
