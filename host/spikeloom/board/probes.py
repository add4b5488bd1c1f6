"""The self-test's programs. Each lane folds its results into a checksum, so a reply names the lanes."""

from typing import Any

from spikeloom.lang import (
    Array,
    Compiled,
    Program,
    Scalar,
    Vector,
    each,
    entry,
    loop,
    mix,
    read,
    send,
    wrapping,
)
from spikeloom_overlay import isa

ROUNDS = 32
NAMED_REGISTERS = isa.REGISTERS - 2
_ODD = 40_503  # an odd factor loses no bit of a wrapping product


def _fold(checksum: Vector, value: Any) -> None:
    """The shifted term carries a wrong high bit back down, where a second one cannot cancel it."""
    stirred = wrapping(checksum * 2**-11 + value)
    checksum.set(wrapping(Vector(checksum.times(_ODD)) + stirred))


def echo(lanes: int) -> Compiled:
    with Program(lanes) as program:
        with entry("echo"), loop(read()):
            send(read())
        with entry("spin"), loop(read()):
            pass
    return program.compiled


def registers(lanes: int) -> Compiled:
    with Program(lanes) as program:
        for number in range(NAMED_REGISTERS):
            Vector(name=f"register {number}")
        with entry("nothing"):
            pass
    return program.compiled


def memory(lanes: int) -> Compiled:
    """`fill(seed, mask)` writes every row with random bits XOR the mask; `sum` reads them all back."""
    with Program(lanes) as program:
        rows = Array((isa.ROWS, lanes))
        with entry("fill"):
            bits, mask = Scalar(read()), Scalar(read())
            with loop(isa.ROWS) as row:
                bits.set(mix(bits))
                rows[row] = (bits ^ mask) >> 32 - isa.ROW_BITS
        with entry("sum"):
            checksum = Vector(0)
            with loop(isa.ROWS) as row:
                _fold(checksum, rows[row])
            send(checksum.at(each(lanes)))
    return program.compiled


def arithmetic(lanes: int) -> Compiled:
    """Random products from each lane's `seed`: `multiply` lets them wrap, and `saturate` does not."""
    with Program(lanes) as program:
        seed, row = Vector(name="seed"), Array(lanes)
        for name in ("multiply", "saturate"):
            with entry(name):
                checksum, wide = Vector(0), Vector(seed)
                with loop(ROUNDS):
                    narrow = Vector(wide * 2 ** (isa.FACTOR_BITS - isa.REGISTER_BITS))
                    _fold(wide, seed)
                    if name == "multiply":
                        _fold(checksum, wrapping(wide * narrow + seed))
                        _fold(checksum, Vector(wide.times(narrow)))
                    else:
                        _fold(checksum, Vector(wide * narrow + seed))
                        row[0] = wide * 2**-5
                        _fold(checksum, row[0])
                send(checksum.at(each(lanes)))
    return program.compiled
