"""A serial port on the PC."""

import errno
from contextlib import suppress

import serial

from spikeloom.core.errors import InputError
from spikeloom_fw.bridge import BITS_PER_BYTE
from spikeloom_fw.channels import Channel
from spikeloom_fw.protocol import LEASE_SECONDS

from .errors import BusyError


class SerialChannel(Channel):
    """A port that no other process may open meanwhile.

    A USB adapter holds a short reply for 16 ms. On Linux, one that is asked to be `prompt` holds it for 1.
    """

    def __init__(self, name: str, baud: int, *, prompt: bool = False) -> None:
        self._slice = baud // BITS_PER_BYTE + 1  # a second's worth
        try:
            self._port = serial.Serial(name, baud, exclusive=True, write_timeout=LEASE_SECONDS)
        except ValueError as error:
            raise InputError(f"Cannot use {name} at {baud} baud: {error}") from None
        except serial.SerialException as error:
            if error.errno in (errno.EAGAIN, errno.EBUSY):
                raise BusyError(f"{name} is busy: another program has it open. Close that one.") from None
            raise
        if prompt:
            with suppress(AttributeError, NotImplementedError, ValueError):
                self._port.set_low_latency_mode(True)

    def read(self, size: int, seconds: float) -> bytes:
        if self._port.timeout != seconds:
            self._port.timeout = seconds
        first = self._port.read(1)
        return first + self._port.read(min(self._port.in_waiting, size - 1)) if first else b""

    def write_some(self, data: bytes | memoryview) -> int:
        return self._port.write(data[: self._slice]) or 0

    def close(self) -> None:
        self._port.close()
