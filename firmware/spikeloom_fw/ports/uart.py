"""The port for an overlay behind the UART bridge, as on a ULX3S. It runs on a PC or on a microcontroller."""

import os
import struct

from .. import bridge, registers
from ..clock import now
from ..errors import BridgeError, DeadlineError
from ..fifo import RegisterPort, check_flow
from ..registers import FIFO_COUNT_MASK, FIFO_SEND

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RETRY_SECONDS = 0.25  # of silence. The longest request takes 27 ms
TRIES = 12


class UartPort(RegisterPort):
    """Takes the bridge over. A short packet and its reply cost one round trip.

    Args:
        line: Has `read(size, seconds)`, `write(data)` and `close()`, as a `Channel` does.
        retry: Seconds of silence after which a request is sent again.
        tries: How often it is sent before the bridge is given up.
    """

    needs_lock = False  # the bridge itself has one owner

    def __init__(self, line: "Any", retry: float = RETRY_SECONDS, tries: int = TRIES) -> None:
        self._line, self._retry, self._tries = line, retry, tries
        self._sequence = int.from_bytes(os.urandom(2), "little")
        self._unread = b""
        self._request(bridge.CLAIM | registers.ID)
        super().__init__()
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._room = registers.FIFO_WORDS

    def exchange(self, packet: memoryview, room: int, max_cycles: int) -> memoryview:
        reply, waited = bytearray(), 0
        sent, size = 0, len(packet)
        while True:
            part = packet[sent : sent + 4 * min(self._room, bridge.MOST_WORDS)]
            sent += len(part)
            flags = bridge.COLLECT
            if sent == size or not len(part):
                flags |= bridge.WAIT | (bridge.LAST if sent == size else 0)
            status, words = self._request(flags | FIFO_SEND, part)
            waiting = check_flow(status, len(reply) // 4, room)
            self._room = status & FIFO_COUNT_MASK
            reply += words
            if status & registers.FIFO_ENDED:
                if 4 * waiting == len(words):
                    if sent < size:
                        self.reset()  # or the rest of the engine's wait would swallow the next packet
                    return memoryview(reply)
            elif flags & bridge.WAIT and waiting < registers.FIFO_WORDS // 2:
                waited += bridge.WAIT_CYCLES
                if waited > max_cycles:
                    raise DeadlineError(f"The engine did not answer within {max_cycles} cycles.")

    def close(self) -> None:
        self._line.close()

    def read(self, offset: int) -> int:
        return self._request(offset)[0]

    def write(self, offset: int, value: int) -> None:
        self._request(offset, struct.pack("<I", value))

    def _request(self, order: int, words: "bytes | memoryview" = b"") -> "tuple[int, bytes]":
        """The register's value, and the words collected."""
        self._sequence = self._sequence + 1 & 0xFFFF
        header = struct.pack("<HH", order, self._sequence)
        frame = bridge.encode(header + bytes(words))
        for _ in range(self._tries):
            self._line.write(frame)
            body = self._await(header, refusable=not order & bridge.CLAIM)
            if body:
                return struct.unpack_from("<I", body, 4)[0], body[8:]
        raise BridgeError("The bridge does not answer. Check the cable, and run `spikeloom board flash`.")

    def _await(self, header: bytes, refusable: bool) -> "bytes | None":
        """The reply that starts with this header. None after a silence, or a while of other bytes."""
        deadline = now() + 2 * self._retry
        while data := self._line.read(bridge.BUFFER_BYTES, self._retry):
            bodies, self._unread = bridge.decode(self._unread + data)
            for body in bodies:
                if body[:4] == header:
                    return body
                if refusable and not body:
                    raise BridgeError(
                        "The engine was taken over from the board's other UART, or its bitstream was loaded "
                        "again. Connect again."
                    )
            if now() > deadline:
                break
        return None
