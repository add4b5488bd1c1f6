"""Fetch, decode and execute: the program memory, the waits, the branches and the scalar unit."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out

from .. import isa
from ..isa import Condition, Function, Op, Source
from ..memories import block_ram, lut_ram
from .parts import INSTRUCTION, SLOT, read_now, register, xorshift


class Sequencer(Component):
    """Held in reset between calls, it starts at `entry`. A scalar's result can be read three slots later."""

    advance: In(1)
    entry: In(range(isa.PROGRAM_SIZE))
    running: In(1)
    valid: Out(1)
    slot: Out(SLOT)
    shape: Out(32)

    def __init__(self) -> None:
        super().__init__()
        self.program = block_ram(INSTRUCTION, isa.PROGRAM_SIZE)
        self.scalars, self.sums, self.inputs = (lut_ram(32, n) for n in (isa.SCALARS, isa.SUMS, isa.INPUTS))
        self.program_port, self.sum_port = self.program.write_port(), self.sums.write_port()
        self.input_port = self.inputs.write_port()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        for name in ("program", "scalars", "sums", "inputs"):
            m.submodules[name] = getattr(self, name)
        fetch = self.program.read_port()
        redirect, halting, target = Signal(init=1), Signal(), register(self.entry.shape())
        following, fetched = register(self.entry.shape()), Signal()
        decoding, decoded, wait, waited = register(INSTRUCTION), Signal(), register(4), Signal(init=1)
        i, executing = register(INSTRUCTION), Signal()
        b, c, row_base, lane_base, start_base, shape = (register(32, "operand") for _ in range(6))

        m.d.comb += [
            fetch.addr.eq(Mux(redirect, target, following)),
            fetch.en.eq(self.advance & (waited | redirect)),
            self.valid.eq(executing & ~redirect),
            self.shape.eq(shape),
            self.slot.i.eq(i),
            self.slot.i.row.eq(i.row + row_base),
            self.slot.i.lane.eq(i.lane + lane_base),
            self.slot.i.start.eq(i.start + start_base),
            self.slot.b.eq(b),
            self.slot.c.eq(c),
            self.slot.size.eq(shape),
        ]
        with m.If(fetch.en):
            m.d.sync += [following.eq(fetch.addr + 1), decoding.eq(fetch.data)]
        with m.If(self.advance):
            with m.If(redirect):
                m.d.sync += [fetched.eq(~halting), decoded.eq(0), waited.eq(1)]
            with m.Elif(waited):
                m.d.sync += [decoded.eq(fetched), wait.eq(fetch.data.wait), waited.eq(fetch.data.wait == 0)]
            with m.Else():
                m.d.sync += [wait.eq(wait - 1), waited.eq(wait == 1)]
            m.d.sync += [executing.eq(decoded & waited & ~redirect), i.eq(decoding), target.eq(i.start)]

        operands = [
            b.eq(Mux(decoding.b_source == Source.SCALAR, self._any_scalar(m, decoding.b), decoding.b)),
            c.eq(Mux(decoding.c_source == Source.SCALAR, self._any_scalar(m, decoding.c), decoding.c)),
            row_base.eq(read_now(m, self.scalars, decoding.row_base)),
            lane_base.eq(read_now(m, self.scalars, decoding.lane_base)),
            start_base.eq(read_now(m, self.scalars, decoding.start_base)),
            shape.eq(read_now(m, self.scalars, decoding.extent)),
        ]
        less = b.as_signed() < c.as_signed()
        holds = Mux(i.a & Condition.LESS, less, b == c) ^ i.a[0]
        ends = (i.op == Op.INVALID) | (i.op == Op.HALT)
        with m.If(self.advance):
            m.d.sync += [
                *operands,
                redirect.eq(self.valid & (ends | (i.op == Op.BRANCH) & holds)),
                halting.eq(ends),
            ]
        with m.If(~self.running):
            m.d.sync += target.eq(self.entry)
        self._calculate(m, i, b, c, less)
        return m

    def _any_scalar(self, m: Module, number: Value) -> Value:
        other = Mux(number[4], read_now(m, self.inputs, number), read_now(m, self.sums, number))
        return Mux(number[5], other, read_now(m, self.scalars, number))

    def _calculate(self, m: Module, i: Any, b: Value, c: Value, less: Value) -> None:
        # The slow results have registers of their own, and are chosen on their way to the register file.
        results = {
            Function.MULTIPLY: b[: isa.FACTOR_BITS].as_signed() * c[: isa.FACTOR_BITS].as_signed(),
            Function.ADD: Mux(i.a[0], b - c, b + c),
            Function.LESS: less,
            Function.SHIFT_LEFT: b << c[:5],
            Function.SHIFT_RIGHT: b.as_signed() >> c[:5],
        }
        held = {function: register(min(32, len(value)), "result") for function, value in results.items()}
        logic, function, write = Signal(32), Signal(5, init=Function.AND), self.scalars.write_port()
        writing, dest = Signal(init=1), Signal(5)  # in reset, it writes 0 to scalar 0
        with m.If(self.advance):
            m.d.sync += [held[each].eq(value) for each, value in results.items()]
            m.d.sync += [writing.eq(self.valid & (i.op == Op.SCALAR) & (i.dest != 0)), dest.eq(i.dest)]
            m.d.sync += function.eq(Mux(i.a == Function.SUBTRACT, Function.ADD, i.a))
            with m.Switch(i.a):
                for case, value in {
                    Function.AND: b & c,
                    Function.OR: b | c,
                    Function.XOR: b ^ c,
                }.items():
                    with m.Case(case):
                        m.d.sync += logic.eq(value)
                with m.Default():
                    m.d.sync += logic.eq(xorshift(b))
        m.d.comb += [write.addr.eq(dest), write.en.eq(writing), write.data.eq(logic)]
        for each, value in held.items():
            with m.If(function == each):
                m.d.comb += write.data.eq(value)
