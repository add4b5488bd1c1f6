"""Engines simple enough to check by eye. This file runs under both interpreters."""

import struct
from binascii import crc32

from spikeloom_fw import registers
from spikeloom_fw.errors import DeadlineError, ReplyOverflowError
from spikeloom_fw.packets import BAD_COMMAND, STATUS, engine_id
from spikeloom_fw.port import Port

ECHO, DIGEST, REFUSE, HANG = 1, 2, 3, 4


def pack(*words):
    return memoryview(struct.pack(f"<{len(words)}I", *words))


class LedgerPort(Port):
    """Keeps a CRC of every packet in order, so a packet lost, changed or run twice shows.

    The first word says what to do. ECHO replies with the rest; anything unknown replies with the CRC.
    """

    memory_bytes = 1 << 16

    def __init__(self):
        self.digest = self.packets = self.resets = 0

    def exchange(self, packet, room, max_cycles):
        self.digest = crc32(packet, self.digest)
        self.packets += 1
        command = struct.unpack_from("<I", packet)[0]
        if command == HANG:
            raise DeadlineError("no answer")
        if command == REFUSE:
            return pack(STATUS + BAD_COMMAND)
        reply = bytes(packet[4:] if command == ECHO else pack(self.digest)) + bytes(pack(STATUS))
        if len(reply) > 4 * room:
            raise ReplyOverflowError("too long")
        return memoryview(reply)

    def reset(self):
        self.resets += 1


class EchoRegisters:
    """The register FIFO, a few words deep, before an engine that echoes and stops when its output is full."""

    DEPTH = 5

    def __init__(self, identity=None):
        self.identity = engine_id(8) if identity is None else identity
        self[registers.RESET // 4] = 1

    def __setitem__(self, index, value):
        offset = 4 * index
        if offset == registers.RESET:
            self.sent, self.waiting, self.ended, self.hung = [], [], False, False
        else:
            assert len(self.sent) < self.DEPTH, "overrun"
            self.sent.append(value)
            if offset == registers.FIFO_SEND_LAST:
                self.sent.append(None)

    def __getitem__(self, index):
        offset = 4 * index
        if offset == registers.FIFO_RECEIVE:
            word = self.waiting.pop(0)
            self.ended = self.ended and bool(self.waiting)
            return word
        if offset != registers.FIFO_STATUS:
            return {registers.ID: self.identity, registers.CLOCK_KHZ: 75000}.get(offset, 0)
        while self.sent and len(self.waiting) < self.DEPTH and not self.hung:
            word = self.sent.pop(0)
            self.hung, self.ended = word == 0xDEADDEAD, word is None
            self.waiting.append(STATUS if self.ended else word)
        room = max(self.DEPTH - len(self.sent), 0)
        return room | len(self.waiting) << registers.FIFO_WAITING_SHIFT | self.ended * registers.FIFO_ENDED
