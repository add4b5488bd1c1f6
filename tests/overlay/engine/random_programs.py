"""Random programs that the hazard checker accepts, and packets for them."""

import random
from dataclasses import replace

import numpy as np

from spikeloom_fw import packets
from spikeloom_overlay import hazards, isa
from spikeloom_overlay.isa import Condition, Function, Instruction, Mode, Op, Repeat, RowStep, Source

# Few of each, so that instructions often depend on their neighbours.
REGISTERS, FLAGS, SUMS, CELLS = (0, 1, 2, 3, 31), (0, 1, 2, 15), (0, 1, 15), 512
VALUES, BASE, SHAPE, COUNTER = (1, 2, 3), 29, 30, 31
WINDOW_WORDS = 500
OPERANDS = (0, *VALUES, *(isa.FIRST_SUM + n for n in SUMS), isa.FIRST_INPUT, isa.FIRST_INPUT + 15)
SETTLE = [replace(isa.NOP, wait=isa.Latency.ROW)]


def number(rng, bits):
    edge = 1 << bits - 1
    some = rng.randrange(-edge, edge)
    return rng.choice([0, 1, -1, isa.ONE, -isa.ONE, edge - 1, -edge, some, some, some, some >> 6, some >> 10])


def assign(dest, value):
    high, low = divmod(value, isa.ONE)
    first = Instruction(op=Op.SCALAR, a=Function.SHIFT_LEFT, dest=dest, b=high, c=16)
    return [first, Instruction(op=Op.SCALAR, dest=dest, b_source=Source.SCALAR, b=dest, c=low)]


def operand(rng, port, sources):
    source = rng.choice(sources)
    choices = {Source.SCALAR: OPERANDS, Source.REGISTER: REGISTERS, Source.SUM: SUMS}
    choices |= {Source.OTHER_ROW: (1, -1, 2, 3, 301), Source.NOTHING: (1, -1, 2, 3, 301)}
    bits = isa.FACTOR_BITS if port == "b" else isa.REGISTER_BITS
    return {
        f"{port}_source": source,
        port: rng.choice(choices[source]) if source in choices else number(rng, bits),
    }


def scalar_operands(rng):
    return operand(rng, "b", list(Source)[:2]) | operand(rng, "c", list(Source)[:2])


def masks(rng):
    return {
        "when": rng.choice((0, 0, *FLAGS)),
        "when_not": rng.random() < 0.2,
        "flag": rng.choice(FLAGS),
        "lane": rng.randrange(128),
        "lane_base": rng.choice((0, BASE)),
    }


def write(to, value):
    return Instruction(op=Op.WRITE, dest=to, c=value)


