"""Frames in and out: the escapes, the CRC, and a buffer each way."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.crc.catalog import CRC32_ETHERNET
from amaranth.lib.wiring import Component, In, Out

from spikeloom_fw.bridge import BUFFER_BYTES, END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE

from ..memories import block_ram

ADDRESS = range(BUFFER_BYTES)
CRC_BYTES = 4


class Deframer(Component):
    """Keeps a frame of whole words whose CRC is right. While it is `full` it hears nothing."""

    byte: In(8)
    valid: In(1)
    restart: In(1)  # drop what has come of a frame
    full: Out(1)
    size: Out(ADDRESS)  # with the CRC
    address: In(ADDRESS)
    data: Out(8)  # two cycles after its address
    release: In(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.buffer = buffer = block_ram(8, BUFFER_BYTES)
        m.submodules.crc = crc = CRC32_ETHERNET(data_width=8).create()
        read, write = buffer.read_port(), buffer.write_port()
        escaped, spoilt, plain, stores, ends = Signal(), Signal(init=1), Signal(8), Signal(), Signal()
        heard = self.valid & ~self.full

        m.d.comb += [read.addr.eq(self.address), write.addr.eq(self.size), write.data.eq(plain)]
        m.d.comb += [write.en.eq(stores), crc.data.eq(plain), crc.valid.eq(stores), crc.start.eq(ends)]
        m.d.sync += [
            self.data.eq(read.data),
            plain.eq(Mux(escaped, Mux(self.byte == ESCAPED_END, END, ESCAPE), self.byte)),
            stores.eq(heard & (self.byte != END) & (self.byte != ESCAPE)),
            ends.eq(heard & (self.byte == END)),
        ]
        matches = Signal()
        m.d.sync += matches.eq(crc.match_detected & (self.size[:2] == 0) & (self.size > CRC_BYTES))
        with m.If(heard):
            m.d.sync += escaped.eq(self.byte == ESCAPE)
        with m.If(stores):
            m.d.sync += [self.size.eq(self.size + 1), spoilt.eq(spoilt | self.size.all())]
        with m.If(ends):
            m.d.sync += [spoilt.eq(0), self.full.eq(matches & ~spoilt)]
            with m.If(~matches | spoilt):
                m.d.sync += self.size.eq(0)
        with m.If(self.restart | self.valid & self.full):
            m.d.sync += spoilt.eq(1)
        with m.If(self.release):
            m.d.sync += [self.full.eq(0), self.size.eq(0)]
        return m


class Framer(Component):
    """Sends the bytes that were put since `clear`, as often as it is asked to."""

    clear: In(1)
    byte: In(8)
    put: In(1)
    send: In(1)
    empty: In(1)  # with `send`: a frame of no bytes instead
    busy: Out(1)
    output: Out(stream.Signature(8))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.buffer = buffer = block_ram(8, BUFFER_BYTES)
        m.submodules.crc = crc = CRC32_ETHERNET(data_width=8).create()
        read, write, output = buffer.read_port(), buffer.write_port(), self.output
        stored, left, checked, byte = Signal(8), Signal(ADDRESS), Signal(range(CRC_BYTES + 1)), Signal(8)

        m.d.comb += [write.data.eq(self.byte), write.en.eq(self.put), crc.data.eq(stored)]
        m.d.sync += [write.addr.eq(Mux(self.clear, 0, write.addr + self.put)), stored.eq(read.data)]

        def offer(value: Any, then: Any) -> None:
            with m.If(~output.valid):
                m.d.sync += [output.payload.eq(value), output.valid.eq(1)]
                m.next = then

        with m.If(output.ready):
            m.d.sync += output.valid.eq(0)
        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [read.addr.eq(0), checked.eq(0), left.eq(Mux(self.empty, 0, write.addr))]
                with m.If(self.send):
                    m.next = "begin"
            with m.State("begin"):
                offer(END, "choose")
            with m.State("choose"):
                with m.If(left != 0):
                    m.d.comb += crc.valid.eq(1)
                    m.d.sync += [byte.eq(stored), left.eq(left - 1), read.addr.eq(read.addr + 1)]
                    m.next = "byte"
                with m.Elif(checked != CRC_BYTES):
                    m.d.sync += [byte.eq(crc.crc.word_select(checked[:2], 8)), checked.eq(checked + 1)]
                    m.next = "byte"
                with m.Else():
                    offer(END, "idle")
            with m.State("byte"):
                with m.If((byte == END) | (byte == ESCAPE)):
                    offer(ESCAPE, "escaped")
                with m.Else():
                    offer(byte, "fetch")
            with m.State("escaped"):
                offer(Mux(byte == END, ESCAPED_END, ESCAPED_ESCAPE), "fetch")
            with m.State("fetch"):  # the buffer takes two cycles
                m.next = "choose"
        m.d.comb += self.busy.eq(~fsm.ongoing("idle"))
        return m
