"""Repeat: holds each slot for as many cycles as it has events, and takes words from the input."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.data import StructLayout
from amaranth.lib.wiring import Component, In, Out

from spikeloom_fw import packets

from .. import isa
from ..isa import WORD_CELLS, Op, Repeat, RowStep, Source
from .parts import SLOT, at_least, is_one_of, register
from .scanner import SCANNED

EVENT = StructLayout(
    {
        "slot": SLOT,
        "real": 1,  # not an empty word, a mark or a loop of no events
        "first": 1,
        "last": 1,
        "index": isa.INDEX_BITS,  # plus the number of the bit in `cell`
        "cell": WORD_CELLS,  # one bit; or an even and an odd one, whose rows are added together
        "negative": WORD_CELLS,
        "value": signed(isa.REGISTER_BITS),
    }
)


class Repeater(Component):
    """The only stage that decides to stall. Whether a cycle is a slot's last is worked out a cycle ahead."""

    tick: In(1)  # the streams allow a cycle of work
    advance: Out(1)
    input: In(SCANNED)

    word: In(32)
    ended: In(1)  # the packet has no more words
    may_fetch: In(1)
    owed: In(isa.FETCH_BITS)  # words fetched and not yet taken
    hungry: Out(1)  # this cycle's work needs a word
    take: Out(1)
    fetch: Out(1)
    encodes: Out(1)
    encoder_busy: In(1)
    encoder_starved: In(1)

    issued: Out(1)
    event: Out(EVENT)
    stop: Out(1)
    status: Out(3)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        slot, index, remaining = register(SLOT), register(isa.INDEX_BITS), register(isa.INDEX_BITS)
        pending, negative = register(WORD_CELLS), register(WORD_CELLS)
        first, last, empty, scans = register(1), register(1), register(1), register(1)
        valid, final, awaits, reads, aer, halts = (
            Signal(),
            Signal(init=1),
            Signal(),
            Signal(),
            Signal(),
            Signal(),
        )

        mark, address = self.word[31], self.word[: packets.AER_VALUE_SHIFT]
        pairs, inputs, fetches, stores = register(1), Signal(), Signal(), Signal()
        settling, fetching, storing = register(range(isa.WINDOW_CYCLES)), Signal(), Signal()
        step = self.tick & ~(awaits & self.encoder_busy | inputs & fetching | fetches & storing)
        ahead = self.owed + slot.c[: isa.FETCH_BITS]
        greedy = fetches & (~self.may_fetch | slot.c[isa.FETCH_BITS :].any() | ahead[isa.FETCH_BITS])
        short = awaits & self.encoder_starved | reads & self.ended
        finishes = final | aer & mark
        stray = aer & ~mark & (address >= slot.size)
        m.d.comb += [
            self.advance.eq(step & finishes),
            self.take.eq(step & reads & ~self.ended),
            self.encodes.eq(valid & (slot.i.op == Op.ENCODE) & ~self.encoder_starved & ~fetching),
            self.hungry.eq(reads & ~fetching),
            self.fetch.eq(step & fetches & ~short & ~greedy),
            self.stop.eq(step & (short | stray | greedy | halts)),
            self.issued.eq(step & valid & ~short & ~stray & ~greedy),
        ]
        # The window is given a fixed time, so that the cycles are the same whatever the memory does.
        with m.If(step & (fetches | stores)):
            m.d.sync += settling.eq(isa.WINDOW_CYCLES - 1)
            m.d.sync += [fetching.eq(fetching | fetches), storing.eq(storing | stores)]
        with m.Elif(self.tick):
            m.d.sync += settling.eq(settling - 1)
            with m.If(settling == 1):
                m.d.sync += [fetching.eq(0), storing.eq(0)]
        with m.If(short):
            m.d.comb += self.status.eq(packets.SHORT_PACKET)
        with m.Elif(fetches):
            m.d.comb += self.status.eq(packets.BAD_FETCH)
        with m.Elif(aer):
            m.d.comb += self.status.eq(packets.BAD_ADDRESS)
        with m.Elif(slot.i.op != Op.HALT):
            m.d.comb += self.status.eq(packets.BAD_INSTRUCTION)
        with m.Elif(~self.ended):
            m.d.comb += self.status.eq(packets.LONG_PACKET)

        of_each_bank = Cat(
            bit for both in zip(_lowest(pending[0::2]), _lowest(pending[1::2]), strict=True) for bit in both
        )
        lowest = Mux(pairs, of_each_bank, _lowest(pending))
        # `step` comes late, so it only enables: what is stored does not depend on it.
        with m.If(step):
            with m.If(finishes):
                arriving = self.input
                i, size = arriving.slot.i, arriving.slot.size
                counted, plane = is_one_of(i.repeat, [Repeat.RANGE, Repeat.WORDS]), i.repeat == Repeat.PLANE
                is_aer, ends = (
                    arriving.valid & (i.repeat == Repeat.AER),
                    (i.op == Op.INVALID) | (i.op == Op.HALT),
                )
                takes = (i.op == Op.READ) | is_aer | (i.repeat == Repeat.WORDS) & (size != 0)
                is_fetch = (i.op == Op.WRITE) & (i.dest[:2] == packets.TO_FETCH)
                is_store = Mux(
                    i.op == Op.SEND, i.dest[0], (i.op == Op.WRITE) & (i.dest[:2] == packets.TO_WINDOW)
                )
                is_input = is_one_of(i.op, [Op.READ, Op.ENCODE]) | (i.repeat >= Repeat.WORDS)
                shares = is_input | is_fetch | (i.op == Op.EMIT) | ends
                adds_rows = (
                    i.reduce & i.a_is_row & (i.row_step == RowStep.INDEX) & (i.b_source <= Source.SCALAR)
                )
                in_pairs = adds_rows & ~(arriving.spiking & arriving.negative).any()
                several = Mux(plane, _lasts(arriving.spiking, in_pairs, 2), counted & size[1:].any() | is_aer)
                m.d.sync += [
                    valid.eq(arriving.valid),
                    slot.eq(arriving.slot),
                    first.eq(arriving.first),
                    last.eq(arriving.last),
                    scans.eq(plane),
                    pairs.eq(in_pairs),
                    pending.eq(arriving.spiking),
                    negative.eq(arriving.negative),
                    index.eq(Mux(plane, arriving.index, 0)),
                    remaining.eq(size),
                    empty.eq(Mux(plane, arriving.spiking == 0, counted & (size == 0))),
                    final.eq(~(arriving.valid & several)),
                    awaits.eq(arriving.valid & shares),
                    reads.eq(arriving.valid & takes),
                    inputs.eq(arriving.valid & is_input),
                    fetches.eq(arriving.valid & is_fetch),
                    stores.eq(arriving.valid & is_store),
                    aer.eq(is_aer),
                    halts.eq(arriving.valid & ends),
                ]
            with m.Else():
                m.d.sync += [first.eq(0), pending.eq(pending & ~lowest), remaining.eq(remaining - 1)]
                m.d.sync += final.eq(Mux(scans, ~_lasts(pending, pairs, 3), ~aer & (remaining == 2)))
                with m.If(~scans):
                    m.d.sync += index.eq(index + 1)

        value = Mux(
            aer,
            self.word[packets.AER_VALUE_SHIFT : 31].as_signed(),
            self.word[: isa.REGISTER_BITS].as_signed(),
        )
        m.d.comb += [
            self.event.slot.eq(slot),
            self.event.real.eq(~empty & ~(aer & mark)),
            self.event.first.eq(first),
            self.event.last.eq(last & finishes),
            self.event.index.eq(Mux(aer, address, index)),
            self.event.cell.eq(Mux(scans, lowest, 0)),
            self.event.negative.eq(negative),
            self.event.value.eq(Mux(reads, value, 1)),
        ]
        return m


def _lasts(cells: Value, in_pairs: Value, cycles: int) -> Value:
    """Whether a word's spikes take at least so many cycles."""
    even, odd = at_least(cells[0::2], cycles), at_least(cells[1::2], cycles)
    together = Cat(even[n] & odd[cycles - n] for n in range(1, cycles)).any()
    return even[cycles] | odd[cycles] | together & ~in_pairs


def _lowest(bits: Value) -> Value:
    return Cat(bits[n] & ~bits[:n].any() for n in range(len(bits)))
