"""The rate encoder: 32 inputs become one word of each step's plane, at one plane a cycle."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.data import ArrayLayout, StructLayout
from amaranth.lib.wiring import Component, In, Out

from .. import isa
from ..isa import ENCODER_WORDS, GROUP_CELLS, WORD_CELLS
from .parts import PLANE_WRITE, SLOT, delayed, register, xorshift

# Bit 8 of `total` is the spike. A spread code's phase carries into it; a burst's count reaches it and stays.
SOURCE = StructLayout({"total": 9, "increment": 8})
SOURCES = ArrayLayout(SOURCE, WORD_CELLS)
INTAKE_CYCLES = 2  # from taking a word to having its sources
QUAD = 4  # the bytes of a word


class Encoder(Component):
    """Runs beside the program. Its intake pauses with the engine; a batch that is in never does.

    A batch of 32 inputs has max(8, steps) phases. Its words come in the first 8, while the last batch fires.
    With nibbles, 4 stands for 8.
    """

    tick: In(1)
    start: In(1)
    slot: In(SLOT)
    word: In(32)
    ended: In(1)
    hungry: Out(1)
    take: Out(1)
    busy: Out(1)
    starved: Out(1)
    planes: Out(PLANE_WRITE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        steps, burst, changes, random = register(7), register(1), register(1), register(32)
        words_left, phase, last_phase = register(isa.INDEX_BITS + 1), register(7), register(7)
        next_word, pitch = register(len(self.planes.word)), register(len(self.planes.word))
        reading, more, intake, tail = Signal(), Signal(), Signal(), register(4)

        nibbles = register(1)
        wanted, last_word = intake & more, Mux(nibbles, ENCODER_WORDS // 2, ENCODER_WORDS) - 1
        m.d.comb += [self.hungry.eq(wanted), self.take.eq(self.tick & wanted & ~self.ended)]
        with m.If(self.tick & wanted):
            m.d.sync += [random.eq(xorshift(random)), self.starved.eq(self.ended)]
            m.d.sync += [words_left.eq(words_left - 1), more.eq(words_left != 1)]
        with m.If(self.tick & reading):
            m.d.sync += [phase.eq(phase + 1), intake.eq(intake & (phase[:3] != last_word))]
            with m.If(phase == last_phase):
                again = more & ~(intake & (words_left == 1))
                m.d.sync += [phase.eq(0), reading.eq(again), intake.eq(again)]
        with m.If(self.tick & self.busy & ~reading):
            m.d.sync += [tail.eq(tail - 1), self.busy.eq(tail != 1)]
        with m.If(~self.busy):
            i, starts = self.slot.i, self.tick & self.start
            m.d.sync += self.busy.eq(starts)
            m.d.sync += [each.eq(starts & (self.slot.size != 0)) for each in (reading, more, intake)]
            packed = i.a & isa.NIBBLES != 0
            words = Mux(packed, ENCODER_WORDS // 2, ENCODER_WORDS)
            m.d.sync += [
                steps.eq(i.lane),
                nibbles.eq(packed),
                last_phase.eq(Mux(i.lane < words, words, i.lane) - 1),
            ]
            m.d.sync += [burst.eq(i.a & isa.BURST != 0), changes.eq(i.a & isa.CHANGES != 0)]
            m.d.sync += [
                words_left.eq(self.slot.size << ~packed),
                phase.eq(0),
                tail.eq(isa.ENCODER_CYCLES - 1),
            ]
            m.d.sync += [random.eq(self.slot.c), next_word.eq(i.start[5:]), pitch.eq(self.slot.b[5:])]

        arriving = []
        for n in range(GROUP_CELLS):  # a word of bytes is offered to both halves of a group
            byte, nibble = self.word.word_select(n % QUAD, 8), self.word.word_select(n, 4)
            draw = Mux(nibbles, Cat(Const(8, 4), random.word_select(n, 4)), random.word_select(n % QUAD, 8))
            pixel = delayed(m, Mux(nibbles, Cat(nibble, nibble), byte))
            arriving.append(_source(m, pixel, draw ^ 0x80, steps, burst))
        waiting, present = register(SOURCES.size), register(WORD_CELLS // GROUP_CELLS)
        taken = delayed(m, self.take, INTAKE_CYCLES)
        due, position = delayed(m, self.tick & intake, reset=True), delayed(m, phase[:3])
        for quad in range(ENCODER_WORDS):
            with m.If(delayed(m, due & (position == Mux(nibbles, quad // 2, quad)), reset=True)):
                m.d.sync += waiting.word_select(quad, QUAD * SOURCE.size).eq(
                    Cat(arriving[quad % 2 * QUAD :][:QUAD])
                )
                if quad % 2:
                    m.d.sync += present[quad // 2].eq(taken)

        begins = delayed(m, self.tick & intake & (phase[:3] == last_word), INTAKE_CYCLES + 1, reset=True)
        sources, word, steps_left = register(SOURCES), register(len(next_word)), Signal(7)
        groups, previous = register(WORD_CELLS // GROUP_CELLS), register(WORD_CELLS)
        spikes = Cat(source.total[8] for source in sources)
        with m.If(begins):
            m.d.sync += [sources.eq(waiting), groups.eq(present), steps_left.eq(steps), previous.eq(0)]
            m.d.sync += [word.eq(next_word), next_word.eq(next_word + 1)]
        with m.Else():
            m.d.sync += [s.total.eq(Cat(s.total[:8], s.total[8] & burst) + s.increment) for s in sources]
            m.d.sync += [word.eq(word + pitch), previous.eq(Mux(changes, spikes, 0))]
            m.d.sync += steps_left.eq(Mux(steps_left, steps_left - 1, 0))
        m.d.sync += [
            self.planes.word.eq(word),
            self.planes.groups.eq(Mux(steps_left, groups, 0)),
            self.planes.spiking.eq(spikes ^ previous),
            self.planes.negative.eq(previous & ~spikes),
        ]
        return m


def _source(m: Module, pixel: Value, phase: Value, steps: Value, burst: Value) -> Value:
    """A cycle later, one input's state in the first step."""
    product, pixel, phase = delayed(m, pixel * steps), delayed(m, pixel), delayed(m, phase)
    in_burst = (product + Cat(phase, delayed(m, 256 - steps)))[8:17]
    return Cat(Mux(burst, in_burst, pixel + phase), Mux(burst, 1, pixel))