def lane_operation(rng, repeat):
    """The instructions, and the input words that they take."""
    before, words, fields = [], [], {}
    if repeat == Repeat.PLANE:
        length, lines = rng.choice([0, 1, 5, 32, 33, 70]), rng.choice([1, 1, 2, 5])
        before = assign(SHAPE, isa.window(length, lines, rng.randrange(100)))
        fields = {"start": rng.randrange(-40, CELLS) % isa.PLANE_CELLS, "start_base": rng.choice((0, BASE))}
        fields["least_cycles"] = lines * max(1, -(-length // 32))
    elif repeat == Repeat.AER:
        before = assign(SHAPE, 300)
        words = [rng.randrange(300) | rng.randrange(1 << 15) << 16 for _ in range(rng.choice([0, 1, 9]))]
        words.append(packets.AER_MARK | rng.randrange(1 << 31))
    elif repeat != Repeat.ONCE:
        count = rng.choice([0, 1, 2, 3, 20])
        before, fields = assign(SHAPE, count), {"least_cycles": max(count, 1)}
        words = [rng.getrandbits(32) for _ in range(count * (repeat == Repeat.WORDS))]
    while True:
        op = rng.choice([Op.REGISTER, Op.REGISTER, Op.ROW, *isa.LANE_OPS])
        a_is_row = rng.random() < 0.5
        instruction = Instruction(
            op=op,
            dest=rng.choice(SUMS if op in (Op.SUM, Op.GATHER) else (0, 1) if op == Op.SEND else REGISTERS),
            a=rng.choice((0, 0, 1) if a_is_row else REGISTERS),
            a_is_row=a_is_row,
            mode=rng.choice([Mode.FLOOR, *Mode]),
            flag_negative=rng.getrandbits(1),
            clear=rng.random() < 0.2,
            row=rng.randrange(3),
            row_base=rng.choice((0, BASE)),
            row_step=rng.choice([RowStep.INDEX, *RowStep]) if repeat else 0,
            lane_bits=rng.choice([0, 0, 0, rng.randrange(8)]),
            lane_step=rng.getrandbits(1),
            repeat=repeat,
            reduce=bool(repeat) and rng.random() < 0.5,
            extent=SHAPE if repeat else 0,
            **operand(rng, "b", list(Source)[:4]) | operand(rng, "c", list(Source)) | masks(rng) | fields,
        )
        if instruction.c_source == Source.NOTHING and instruction.c == 301 and not instruction.row_base:
            instruction = replace(instruction, rows=range(1), other_rows=range(1, 2))
            if op == Op.ROW and repeat == Repeat.RANGE and not hazards.loop_fault(instruction):
                return [*before, *SETTLE, instruction, *SETTLE], words  # from one array into another
        elif not hazards.loop_fault(instruction):
            if op == Op.SEND and instruction.dest:
                before += [write(packets.TO_POINTER, rng.randrange(40))]
            return [*before, instruction], words


def encoding(rng):
    """It writes the planes that scans read, so a READ follows before any scan does."""
    groups, steps = rng.choice([0, 1, 3, 4, 9]), rng.choice([1, 2, 3, 4, 5, 8, 9, 32, 64])
    start, pitch = rng.randrange(CELLS), rng.choice([32, 96, 200])
    encode = Instruction(op=Op.ENCODE, a=rng.randrange(8), lane=steps, extent=SHAPE, start=start, b=pitch)
    encode = replace(encode, **operand(rng, "c", list(Source)[:2]))
    meanwhile = [i for _ in range(rng.randrange(4)) for i in lane_operation(rng, Repeat.ONCE)[0]]
    count = groups * (1 if encode.a & isa.NIBBLES else 2) + 1
    words = [rng.choice([0, 0xFFFFFFFF, rng.getrandbits(32), rng.getrandbits(32)]) for _ in range(count)]
    return [*assign(SHAPE, groups), encode, *meanwhile, Instruction(op=Op.READ, dest=15)], words


def statement(rng, inputs):
    kind = rng.choice(
        ["lane"] * 6 + ["loop"] * 3 + ["scalar"] * 3 + ["base", "write", "seed", "emit", "emit", "input"]
    )
    if kind == "input" and inputs:
        return encoding(rng) if rng.random() < 0.6 else ([Instruction(op=Op.READ)], [rng.getrandbits(32)])
    if kind == "loop":
        return lane_operation(rng, rng.choice([Repeat.PLANE, *list(Repeat)[1 : 5 if inputs else 3]]))
    if kind == "scalar":
        function, dest = rng.choice(list(Function)), rng.choice(VALUES)
        return [Instruction(op=Op.SCALAR, a=function, dest=dest, **scalar_operands(rng))], []
    if kind == "base":
        return [Instruction(op=Op.SCALAR, dest=BASE, c=rng.randrange(3))], []
    if kind in ("write", "seed"):
        return [
            Instruction(op=Op.WRITE if kind == "write" else Op.SEED, **operand(rng, "c", list(Source)[:2]))
        ], []
    if kind == "emit":
        return [Instruction(op=Op.EMIT, a=rng.randrange(3), start=rng.randrange(CELLS), **masks(rng))], []
    return lane_operation(rng, Repeat.ONCE)


def fetching(rng):
    """Stores, and then a statement whose input comes from the window in one or two fetches."""
    body, words = rng.choice([encoding, lambda rng: lane_operation(rng, Repeat.WORDS)])(rng)
    program, first = [], rng.randint(0, len(words))
    for count in (first, len(words) - first):
        program += [write(packets.TO_POINTER, rng.randrange(40))]
        program += [write(packets.TO_WINDOW, number(rng, 24)) for _ in range(rng.choice([0, 0, 1, 20]))]
        program += [write(packets.TO_POINTER, rng.randrange(40)), write(packets.TO_FETCH, count)]
        program += [i for _ in range(rng.randrange(3)) for i in statement(rng, inputs=False)[0]]
    return program + body


def fill(rng, lanes):
    """Give the registers and a few rows different values in each lane."""
    program = assign(SHAPE, lanes)
    load = Instruction(repeat=Repeat.WORDS, extent=SHAPE, c_source=Source.EVENT, lane_bits=7, lane_step=1)
    program += [replace(load, op=Op.REGISTER, dest=register) for register in REGISTERS]
    program += [replace(load, op=Op.ROW, row=row) for row in range(4)]
    return program, [number(rng, 18) % (1 << 32) for _ in range(lanes * (len(REGISTERS) + 4))]


def random_program(rng: random.Random, lanes, length=60):
    """A program and a packet that it reads to the end."""
    program, words = fill(rng, lanes)
    for _ in range(length):
        shape = rng.choice(["plain"] * 8 + ["branch", "loop"])
        parts = [statement(rng, shape != "branch") for _ in range(1 if shape == "plain" else 3)]
        body, taken = [i for part in parts for i in part[0]], [word for part in parts for word in part[1]]
        if shape == "branch":
            skip = Instruction(op=Op.BRANCH, a=rng.choice(list(Condition)), **scalar_operands(rng))
            body.insert(0, replace(skip, start=len(program) + len(body) + 1))
        elif shape == "loop":
            counter = {"b_source": Source.SCALAR, "b": COUNTER}
            body = [
                Instruction(op=Op.SCALAR, dest=COUNTER, c=2),
                Instruction(op=Op.SCALAR, dest=COUNTER, c=-1, **counter),
                *body,
            ]
            body.append(Instruction(op=Op.BRANCH, a=Condition.UNEQUAL, start=len(program) + 1, **counter))
            taken *= 2
        program, words = program + body, words + taken
    program += [i for _ in range(length // 6) for i in fetching(rng)]
    return finished(program), np.array([packets.RUN, *words], np.uint32)


def finished(program):
    padded, _ = hazards.pad([*program, Instruction(op=Op.HALT)])
    hazards.check(padded)
    return np.array([packets.PROGRAM, *isa.encode(padded)], np.uint32)


def dump(lanes):
    """A program that sends all the state that random programs are likely to touch."""
    each_lane = Instruction(op=Op.SEND, repeat=Repeat.RANGE, extent=SHAPE, lane_bits=7, lane_step=1)
    program = assign(SHAPE, lanes)
    program += [replace(each_lane, c_source=Source.REGISTER, c=register) for register in REGISTERS]
    program += [replace(each_lane, c_source=Source.SUM, c=number) for number in SUMS]
    program += [replace(each_lane, c=1, when=flag) for flag in FLAGS]
    program += [*assign(SHAPE, 4 * lanes), replace(each_lane, c_source=Source.ROW, row_step=RowStep.ELEMENT)]
    each_row = Instruction(op=Op.SEND, repeat=Repeat.RANGE, extent=SHAPE, c_source=Source.ROW, row_step=1)
    each_spike = Instruction(op=Op.SEND, repeat=Repeat.PLANE, extent=SHAPE, c_source=Source.EVENT)
    program += [*assign(SHAPE, 360), each_row, *assign(SHAPE, isa.window(4 * CELLS)), each_spike]
    return finished(program)
