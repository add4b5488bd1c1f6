"""The instruction set: one table of fields and latencies for the assembler, RTL, twin and datasheet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any

MAX_LANES = 128
ROWS = 2048
ROW_BITS = 18
REGISTERS = 32
REGISTER_BITS = 24
FACTOR_BITS = 18  # the multiplier's narrow port
ACCUMULATOR_BITS = 48
FRACTION_BITS = 16
ONE = 1 << FRACTION_BITS
"""The whole number that stands for 1 in Q16: 65,536."""
FLAGS = 16  # flag 0 is always set
SUMS = 16
SCALARS = 32  # scalar 0 is always zero
INPUTS = 16
FIRST_SUM = SCALARS  # operands name scalars, sums and inputs in one range
FIRST_INPUT = FIRST_SUM + SUMS
PLANE_CELLS = 1 << 16
WORD_CELLS = 32  # scanned at once
GROUP_CELLS = 8  # written at once, at the least
INDEX_BITS = 18
PROGRAM_SIZE = 1024
INSTRUCTION_WORDS = 5
FETCH_BITS = 10  # of the count of words that have been fetched and not yet read

# A plane window's shape, packed into one scalar.
LENGTH_BITS, LINES_BITS, PITCH_BITS = 12, 5, 15


class Latency:
    """Cycles from an instruction's last slot to the first that may use its result."""

    REGISTER = 4
    FLAG = 2
    ROW = 7
    LATCH = 8
    SUM = 14
    SUM_AS_SCALAR = 23
    SCALAR = 3
    INPUT = 6
    PLANE = 15
    ENCODED = 3  # from the next input after an ENCODE, which waits for the encoder


BRANCH_CYCLES = 3  # lost by a taken branch
CALL_CYCLES = 27  # to fill the pipeline, and to drain it before the status
ENCODER_WORDS = WORD_CELLS // 4  # of input, for a word of each plane; half as many of nibbles
ENCODER_CYCLES = 14  # beside the greater of those words and the steps, for each word of a plane
MEMORY_LATENCY = 40  # an assumption: 400 ns at 100 MHz. What a slower memory adds is counted as stalls
WINDOW_CYCLES = MEMORY_LATENCY + 36  # from a fetch to its first word, or from a store to the next fetch


class Op(IntEnum):
    INVALID = 0
    REGISTER = 1
    ROW = 2
    FLAG = 3
    SUM = 4
    GATHER = 5
    SEND = 6
    SCALAR = 7
    BRANCH = 8
    READ = 9
    WRITE = 10
    EMIT = 11
    ENCODE = 12
    SEED = 13
    HALT = 14
    LATCH = 15


OP_MEANINGS = {
    Op.INVALID: "ends the program with an error",
    Op.REGISTER: "y to register `dest`",
    Op.ROW: "y to the row",
    Op.FLAG: "y only to its flag",
    Op.SUM: "the sum of y over the enabled lanes, to sum `dest` of every lane and of the scalar unit",
    Op.GATHER: "the same, but the lane number picks which lanes receive it, not which are added",
    Op.SEND: "the sum of y over the enabled lanes, to the reply (`dest` 0) or the window (1)",
    Op.SCALAR: "scalar `dest` = function `a` of b and c",
    Op.BRANCH: "go to `start` if condition `a` holds for b and c",
    Op.READ: "the next input word to input `dest`",
    Op.WRITE: "c to the reply (`dest` 0), the window (1) or its pointer (2); or fetch c words (3)",
    Op.EMIT: "8 << `a` lanes from the lane number, to cells from the start: -1 by `flag`, else +1 by `when`",
    Op.ENCODE: "start the encoder: code `a`, `lane` steps, `extent` x 8 inputs, planes b cells apart, seed c",
    Op.SEED: "seed the rounding generator with c",
    Op.HALT: "end the program",
    Op.LATCH: "the low 18 bits of y, or 0 where not enabled, to the lanes' latch",
}
LANE_OPS = (Op.REGISTER, Op.ROW, Op.FLAG, Op.SUM, Op.GATHER, Op.SEND, Op.LATCH)


class Source(IntEnum):
    """Where b or c comes from. b has the first three, and `LATCHED`."""

    IMMEDIATE = 0
    SCALAR = 1
    REGISTER = 2
    ROW = 3
    SUM = 4
    EVENT = 5
    OTHER_ROW = 6  # `c` rows further on, made odd: even and odd rows are two banks, with a read port each
    NOTHING = 7  # 0, which leaves the field `c` to say where a's other row is


LATCHED = 3  # as b's source: the latch of the lane with the lane number, broadcast


class Mode(IntEnum):
    """How the 48-bit a * b + (c << 16) becomes y. The first three drop 16 bits and saturate."""

    FLOOR = 0
    NEAREST = 1
    RANDOM = 2
    WRAP = 3  # bits 16-39
    LOW = 4  # bits 0-23


class Repeat(IntEnum):
    """The events for which a lane operation runs, one a cycle. Each has an index and a value."""

    ONCE = 0
    RANGE = 1  # 0 to `extent` - 1, with the value 1
    PLANE = 2  # the cells of a window that hold a spike, with its sign
    WORDS = 3  # `extent` input words, counted from 0
    AER = 4  # AER input words up to a mark; addresses stay below `extent`


class RowStep(IntEnum):
    NONE = 0
    INDEX = 1
    ELEMENT = 2  # index / lanes, so that the index counts along rows


