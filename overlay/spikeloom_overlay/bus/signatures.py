"""The interfaces of the bus blocks, each seen from the side that starts a transfer."""

from amaranth.lib import data, stream
from amaranth.lib.wiring import In, Out, Signature

from spikeloom_fw import registers

WORDS = stream.Signature(data.StructLayout({"data": 32, "last": 1}))
TAGGED_WORDS = stream.Signature(data.StructLayout({"data": 32, "last": 1, "to": 2, "paged": 1}))

OFFSET_BITS = (registers.WINDOW_BYTES - 1).bit_length()
WORD_COUNT_BITS = registers.DMA_LENGTH_BITS - 2
BEAT_ADDRESS_BITS = registers.DMA_ADDRESS_BITS - 3
BURST_BEATS = 16  # the most that a Zynq-7000's AXI3 ports take
FIFO_COUNT = range(registers.FIFO_WORDS + 1)

# The memory that programs may reach: its start, in units of its alignment, and its size in words.
BOUNDS = data.StructLayout({"start": registers.DMA_ADDRESS_BITS - 6, "words": registers.MEMORY_WORDS_BITS})

SLAVE_ERROR, DECODE_ERROR = 0b10, 0b11  # AXI responses


def _request(prefix: str, **widths: int) -> dict:
    """One AXI channel from master to slave, under the standard signal names."""
    return {prefix + name: Out(width) for name, width in (widths | {"valid": 1}).items()} | {
        prefix + "ready": In(1)
    }


def _response(prefix: str, **widths: int) -> dict:
    return {name: member.flip() for name, member in _request(prefix, **widths).items()}


_BURST = {"id": 1, "addr": registers.DMA_ADDRESS_BITS, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}

AXI_LITE = Signature(
    _request("aw", addr=OFFSET_BITS)
    | _request("w", data=32, strb=4)
    | _response("b", resp=2)
    | _request("ar", addr=OFFSET_BITS)
    | _response("r", data=32, resp=2)
)
AXI_READ = Signature(_request("ar", **_BURST) | _response("r", id=1, data=64, resp=2, last=1))
AXI_WRITE = Signature(
    _request("aw", **_BURST) | _request("w", data=64, strb=8, last=1) | _response("b", id=1, resp=2)
)

# `write` and `read` last a cycle. `read_data` follows `read_offset` at once; a block gives 0 for the rest.
REGISTER_BUS = Signature(
    {
        "write": Out(1),
        "write_offset": Out(OFFSET_BITS),
        "write_data": Out(32),
        "read": Out(1),
        "read_offset": Out(OFFSET_BITS),
        "read_data": In(32),
    }
)

# A DMA channel's orders to the block that moves its data.
TRANSFER = Signature(
    {
        "start": Out(1),
        "beat_address": Out(BEAT_ADDRESS_BITS),
        "words": Out(WORD_COUNT_BITS),
        "abort": Out(1),  # begin no more bursts and see the open ones out; held until `busy` falls
        "busy": In(1),
        "words_left": In(WORD_COUNT_BITS),
        "overflow": In(1),
        "response": In(2),  # the memory's response in this cycle, or 0
    }
)
