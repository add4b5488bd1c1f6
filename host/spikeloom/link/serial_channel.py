"""A serial port on the PC."""

import errno

import serial

from spikeloom.core.errors import InputError
from spikeloom_fw.channels import Channel
from spikeloom_fw.protocol import LEASE_SECONDS

from .errors import BusyError

BITS_PER_BYTE = 10  # with the start and stop bits


class SerialChannel(Channel):
    """A port that no other process may open meanwhile."""

    def __init__(self, name: str, baud: int) -> None:
        self._slice = baud // BITS_PER_BYTE + 1  # a second's worth
        try:
            self._port = serial.Serial(name, baud, exclusive=True, write_timeout=LEASE_SECONDS)
        except ValueError as error:
            raise InputError(f"Cannot use {name} at {baud} baud: {error}") from None
        except serial.SerialException as error:
            if error.errno in (errno.EAGAIN, errno.EBUSY):
                raise BusyError(f"{name} is busy: another program has it open. Close that one.") from None
            raise

    def read(self, size: int, seconds: float) -> bytes:
        if self._port.timeout != seconds:
            self._port.timeout = seconds
        first = self._port.read(1)
        return first + self._port.read(min(self._port.in_waiting, size - 1)) if first else b""

    def write_some(self, data: memoryview) -> int:
        return self._port.write(data[: self._slice]) or 0

    def close(self) -> None:
        self._port.close()
