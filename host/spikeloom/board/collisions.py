"""Finds a register file that was built from block RAM, which gives a wrong word just after a write.

Each array is written, and read twice: as early as the pipeline allows, and long after. Too fast a clock
spoils some words at either time. This fault spoils every early read, and no late one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from spikeloom.link import Device
from spikeloom_fw.packets import PROGRAM, RUN
from spikeloom_overlay import hazards, isa
from spikeloom_overlay.isa import Instruction, Op, Source

VALUES = (0x1555, -0x1556)  # each bit differs
_PAUSE = [replace(isa.NOP, wait=isa.MAX_WAIT)] * 2
_UNIT = Instruction(op=Op.REGISTER, dest=2, c=isa.ONE)


def _scalar(number: int) -> Instruction:
    return Instruction(op=Op.WRITE, c_source=Source.SCALAR, c=number)


def _into(op: Op) -> Callable[[int], Instruction]:
    return lambda value: Instruction(op=op, dest=1, c=value)


# An array, how a value is written to it, and one of the ports that read it.
_PORTS: list[tuple[str, Callable[[int], Instruction], Instruction]] = [
    ("scalars", _into(Op.SCALAR), _scalar(1)),
    ("input words", lambda _: Instruction(op=Op.READ), _scalar(isa.FIRST_INPUT)),
    ("sums", _into(Op.SUM), _scalar(isa.FIRST_SUM + 1)),
    ("sums", _into(Op.SUM), Instruction(op=Op.SEND, c_source=Source.SUM, c=1)),
    ("registers", _into(Op.REGISTER), Instruction(op=Op.SEND, a=1, b=isa.ONE)),
    ("registers", _into(Op.REGISTER), Instruction(op=Op.SEND, a=2, b_source=Source.REGISTER, b=1)),
    ("registers", _into(Op.REGISTER), Instruction(op=Op.SEND, c_source=Source.REGISTER, c=1)),
    ("flags", lambda value: Instruction(op=Op.FLAG, flag=1, c=value), Instruction(op=Op.SEND, when=1, c=1)),
]


def load_singly(device: Device, program: Sequence[Instruction]) -> None:
    """Load an instruction a packet, so that nothing is long enough for the DMA."""
    for address, instruction in enumerate(program):
        device.call([PROGRAM | address, *isa.encode([instruction])])


def faulty_arrays(device: Device) -> list[str]:
    """The arrays that have this fault."""
    faulty = {}
    for name, write, read in _PORTS:
        program = [_UNIT, write(VALUES[-1]), *_PAUSE]
        for value in VALUES:
            program += [write(value), read, *_PAUSE, read]
        load_singly(device, hazards.pad([*program, Instruction(op=Op.HALT)])[0])
        inputs = [VALUES[-1], *VALUES] if write(0).op == Op.READ else []
        reply = device.call([RUN, *inputs], 2 * len(VALUES))
        early, late = reply[0::2], reply[1::2]
        if len(reply) == 2 * len(VALUES) and len(set(late)) == len(VALUES) and (early != late).all():
            faulty[name] = True
    return list(faulty)
