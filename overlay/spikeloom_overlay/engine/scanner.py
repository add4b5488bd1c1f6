"""Address, read and mask: the spike planes, and the walk through a window at one word a slot."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import Component, In, Out

from .. import isa
from ..isa import GROUP_CELLS, WORD_CELLS, Repeat
from ..memories import block_ram
from .parts import PLANE_WRITE, SLOT, register

CELL_BITS = WORD_CELLS.bit_length() - 1
SCANNED = StructLayout(
    {
        "valid": 1,
        "slot": SLOT,
        "first": 1,
        "last": 1,
        "index": isa.INDEX_BITS,  # of the word's cell 0
        "spiking": WORD_CELLS,  # within the window
        "negative": WORD_CELLS,
    }
)


class Scanner(Component):
    """Every instruction takes three slots to pass; one that scans a plane leaves once for each word."""

    advance: In(1)
    ready: Out(1)  # for the next instruction
    valid_in: In(1)
    slot_in: In(SLOT)
    shape: In(32)
    write: In(PLANE_WRITE)
    output: Out(SCANNED)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.planes = planes = block_ram(2 * WORD_CELLS, isa.PLANE_CELLS // WORD_CELLS)
        read, write = planes.read_port(), planes.write_port(granularity=2 * GROUP_CELLS)
        groups = range(WORD_CELLS // GROUP_CELLS)
        halves = self.write.spiking, self.write.negative
        m.d.comb += [
            write.addr.eq(self.write.word),
            write.en.eq(self.write.groups),
            write.data.eq(Cat(half.word_select(group, GROUP_CELLS) for group in groups for half in halves)),
        ]

        valid, slot, first, last = Signal(), register(SLOT), register(1), Signal(init=1)
        length, lines_left, pitch = (
            register(isa.LENGTH_BITS),
            register(isa.LINES_BITS),
            register(isa.PITCH_BITS),
        )
        line_start, next_line_index = register(16), register(isa.INDEX_BITS)
        word, index = register(read.addr.shape()), register(isa.INDEX_BITS)
        skipped, end, ends_line = register(CELL_BITS), register(isa.LENGTH_BITS + 1), register(1)

        def begin_line(
            start: Value, line_index: Value, cells: Value, lines_after: Value, scans: Value
        ) -> None:
            offset = start[:CELL_BITS]
            one_word = (cells[CELL_BITS + 1 :] == 0) & (cells[: CELL_BITS + 1] + offset <= WORD_CELLS)
            m.d.sync += [
                line_start.eq(start),
                word.eq(start[CELL_BITS:]),
                skipped.eq(offset),
                end.eq(cells + offset),
                index.eq(line_index - offset),
                next_line_index.eq(line_index + cells),
                lines_left.eq(lines_after),
                ends_line.eq(one_word),
                last.eq(~scans | one_word & (lines_after == 0)),
            ]

        with m.If(self.advance):
            m.d.sync += first.eq(last)
            with m.If(last):
                cells, lines = self.shape[: isa.LENGTH_BITS], self.shape[isa.LENGTH_BITS :][: isa.LINES_BITS]
                m.d.sync += [valid.eq(self.valid_in), slot.eq(self.slot_in), length.eq(cells)]
                m.d.sync += pitch.eq(self.shape[isa.LENGTH_BITS + isa.LINES_BITS :])
                scans = self.valid_in & (self.slot_in.i.repeat == Repeat.PLANE)
                begin_line(self.slot_in.i.start, Const(0), cells, lines, scans)
            with m.Elif(ends_line):
                begin_line(
                    line_start + pitch, next_line_index, length, (lines_left - 1)[: isa.LINES_BITS], Const(1)
                )
            with m.Else():
                m.d.sync += [
                    word.eq(word + 1),
                    skipped.eq(0),
                    end.eq(end - WORD_CELLS),
                    index.eq(index + WORD_CELLS),
                ]
                m.d.sync += [
                    ends_line.eq(end <= 2 * WORD_CELLS),
                    last.eq((end <= 2 * WORD_CELLS) & (lines_left == 0)),
                ]

        def later(value: Any, slots: int = 1, *, reset: bool = False) -> Any:
            for _ in range(slots):
                held = Signal(value.shape(), name="held", reset_less=not reset)
                with m.If(self.advance):
                    m.d.sync += held.eq(value)
                value = held
            return value

        # A stall comes a cycle late, so the last word is read again until it ends: the encoder may write it.
        m.d.comb += [self.ready.eq(last), read.addr.eq(Mux(self.advance, word, later(word)))]
        low, high = later(skipped), later(Mux(ends_line, end[: CELL_BITS + 1], WORD_CELLS))
        inside = later(Cat((low <= cell) & (cell < high) for cell in range(WORD_CELLS)))
        data = later(read.data)
        spiking, negative = (
            Cat(data.word_select(2 * group + half, GROUP_CELLS) for group in groups) for half in (0, 1)
        )
        m.d.comb += [
            self.output.valid.eq(later(valid, 2, reset=True)),
            self.output.slot.eq(later(slot, 2)),
            self.output.first.eq(later(first, 2)),
            self.output.last.eq(later(last, 2)),
            self.output.index.eq(later(index, 2)),
            self.output.spiking.eq(spiking & inside),
            self.output.negative.eq(negative),
        ]
        return m
