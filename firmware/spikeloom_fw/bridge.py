"""The frames of the UART bridge, which stands in for a bus on boards that have no processor.

A request is a header word, words to write to a register, and a CRC-32. The bridge acts only on a whole
request, and answers a repeated header with its last reply, so each request is applied once. A reply is that
header, a register's value, any words collected, and a CRC-32. Words are little-endian, and frames are
delimited as in SLIP (RFC 1055).
"""

import struct
from binascii import crc32

BAUD = 3_000_000
BITS_PER_BYTE = 10  # with the start and stop bits
BUFFER_BYTES = 4096  # for a request, and for a reply
MOST_WORDS = BUFFER_BYTES // 4 - 4  # written or collected at once
WAIT_CYCLES = 1 << 16

# A header has the register's offset in its low byte, these flags, and a sequence number in its high half.
CLAIM = 1 << 8  # this UART takes the bridge; the other one then gets empty frames
LAST = 1 << 9  # the last word goes to FIFO_SEND_LAST
COLLECT = 1 << 10  # reply with FIFO_STATUS and the waiting words, instead of that register's value
WAIT = 1 << 11  # collect once the engine's reply has ended or 512 words wait, or else after WAIT_CYCLES
SEQUENCE_SHIFT = 16

END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = 0xC0, 0xDB, 0xDC, 0xDD

_END, _ESCAPE = bytes([END]), bytes([ESCAPE])
_ESCAPED_END, _ESCAPED_ESCAPE = bytes([ESCAPE, ESCAPED_END]), bytes([ESCAPE, ESCAPED_ESCAPE])


def encode(body: bytes) -> bytes:
    """A frame's bytes."""
    checked = body + struct.pack("<I", crc32(body))
    return _END + checked.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


def decode(stream: bytes) -> "tuple[list[bytes], bytes]":
    """The bodies of the good frames in a stream, and what may be the start of another."""
    pieces, bodies = stream.split(_END), []
    for piece in pieces[:-1]:
        checked = piece.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
        if checked[-4:] == struct.pack("<I", crc32(checked[:-4])):
            bodies.append(checked[:-4])
    return bodies, pieces[-1][-2 * BUFFER_BYTES :]
