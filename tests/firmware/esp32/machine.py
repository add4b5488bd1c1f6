"""The part of an ESP32's `machine` that the firmware uses, for MicroPython on a PC. SERIAL names the line."""

import os
import select


class UART:
    def __init__(self, number, *, baudrate, tx, rx, rxbuf, timeout):
        assert (number, baudrate, tx, rx, timeout) == (1, 3_000_000, 1, 3, 0)
        self._file, self._room, self._heard = open(os.getenv("SERIAL"), "r+b", 0), rxbuf, b""  # noqa: PTH123, SIM115
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)

    def any(self):
        while self._poll.poll(0 if self._heard else 1):
            self._heard += self._file.read(1)
        assert len(self._heard) <= self._room, "the receive buffer overflowed"
        return len(self._heard)

    def read(self, size):
        data, self._heard = self._heard[:size], self._heard[size:]
        return data or None

    def write(self, data):
        return self._file.write(data)

    def deinit(self):
        self._file.close()
