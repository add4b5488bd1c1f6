"""Programs that read and write all that the engine keeps between calls, apart from its rows.

They replace whatever program it holds. Each reads the registers that it needs before it uses them, and
writes them last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from spikeloom_fw.packets import PROGRAM, RUN

from . import hazards, isa
from .isa import Condition, Instruction, Mode, Op, Repeat, Source

Call = Callable[[Any, int], np.ndarray]  # a packet and the length of its reply, to that reply

PART_CELLS = 8192  # in one packet; suits a serial frame and MicroPython's heap
STATE_BITS = 32  # of the rounding generator
_SCALARS = isa.FIRST_INPUT + isa.INPUTS
_COUNT, _CELL, _END = 1, 2, 3  # the scalars that these programs use
_LANE_BITS = isa.MAX_LANES.bit_length() - 1
_EACH_LANE: dict[str, Any] = {"extent": _COUNT, "lane_step": 1, "lane_bits": _LANE_BITS}
_HALT = Instruction(op=Op.HALT)


@dataclass(frozen=True)
class Context:
    """The engine's state. Registers, sums and flags (0 or -1, from flag 1 on) are by number and lane."""

    scalars: np.ndarray  # as operands number them: then the sums' copies, then the input words
    registers: np.ndarray
    sums: np.ndarray
    flags: np.ndarray
    rounding_state: int
    cells: np.ndarray  # +1, -1 or 0


def read(call: Call, lanes: int, cells: int) -> Context:
    """Take the state, with the first `cells` cells of the planes. What stays behind is undefined."""
    program, state, planes = _reader(lanes)
    call(program, 0)
    ends = np.cumsum([_SCALARS, isa.REGISTERS * lanes, isa.SUMS * lanes, (isa.FLAGS - 1) * lanes])
    scalars, *vectors, draws = np.split(call([state], int(ends[-1]) + STATE_BITS), ends)
    spikes = [call([planes, start, end], end - start) for start, end in _parts(cells)]
    registers, sums, flags = (each.reshape(-1, lanes) for each in vectors)
    cell_values = np.concatenate([np.zeros(0, np.int32), *spikes])
    return Context(scalars, registers, sums, flags, _state_before(draws), cell_values)


def write(call: Call, context: Context) -> None:
    """Put back what `read` took."""
    lanes = context.registers.shape[1]
    program, state, planes = _writer(lanes)
    call(program, 0)
    for start, end in _parts(len(context.cells)):
        call(np.append([planes, start, end], context.cells[start:end]), 0)
    words: list[Any] = [state]
    limit = 1 << isa.REGISTER_BITS - 1
    for values, total in zip(context.sums, context.scalars[isa.FIRST_SUM : isa.FIRST_INPUT], strict=True):
        # The scalar unit's copy is the last total, unsaturated. Gather it again, into a lane that has it.
        shares = total // lanes + (np.arange(lanes) < total % lanes)
        words += [values, shares, np.argmax(values == np.clip(total, -limit, limit - 1))]
    words += [context.flags, context.registers, context.rounding_state]
    words += [context.scalars[1 : isa.SCALARS], context.scalars[isa.FIRST_INPUT :]]
    call(np.concatenate(words, axis=None), 0)