class Function(IntEnum):
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2  # the low 18 bits of each, signed
    AND = 3
    OR = 4
    XOR = 5
    SHIFT_LEFT = 6
    SHIFT_RIGHT = 7
    LESS = 8
    MIX = 9  # one xorshift32 step of b


class Condition(IntEnum):
    EQUAL = 0
    UNEQUAL = 1
    LESS = 2
    AT_LEAST = 3


# Bits of an ENCODE's code.
BURST = 1  # an input's spikes fill the last steps, instead of spreading over all
CHANGES = 2  # a plane holds this step's spike minus the previous step's
NIBBLES = 4  # an input has 4 bits, and stands for 17 times its value


def _field(bits: int, meaning: str, *, signed: bool = False) -> Any:
    return field(default=0, metadata={"bits": bits, "meaning": meaning, "signed": signed})


@dataclass(frozen=True)
class Instruction:
    op: int = _field(4, "what to do")
    wait: int = _field(4, "idle cycles before it")
    dest: int = _field(5, "the register, sum, scalar or input that is written")
    a: int = _field(5, "a's register, or 1 for the other row; or a function, condition, size or code")
    a_is_row: int = _field(1, "a is a row")
    b_source: int = _field(2, "immediate or scalar, times the event's value; register; or a lane's latch")
    b: int = _field(FACTOR_BITS, "b, or its number", signed=True)
    c_source: int = _field(
        3, "immediate, scalar, register, row, sum, the event's value, other row or nothing"
    )
    c: int = _field(REGISTER_BITS, "c, its number, or the distance to the other row", signed=True)
    mode: int = _field(3, "floor, nearest, random, wrap or low")
    flag: int = _field(4, "unless 0, the flag that is set where the lane is enabled and y >= 0")
    flag_negative: int = _field(1, "y < 0 instead")
    when: int = _field(4, "the flag that enables a lane")
    when_not: int = _field(1, "its opposite instead")
    clear: int = _field(1, "lanes that are not enabled write 0")
    row_base: int = _field(5, "scalar added to `row`")
    row: int = _field(11, "row number")
    row_step: int = _field(2, "add nothing, the event's index, or index / lanes")
    lane_base: int = _field(5, "scalar added to `lane`")
    lane: int = _field(7, "lane number")
    lane_bits: int = _field(3, "enable lanes that share this many low bits with the lane number")
    lane_step: int = _field(1, "add the event's index to the lane number")
    repeat: int = _field(3, "once, or for each event of a range, plane, words or AER words")
    reduce: int = _field(1, "add up a * b over the events, and write y once")
    start_base: int = _field(5, "scalar added to `start`")
    start: int = _field(16, "first plane cell, or branch target")
    extent: int = _field(5, "scalar that holds the count, the address limit or the window")
    # Not encoded: what the assembler knows of the scalars' values, for the hazard checker.
    least_cycles: int = field(default=1, compare=False)
    rows: range = field(default=range(ROWS), compare=False)  # all that it can reach
    other_rows: range = field(default=range(ROWS), compare=False)
    cells: range = field(default=range(PLANE_CELLS), compare=False)


FIELDS = {each.name: each.metadata for each in fields(Instruction) if each.metadata}
INSTRUCTION_BITS = sum(about["bits"] for about in FIELDS.values())
MAX_WAIT = (1 << FIELDS["wait"]["bits"]) - 1
NOP = Instruction(op=Op.SCALAR)


def fits(value: int, bits: int) -> bool:
    return -(1 << bits - 1) <= value < 1 << bits - 1


def xorshift(state: int) -> int:
    """The next state of MIX, of the rounding generator and of the encoder's phases."""
    state = (state ^ state << 13) & 0xFFFFFFFF
    state ^= state >> 17
    return (state ^ state << 5) & 0xFFFFFFFF


def window(length: int, lines: int = 1, pitch: int = 0) -> int:
    """The `extent` of `lines` runs of `length` cells that start `pitch` cells apart."""
    if length >> LENGTH_BITS or (lines - 1) >> LINES_BITS or pitch >> PITCH_BITS:
        raise ValueError(
            f"a window has at most {1 << LINES_BITS} lines of {(1 << LENGTH_BITS) - 1} cells, less than "
            f"{1 << PITCH_BITS} apart, not {lines} of {length}, {pitch} apart"
        )
    return (pitch << LINES_BITS | lines - 1) << LENGTH_BITS | length


def encode(program: Sequence[Instruction]) -> list[int]:
    """The words that follow a PROGRAM command."""
    words = []
    for instruction in program:
        packed = 0
        for name, about in reversed(FIELDS.items()):
            value, bits = getattr(instruction, name), about["bits"]
            if not (fits(value, bits) if about["signed"] else 0 <= value < 1 << bits):
                raise ValueError(f"{name} = {value} does not fit {bits} bits")
            packed = packed << bits | value % (1 << bits)
        words += [packed >> 32 * word & 0xFFFFFFFF for word in range(INSTRUCTION_WORDS)]
    return words


def decode(words: Sequence[int]) -> Instruction:
    packed = sum(word << 32 * position for position, word in enumerate(words))
    values: dict[str, Any] = {}
    for name, about in FIELDS.items():
        packed, value = divmod(packed, 1 << about["bits"])
        negative = about["signed"] and not fits(value, about["bits"])
        values[name] = value - (negative << about["bits"])
    return Instruction(**values)
