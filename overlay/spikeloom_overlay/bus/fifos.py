"""The two FIFOs around the engine, one block RAM each. The registers and the DMA share them."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikeloom_fw.registers import FIFO_WORDS

from ..memories import BufferedFifo, Fifo
from .signatures import FIFO_COUNT, WORDS

WORD_BITS, SKID_WORDS = 33, 2


def _join(m: Module, source: Any, sink: Any, enable: Any = 1) -> None:
    """Connect two streams whose payloads have the same bits under different layouts."""
    m.d.comb += [
        sink.payload.eq(source.payload),
        sink.valid.eq(source.valid & enable),
        source.ready.eq(sink.ready & enable),
    ]


def _queue(m: Module, depth: int, source: Any, sink: Any, enable: Any = 1) -> BufferedFifo:
    """A block RAM, and then two words that keep its slow output and the sink out of each other's paths."""
    m.submodules.words = words = BufferedFifo(width=WORD_BITS, depth=depth)
    m.submodules.skid = skid = Fifo(width=WORD_BITS, depth=SKID_WORDS)
    _join(m, source, words.w_stream, enable)
    _join(m, words.r_stream, skid.w_stream)
    _join(m, skid.r_stream, sink)
    return words


class SendFifo(wiring.Component):
    input: In(WORDS)
    output: Out(WORDS)
    room: Out(FIFO_COUNT)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        words = _queue(m, FIFO_WORDS, self.input, self.output)
        m.d.sync += self.room.eq(FIFO_WORDS - words.level)
        return m


class ReceiveFifo(wiring.Component):
    """Holds words of one reply at a time, so that `waiting` and `ended` tell where it stops."""

    input: In(WORDS)
    output: Out(WORDS)
    waiting: Out(FIFO_COUNT)
    ended: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        _queue(m, FIFO_WORDS - SKID_WORDS, self.input, self.output, enable=~self.ended)

        put, taken = self.input.valid & self.input.ready, self.output.valid & self.output.ready
        with m.If(put != taken):
            m.d.sync += self.waiting.eq(Mux(put, self.waiting + 1, self.waiting - 1))
        with m.If(put & self.input.p.last):
            m.d.sync += self.ended.eq(1)
        with m.If(taken & self.output.p.last):
            m.d.sync += self.ended.eq(0)
        return m
