"""The pipeline has no interlocks, so a program must wait for its own results. This says how long."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from spikeloom_fw.packets import TO_FETCH

from . import isa
from .isa import Instruction, Latency, Op, Repeat, RowStep, Source


class HazardError(ValueError):
    def __init__(self, address: int, reason: str) -> None:
        super().__init__(f"instruction {address} {reason}")
        self.address, self.reason = address, reason


class Place(NamedTuple):
    """Some state: the numbers `first` to `last` of one kind."""

    kind: str
    first: int = 0
    last: int = 0
    base: int = 0  # for one row among them: the scalar that it is relative to, and its offset
    offset: int = 0

    def overlaps(self, other: "Place") -> bool:
        if self.base and self.base == other.base and self.offset != other.offset:
            return False
        return self.kind == other.kind and self.first <= other.last and other.first <= self.last

    def after(self, instruction: Instruction) -> "Place":
        """The same state, once the instruction may have changed its base."""
        moved = self.base and instruction.op == Op.SCALAR and instruction.dest == self.base
        return Place(self.kind, self.first, self.last) if moved else self

    def cycles_gained(self, instruction: Instruction) -> int:
        """How much an instruction shortens the wait for it. Scalars are read ahead of a running loop."""
        return 1 if self.kind == "scalar" else instruction.least_cycles


ALL_PLANES = Place("planes", 0, isa.PLANE_CELLS - 1)


def _one(kind: str, number: int) -> Place:
    return Place(kind, number, number)


def _rows(instruction: Instruction) -> Place:
    i = instruction
    if i.row_step:
        return Place("row", i.rows[0], i.rows[-1])
    return Place("row", i.rows[0], i.rows[-1], i.row_base, i.row) if i.row_base else _one("row", i.row)


def takes_input(instruction: Instruction) -> bool:
    return instruction.op in (Op.READ, Op.ENCODE) or instruction.repeat in (Repeat.WORDS, Repeat.AER)


def fetches(instruction: Instruction) -> bool:
    return instruction.op == Op.WRITE and instruction.dest == TO_FETCH


def reads_other_row(instruction: Instruction) -> bool:
    return bool(instruction.a_is_row and instruction.a) or instruction.c_source == Source.OTHER_ROW


def reads(instruction: Instruction) -> list[Place]:
    i = instruction
    places = [
        _one("scalar", number) for number in (i.row_base, i.lane_base, i.start_base, i.extent) if number
    ]
    kinds: dict[int, str] = {Source.SCALAR: "scalar", Source.REGISTER: "register", Source.SUM: "sum"}
    places += [
        _one(kinds[source], n) for source, n in ((i.b_source, i.b), (i.c_source, i.c)) if source in kinds
    ]
    if (i.a_is_row and not i.a) or i.c_source == Source.ROW:
        places.append(_rows(i))
    if reads_other_row(i):
        places.append(Place("row", i.other_rows[0], i.other_rows[-1]))
    if i.b_source == isa.LATCHED:
        places.append(Place("latch"))
    if i.op in isa.LANE_OPS and not i.a_is_row and (i.b or i.b_source):
        places.append(_one("register", i.a))
    places += [_one("flag", number) for number in (i.when, i.flag if i.op == Op.EMIT else 0) if number]
    if i.repeat == Repeat.PLANE:
        places.append(Place("planes", i.cells[0], i.cells[-1]))
    elif i.op == Op.ENCODE:  # it needs the planes' write port, so every EMIT must have landed
        places.append(ALL_PLANES)
    return places


def writes(instruction: Instruction) -> list[tuple[Place, int]]:
    """Each place with the cycles until it may be read."""
    i = instruction
    places = []
    if i.op == Op.REGISTER:
        places.append((_one("register", i.dest), Latency.REGISTER))
    elif i.op == Op.ROW:
        places.append((_rows(i), Latency.ROW))
    elif i.op == Op.LATCH:
        places.append((Place("latch"), Latency.LATCH))
    elif i.op in (Op.SUM, Op.GATHER):
        places.append((_one("sum", i.dest), Latency.SUM))
        places.append((_one("scalar", isa.FIRST_SUM + i.dest), Latency.SUM_AS_SCALAR))
    elif i.op == Op.SCALAR and i.dest:
        places.append((_one("scalar", i.dest), Latency.SCALAR))
    elif i.op == Op.READ:
        places.append((_one("scalar", isa.FIRST_INPUT + i.dest), Latency.INPUT))
    if i.op in isa.LANE_OPS and i.flag:
        places.append((_one("flag", i.flag), Latency.FLAG))
    if i.op == Op.EMIT:
        places.append((Place("planes", i.cells[0], i.cells[-1]), Latency.PLANE))
    elif takes_input(i):
        places.append((ALL_PLANES, Latency.ENCODED))
    return places


def loop_fault(instruction: Instruction) -> str | None:
    """Why the events of one instruction would disturb each other, if they would."""
    i = instruction
    moves = i.c_source in (Source.ROW, Source.EVENT) or reads_other_row(i) or (i.lane_step and i.lane_bits)
    if i.reduce and (i.op == Op.ROW or moves):
        return "adds up events, so its start, destination and lanes cannot depend on an event or a row"
    if i.repeat == Repeat.ONCE or i.reduce:
        return None
    if i.op not in isa.LANE_OPS:
        return "repeats, which only lane operations can"
    rows_differ = i.row_step == RowStep.INDEX and i.repeat != Repeat.AER
    if reads_other_row(i) and i.other_rows[0] <= i.rows[-1] and i.rows[0] <= i.other_rows[-1]:
        rows_differ = False
    for written, _ in writes(i):
        safe = written.kind == "planes" or (written.kind == "row" and rows_differ)
        if not safe and any(written.overlaps(place) for place in reads(i)):
            return f"reads a {written.kind} that its previous event is still writing"
    return None


def _successors(address: int, instruction: Instruction) -> Iterator[tuple[int, int]]:
    """Where control can go, and the cycles lost on the way."""
    if instruction.op == Op.BRANCH:
        yield instruction.start, isa.BRANCH_CYCLES
    if instruction.op not in (Op.HALT, Op.INVALID):
        yield address + 1, 0


def needed_waits(program: Sequence[Instruction]) -> list[int]:
    """The idle cycles that each instruction needs on its worst path, with the fewest events."""
    waits = [instruction.wait for instruction in program]
    pending: list[dict[Place, int]] = [{} for _ in program]  # on arrival: cycles until a place is ready
    unsettled = set(range(len(program)))
    while unsettled:
        address = min(unsettled)
        unsettled.remove(address)
        instruction, busy = program[address], pending[address]
        sources = reads(instruction)
        needs = [left for place, left in busy.items() if any(place.overlaps(each) for each in sources)]
        waits[address] = max([waits[address], *needs])
        leaving = [(place, latency - 1) for place, latency in writes(instruction)]
        for place, left in busy.items():
            leaving.append(
                (place.after(instruction), left - waits[address] - place.cycles_gained(instruction))
            )
        for target, lost in _successors(address, instruction):
            if target >= len(program):
                raise HazardError(address, "runs off the end of the program")
            for place, left in leaving:
                if left - lost > pending[target].get(place, 0):
                    pending[target][place] = left - lost
                    unsettled.add(target)
    return waits


def pad(program: Sequence[Instruction]) -> tuple[list[Instruction], list[int]]:
    """The program with the waits that it needs, and the new address of each instruction."""
    padded: list[Instruction] = []
    addresses = []
    for instruction, wait in zip(program, needed_waits(program), strict=True):
        addresses.append(len(padded))
        no_ops, rest = divmod(wait, isa.MAX_WAIT + 1)
        padded += [replace(isa.NOP, wait=isa.MAX_WAIT)] * no_ops + [replace(instruction, wait=rest)]
    return [replace(i, start=addresses[i.start]) if i.op == Op.BRANCH else i for i in padded], addresses


def check(program: Sequence[Instruction]) -> None:
    """Refuse a program on which the pipeline and the in-order twin could differ."""
    for address, (instruction, wait) in enumerate(zip(program, needed_waits(program), strict=True)):
        if wait > instruction.wait:
            raise HazardError(address, f"reads a result {wait - instruction.wait} cycles early")
        if reason := loop_fault(instruction):
            raise HazardError(address, reason)