@cache
def _reader(lanes: int) -> tuple[np.ndarray, int, int]:
    def send(**value: Any) -> Instruction:
        return Instruction(op=Op.SEND, repeat=Repeat.RANGE, **_EACH_LANE, **value)

    state = [Instruction(op=Op.WRITE, c_source=Source.SCALAR, c=number) for number in range(_SCALARS)]
    state.append(_set(_COUNT, lanes))
    state += [send(c_source=Source.REGISTER, c=number) for number in range(isa.REGISTERS)]
    state += [send(c_source=Source.SUM, c=number) for number in range(isa.SUMS)]
    state += [send(c=-1, when=number) for number in range(1, isa.FLAGS)]
    # No instruction reads the generator. A half, rounded at random, shows one bit of each next state.
    state += [Instruction(op=Op.REGISTER, c=1), _set(_COUNT, STATE_BITS)]
    state.append(send(b=isa.ONE // 2, mode=Mode.RANDOM))
    spikes = Instruction(
        op=Op.REGISTER, c_source=Source.EVENT, repeat=Repeat.PLANE, start_base=_CELL, **_EACH_LANE
    )
    return _assemble(state, [Instruction(op=Op.REGISTER), spikes, send(c_source=Source.REGISTER)])


@cache
def _writer(lanes: int) -> tuple[np.ndarray, int, int]:
    def take(op: Op = Op.REGISTER, **place: Any) -> Instruction:
        return Instruction(op=op, c_source=Source.EVENT, repeat=Repeat.WORDS, **_EACH_LANE, **place)

    def flag_negative(flag: int, sign: int = 1) -> Instruction:
        return Instruction(op=Op.FLAG, b=sign * isa.ONE, flag=flag, flag_negative=1)

    # A gather adds up the lanes of its flag, which is to be one lane.
    state = [_set(_COUNT, lanes), Instruction(op=Op.FLAG, flag=1, lane_bits=_LANE_BITS)]
    for number in range(isa.SUMS):
        total = Instruction(op=Op.GATHER, dest=number, b=isa.ONE, lane_base=_CELL, lane_bits=_LANE_BITS)
        state += [take(Op.GATHER, dest=number, when=1), take(), *_take_scalar(_CELL), total]
    for number in range(1, isa.FLAGS):
        state += [take(), flag_negative(number)]
    state += [take(dest=number) for number in range(isa.REGISTERS)]
    state += [Instruction(op=Op.READ), Instruction(op=Op.SEED, c_source=Source.SCALAR, c=isa.FIRST_INPUT)]
    for number in range(1, isa.SCALARS):
        state += _take_scalar(number)
    state += [Instruction(op=Op.READ, dest=number) for number in range(isa.INPUTS)]
    emit = Instruction(op=Op.EMIT, flag=1, when=2, start_base=_CELL)
    return _assemble(state, [take(), flag_negative(1), flag_negative(2, sign=-1), emit])


def _assemble(state: list[Instruction], group: list[Instruction]) -> tuple[np.ndarray, int, int]:
    """The program's packet, and the commands that run `state`, and `group` over a range of cells."""
    code = [*state, _HALT, _set(_COUNT, isa.GROUP_CELLS), *_take_scalar(_CELL), *_take_scalar(_END)]
    cell: dict[str, Any] = {"b_source": Source.SCALAR, "b": _CELL}
    code += [
        *group,
        Instruction(op=Op.SCALAR, dest=_CELL, **cell, c=isa.GROUP_CELLS),
        Instruction(op=Op.BRANCH, a=Condition.LESS, **cell, c_source=Source.SCALAR, c=_END, start=len(code)),
        _HALT,
    ]
    padded, addresses = hazards.pad(code)
    hazards.check(padded)
    return np.array([PROGRAM, *isa.encode(padded)], np.uint32), RUN, RUN | addresses[len(state) + 1]


def _set(scalar: int, value: int) -> Instruction:
    return Instruction(op=Op.SCALAR, dest=scalar, c=value)


def _take_scalar(scalar: int) -> list[Instruction]:
    copy = Instruction(op=Op.SCALAR, dest=scalar, c_source=Source.SCALAR, c=isa.FIRST_INPUT)
    return [Instruction(op=Op.READ), copy]


def _parts(cells: int) -> list[tuple[int, int]]:
    return [(start, min(start + PART_CELLS, cells)) for start in range(0, cells, PART_CELLS)]


def _state_before(draws: np.ndarray) -> int:
    """The generator's state, from the next 32 halves that it rounded: down where bit 15 was set."""
    shown = sum(1 << number for number, draw in enumerate(draws.tolist()) if not draw)
    state = 0
    for bit, part in enumerate(_states_by_draw()):
        state ^= part * (shown >> bit & 1)
    return state


@cache
def _states_by_draw() -> list[int]:
    """For each draw, the state that rounds only it down. Xorshift is linear, so elimination finds them."""
    rows = []  # the draws that a state rounds down, with that state above them
    for bit in range(STATE_BITS):
        state, row = 1 << bit, 1 << bit + STATE_BITS
        for draw in range(STATE_BITS):
            state = isa.xorshift(state)
            row |= (state >> 15 & 1) << draw
        rows.append(row)
    for draw in range(STATE_BITS):
        rows[draw:] = sorted(rows[draw:], key=lambda row: not row >> draw & 1)
        rows = [row ^ rows[draw] if n != draw and row >> draw & 1 else row for n, row in enumerate(rows)]
    return [row >> STATE_BITS for row in rows]
