"""A ULX3S on this PC's USB port. It has no processor, so the firmware runs here, over its UART bridge."""

import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikeloom_fw import bridge
from spikeloom_fw.driver import Driver
from spikeloom_fw.errors import BridgeError
from spikeloom_fw.ports.uart import UartPort

from .address import Address
from .device import Device, Stored, engine_errors, packet_bytes
from .errors import LinkError
from .serial_channel import SerialChannel


class _Port(UartPort):
    """Raises the host's errors. Its store is the PC's memory."""

    memory_bytes = 1 << 30

    def __init__(self, address: Address) -> None:
        self._address, self._process = address, os.getpid()
        try:
            line = SerialChannel(address.place, bridge.BAUD, prompt=True)
        except OSError as error:
            raise LinkError(
                f"Cannot open {address}: {error.strerror or error}. Check the port's name."
            ) from None
        try:
            super().__init__(line, address.retry, max(math.ceil(address.reconnect / address.retry), 2))
        except BaseException:
            line.close()
            raise

    def allocate_store(self) -> memoryview:
        return np.empty(self.memory_bytes, np.uint8).data  # pages cost nothing until they are written

    def _request(self, *arguments: Any) -> tuple[int, bytes]:
        if os.getpid() != self._process:
            raise LinkError(
                f"{self._address} belongs to the process that this one was forked from. Use threads."
            )
        try:
            return super()._request(*arguments)
        except (BridgeError, OSError) as error:
            raise LinkError(f"{self._address}: {error}") from None


class Ulx3s(Device):
    """The board has no memory for data sets, so a block crosses the cable each time that it is run."""

    def __init__(self, address: Address) -> None:
        with engine_errors():
            super().__init__(Driver(_Port(address)), str(address), bridge.BAUD / bridge.BITS_PER_BYTE)
        self.board = "ULX3S"

    def store(self, blocks: Iterable[ArrayLike]) -> Stored:
        stored = Stored([packet_bytes(block) for block in blocks])
        self.announce(sum(map(len, stored.blocks)), "The board stores no data, so each pass sends it")
        return stored

    def _upload_missing(self, stored: Stored, wanted: dict[bytes, int]) -> None:
        for index in wanted.values():  # within the PC, so there is nothing to announce
            self._upload(stored, index)
