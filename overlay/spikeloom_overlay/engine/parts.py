"""Layouts and small circuits that the engine's stages share.

An instruction passes through fetch, decode, execute, address, read, mask and repeat. When `repeat` stalls,
those before it stall a cycle later. What leaves it never stalls, and is numbered by the cycles since.
"""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value, signed
from amaranth.lib.data import StructLayout
from amaranth.lib.memory import Memory

from .. import isa

GROUP_LANES = 8  # share one copy of the control word

# The cycle after `repeat` in which each thing happens.
CONTROL = 3  # the central control word is ready
ROW_READ = 4
OPERANDS = 6
ADD = 8
WRITE = 9
ROW_WRITE = 10
TOTAL = 17  # leaves the sum tree
SUM_WRITE = 19

WORD = StructLayout({"data": 32, "last": 1})
TAGGED_WORD = StructLayout({"data": 32, "last": 1, "to": 2, "paged": 1})  # `to` is one of packets.TO_*
INSTRUCTION = StructLayout(
    {name: signed(about["bits"]) if about["signed"] else about["bits"] for name, about in isa.FIELDS.items()}
)
# An instruction with its scalars read: `row`, `lane` and `start` include their bases.
SLOT = StructLayout({"i": INSTRUCTION, "b": signed(isa.FACTOR_BITS), "c": 32, "size": isa.INDEX_BITS})
PLANE_WRITE = StructLayout(
    {
        "word": range(isa.PLANE_CELLS // isa.WORD_CELLS),
        "groups": isa.WORD_CELLS // isa.GROUP_CELLS,  # write enables
        "spiking": isa.WORD_CELLS,
        "negative": isa.WORD_CELLS,
    }
)


def register(shape: Any, name: str | None = None) -> Any:
    """Data needs no reset, and without one a chain of registers becomes a shift-register LUT."""
    return Signal(shape, name=name, reset_less=True, src_loc_at=1)


def delayed(m: Module, value: Any, cycles: int = 1, *, reset: bool = False) -> Any:
    for _ in range(cycles):
        later = Signal(value.shape(), name="delayed", reset_less=not reset)
        m.d.sync += later.eq(value)
        value = later
    return value


def is_one_of(value: Value, choices: Sequence[int]) -> Value:
    return value.matches(*map(int, choices))


def xorshift(state: Value) -> Value:
    state = (state ^ state << 13)[:32]
    state ^= state >> 17
    return (state ^ state << 5)[:32]


def at_least(bits: Value, most: int) -> list[Value]:
    """Whether 0, 1, ... `most` bits or more are set: a tree of gates, with no carry chain."""
    if len(bits) == 1:
        return [Const(1), bits] + [Const(0)] * (most - 1)
    low, high = at_least(bits[: len(bits) // 2], most), at_least(bits[len(bits) // 2 :], most)
    return [Cat(low[n] & high[count - n] for n in range(count + 1)).any() for count in range(most + 1)]


def add_in_pairs(m: Module, values: Sequence[Value], cycles: int) -> Value:
    """The sum, one level of adders a cycle, ready after exactly `cycles`."""
    while len(values) > 1:
        values, cycles = (
            [delayed(m, a + b) for a, b in zip(values[::2], values[1::2], strict=True)],
            cycles - 1,
        )
    return delayed(m, values[0], cycles)


def read_now(m: Module, memory: Memory, address: Value) -> Value:
    """An asynchronous read port, which makes the memory LUT RAM."""
    port = memory.read_port(domain="comb")
    m.d.comb += port.addr.eq(address)
    return port.data
