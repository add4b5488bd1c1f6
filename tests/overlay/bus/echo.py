"""A stand-in for the engine, so that the buses can be tested with any traffic and every word checked."""

import functools

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikeloom_fw.packets import TO_WINDOW
from spikeloom_overlay.bus.signatures import TAGGED_WORDS, WORDS
from spikeloom_overlay.sim.rtl import Rtl
from spikeloom_overlay.top import shell_verilog

LANES = 8
HANG = 0xDEADDEAD
DIVERT = 0x7A6C0DE0  # plus one of packets.TO_*


class Echo(wiring.Component):
    """Replies with the packet itself, a word a cycle. At the word HANG it stops until a reset.

    DIVERT says where the next word goes or, to the window, all the next words.
    """

    input: In(WORDS)
    output: Out(TAGGED_WORDS)

    def elaborate(self, platform):
        m = Module()
        hung, to, diverts = Signal(), Signal(2), self.input.p.data[2:] == DIVERT >> 2
        with m.If(self.input.valid & self.input.ready):
            m.d.sync += to.eq(Mux(diverts, self.input.p.data, Mux(to == TO_WINDOW, to, 0)))
        with m.If(self.input.valid & self.input.ready & (self.input.p.data == HANG)):
            m.d.sync += hung.eq(1)
        m.d.comb += [
            self.output.payload.eq(self.input.payload),
            self.output.p.to.eq(to),
            self.output.valid.eq(self.input.valid & ~hung & ~diverts),
            self.input.ready.eq((self.output.ready | diverts) & ~hung),
        ]
        return m


@functools.cache
def echo_verilog():
    return shell_verilog(Echo(), LANES)


def echo_rtl(**options):
    return Rtl(LANES, verilog=echo_verilog(), **options)
