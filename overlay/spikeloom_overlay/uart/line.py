"""A UART's two halves: 8 data bits, no parity, one stop bit. `rate` is the baud rate over the clock's."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import stream
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import Component, In, Out

from spikeloom_fw.bridge import BITS_PER_BYTE

PHASE_BITS = 12  # the rate is right to 0.5 % at any clock up to 120 MHz


def _bit_clock(m: Module, rate: float, running: Value, first_phase: float) -> Value:
    """High for a cycle in each bit. The phase carries over, so a bit need not be whole cycles."""
    phase, step = Signal(PHASE_BITS + 1), round(rate * (1 << PHASE_BITS))
    with m.If(running):
        m.d.sync += phase.eq(phase[:-1] + step)
    with m.Else():
        m.d.sync += phase.eq(round(first_phase * (1 << PHASE_BITS)) + step)
    return running & phase[-1]


class Receiver(Component):
    """Samples each bit in its middle. A byte with no stop bit is dropped."""

    pin: In(1, init=1)
    byte: Out(8)
    valid: Out(1)

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level, before, left = Signal(init=1), Signal(init=1), Signal(range(BITS_PER_BYTE + 1))
        m.submodules.synchronizer = FFSynchronizer(self.pin, level, init=1)
        m.d.sync += [before.eq(level), self.valid.eq(0)]
        with m.If(_bit_clock(m, self.rate, left != 0, first_phase=0.5)):
            m.d.sync += left.eq(left - 1)
            with m.If(left == 1):
                m.d.sync += self.valid.eq(level)
            with m.Elif((left == BITS_PER_BYTE) & level):  # a glitch, and no start bit
                m.d.sync += left.eq(0)
            with m.Else():
                m.d.sync += self.byte.eq(Cat(self.byte[1:], level))
        with m.If((left == 0) & before & ~level):
            m.d.sync += left.eq(BITS_PER_BYTE)
        return m


class Transmitter(Component):
    input: In(stream.Signature(8))
    pin: Out(1, init=1)

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits, left = Signal(8), Signal(range(BITS_PER_BYTE + 1))
        m.d.comb += self.input.ready.eq(left == 0)
        with m.If(_bit_clock(m, self.rate, left != 0, first_phase=0)):
            m.d.sync += [Cat(self.pin, bits).eq(Cat(bits, Const(1))), left.eq(left - 1)]
        with m.If(self.input.valid & self.input.ready):
            m.d.sync += [self.pin.eq(0), bits.eq(self.input.payload), left.eq(BITS_PER_BYTE)]
        return m
