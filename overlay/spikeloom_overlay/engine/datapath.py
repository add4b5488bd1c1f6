"""From events to the lanes and back: the control word, the fan-out, the sum tree and EMIT."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Component, In, Out

from .. import isa
from ..isa import GROUP_CELLS, ONE, Mode, Op, Repeat, RowStep, Source
from . import lane
from .lane import CONTROL_WORD, GROUP_TOTAL_CYCLES, Group
from .library import instantiate
from .parts import (
    ADD,
    CONTROL,
    GROUP_LANES,
    INSTRUCTION,
    OPERANDS,
    PLANE_WRITE,
    ROW_READ,
    ROW_WRITE,
    SUM_WRITE,
    TOTAL,
    WRITE,
    add_in_pairs,
    delayed,
    is_one_of,
    register,
    xorshift,
)
from .repeater import EVENT

ACTIVITY = ("row_reads", "row_writes", "multiplies", "spikes", "synaptic_rows", "saturated_rows")
INCREMENTS = ArrayLayout(2, len(ACTIVITY))


def _position(one_hot: Value) -> Value:
    places = range(len(one_hot))
    return Cat(
        Cat(one_hot[n] for n in places if n >> bit & 1).any() for bit in range(places[-1].bit_length())
    )


class Datapath(Component):
    issued: In(1)
    event: In(EVENT)
    planes: Out(PLANE_WRITE)
    total: Out(32)
    total_dest: Out(range(isa.SUMS))
    total_valid: Out(1)
    output: Out(32)
    output_valid: Out(1)
    output_to: Out(2)
    activity: Out(INCREMENTS)

    def __init__(self, lanes: int) -> None:
        super().__init__()
        self.lanes = lanes

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        groups = [instantiate(m, Group, f"group{n}", keep=True) for n in range(self.lanes // GROUP_LANES)]
        control = Signal(CONTROL_WORD)
        m.d.comb += [group.control.eq(control) for group in groups]

        # Cycle 1 finds the event's index and value; cycle 2 applies them.
        event = delayed(m, self.event)
        even, odd = event.cell[0::2], event.cell[1::2]
        cell = Mux(even.any(), 2 * _position(even), Cat(odd.any(), _position(odd)))
        index = delayed(m, (event.index + cell)[: isa.INDEX_BITS])
        paired = even.any() & odd.any()
        distance = delayed(m, Mux(paired, _position(odd) - _position(even), event.slot.i.c[1:])[:10])
        paired = delayed(m, paired, 2)
        value = delayed(m, Mux((event.cell & event.negative).any(), -1, event.value))
        slot, real, first, last = (
            delayed(m, each) for each in (event.slot, event.real, event.first, event.last)
        )
        issued, source = delayed(m, self.issued, 2, reset=True), slot.i
        operates = issued & is_one_of(source.op, isa.LANE_OPS)
        begins = Mux(source.reduce, first, real)
        along_rows = index >> self.lanes.bit_length() - 1
        i = register(INSTRUCTION)
        step = Mux(source.row_step == RowStep.INDEX, index, Mux(source.row_step, along_rows, 0))
        row, number = source.row + step, source.lane + Mux(source.lane_step, index, 0)
        other_row = row + Cat(1, distance)
        in_banks = [delayed(m, Mux(row[0] == bank, row, other_row)[1:11]) for bank in range(lane.BANKS)]
        m.d.sync += [i.eq(source), i.row.eq(row), i.lane.eq(number)]
        m.d.comb += [group.pick.eq(number) for group in groups]
        factor = delayed(m, slot.b * value[: isa.FACTOR_BITS].as_signed())
        addend = delayed(m, Mux(source.c_source == Source.EVENT, value, slot.c))
        random = Signal(32)
        with m.If(issued & (source.op == Op.SEED)):
            m.d.sync += random.eq(slot.c)
        with m.Elif(operates & begins & (source.mode == Mode.RANDOM)):
            m.d.sync += random.eq(xorshift(random))
        works, finishes, sends_scalar, emits = (
            delayed(m, each, reset=True)
            for each in (
                operates & (real | source.reduce),
                operates & Mux(source.reduce, last, real),
                issued & (source.op == Op.WRITE),
                issued & (source.op == Op.EMIT),
            )
        )
        real, begins = delayed(m, real), delayed(m, begins)

        def at(cycle: int, signal: Value, *, reset: bool = False) -> Any:
            """From the central control word, for the groups to hold in that cycle."""
            return delayed(m, signal, cycle - CONTROL - 1, reset=reset)

        def drive(part: Any, cycle: int, **fields: Value) -> None:
            for name, signal in fields.items():
                enables = name.startswith("to_")  # of writes, which a reset must cancel
                m.d.comb += part[name].eq(at(cycle, signal[: len(part[name])], reset=enables))

        own, other = Cat(~i.row[0], i.row[0]), Cat(i.row[0], ~i.row[0])  # as sets of banks
        a_banks = Mux(i.a_is_row, Mux(paired, 0b11, Mux(i.a, other, own)), 0)
        c_banks = Mux(i.c_source == Source.ROW, own, Mux(i.c_source == Source.OTHER_ROW, other, 0))
        read_banks = Mux(works & real, a_banks | c_banks, 0)
        writes_row = finishes & (i.op == Op.ROW)
        is_broadcast = is_one_of(i.c_source, [Source.IMMEDIATE, Source.SCALAR, Source.EVENT])
        rounding = Mux(i.mode == Mode.RANDOM, random ^ ONE // 2, Mux(i.mode == Mode.NEAREST, ONE // 2, 0))
        for bank in range(lane.BANKS):
            drive(control.read[bank], ROW_READ, row=in_banks[bank], enable=read_banks[bank])
        drive(control.keep, ROW_READ + 1, a=a_banks, c=c_banks)
        latches, group_bits = Array(group.picked for group in groups), len(groups).bit_length() - 1
        picked = latches[delayed(m, i.lane[3:][:group_bits]) if group_bits else 0]
        picks, factor = delayed(m, real & (i.b_source == isa.LATCHED)), delayed(m, Mux(real, factor, 0))
        m.d.comb += control.operands.b_value.eq(delayed(m, Mux(picks, picked, factor)))
        drive(
            control.operands,
            OPERANDS,
            a=i.a,
            a_is_row=i.a_is_row,
            b=i.b,
            b_is_register=real & (i.b_source == Source.REGISTER),
            c=i.c,
            c_is_stored=is_one_of(i.c_source, [Source.REGISTER, Source.SUM]),
            c_value=Mux(is_broadcast, addend, (i.c_source == Source.SUM).as_signed()),
        )
        drive(control, ADD - 1, rounding=rounding)
        drive(control.add, ADD, enable=works, restart=begins, when=i.when, when_not=i.when_not, minus=i.flag)
        drive(control.add, ADD, always=i.when == 0)
        drive(
            control.write,
            WRITE,
            dest=i.dest,
            to_register=finishes & (i.op == Op.REGISTER),
            to_row=writes_row,
            to_bank=Mux(writes_row, own, 0),
            clear=i.clear,
            saturate=i.mode < Mode.WRAP,
            low=i.mode == Mode.LOW,
            flag=i.flag,
            to_flag=finishes & (i.flag != 0),
            flag_negative=i.flag_negative,
        )
        drive(control, ROW_WRITE, written_row=i.row[1:], to_latch=finishes & (i.op == Op.LATCH))

        gathers = i.op == Op.GATHER
        source_bits = Mux(gathers | (i.op == Op.EMIT), 0, i.lane_bits)
        self._choose(m, [group.chosen for group in groups], at(ADD - 1, i.lane), at(ADD - 1, source_bits), 1)

        total = add_in_pairs(m, [group.total for group in groups], TOTAL - ROW_WRITE - GROUP_TOTAL_CYCLES)
        sums = at(TOTAL + 1, finishes & (gathers | (i.op == Op.SUM)), reset=True)
        dest, dest_bits = at(TOTAL + 1, i.dest), at(SUM_WRITE - 1, Mux(gathers, i.lane_bits, 0))
        self._choose(m, [group.takes_sum for group in groups], at(SUM_WRITE - 1, i.lane), dest_bits, sums)
        limit = 1 << isa.REGISTER_BITS - 1
        clipped = Mux(lane.mixed(total[isa.REGISTER_BITS - 1 :]), Mux(total[-1], -limit, limit - 1), total)
        m.d.comb += [
            control.sum.value.eq(delayed(m, clipped)),
            control.sum.dest.eq(delayed(m, dest)),
            self.total.eq(total),
            self.total_dest.eq(dest),
            self.total_valid.eq(sums),
            self.output.eq(Mux(at(TOTAL + 1, sends_scalar), at(TOTAL + 1, addend[:32]), total)),
            self.output_to.eq(Cat(dest[0], dest[1] & at(TOTAL + 1, sends_scalar))),
            self.output_valid.eq(at(TOTAL + 1, sends_scalar | finishes & (i.op == Op.SEND), reset=True)),
        ]
        fields = (at(WRITE + 2, each) for each in (i.a[:2], i.lane, i.start, i.flag != 0))
        self._emit(m, groups, at(WRITE + 2, emits, reset=True), *fields)

        spike = works & real & is_one_of(i.repeat, [Repeat.PLANE, Repeat.AER])
        saturated = Cat(group.saturated for group in groups).any()
        reads_row = read_banks.any()
        counted = [
            Cat(read_banks.xor(), read_banks.all()),
            Cat(writes_row, 0),
            *(
                Cat(each & ~paired, each & paired)
                for each in (works & real, spike, spike & (reads_row | writes_row))
            ),
            Cat(saturated, 0),
        ]
        m.d.comb += self.activity.eq(delayed(m, Cat(counted), reset=True))
        return m

    def _choose(self, m: Module, chosen: list[Value], number: Value, bits: Value, enable: Any) -> None:
        """A cycle later, the lanes that share so many low bits with the number."""
        care = Cat(bits > bit for bit in range(self.lanes.bit_length() - 1))
        within = Cat((number ^ n) & care & GROUP_LANES - 1 == 0 for n in range(GROUP_LANES))
        within = delayed(m, within)
        for first, lanes in zip(range(0, self.lanes, GROUP_LANES), chosen, strict=True):
            hit = delayed(m, enable & ((number ^ first) & care & -GROUP_LANES == 0), reset=True)
            m.d.comb += lanes.eq(Mux(hit, within, 0))

    def _emit(
        self,
        m: Module,
        groups: list[Any],
        valid: Value,
        size: Value,
        number: Value,
        start: Value,
        signs: Value,
    ) -> None:
        within = Cat(size >= 1, size >= 2)  # the low bits of a group's number that the write spans
        source, target = number[3:], start[3:5]
        write = register(PLANE_WRITE)
        m.d.sync += write.word.eq(start[5:])
        for place in range(isa.WORD_CELLS // GROUP_CELLS):
            chosen = (source & ~Cat(within, 0, 0) | within & place)[: len(groups).bit_length() - 1]
            plus = Array(group.plus for group in groups)[chosen]
            minus = Mux(signs, Array(group.minus for group in groups)[chosen], 0)
            m.d.sync += [
                write.groups[place].eq(valid & ((target ^ place) & ~within == 0)),
                write.spiking.word_select(place, GROUP_CELLS).eq(plus | minus),
                write.negative.word_select(place, GROUP_CELLS).eq(minus),
            ]
        m.d.comb += self.planes.eq(write)
