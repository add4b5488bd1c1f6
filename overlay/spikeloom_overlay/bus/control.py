"""The registers that are not the DMA's: identity, clock, soft reset, route, window and the FIFOs."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikeloom_fw import registers as reg

from .axi_lite import answer_reads, flags, is_written
from .signatures import BOUNDS, FIFO_COUNT, REGISTER_BUS, WORDS


class Control(wiring.Component):
    bus: In(REGISTER_BUS)
    resetting: In(1)
    reset_request: Out(1)
    route: Out(1)
    bounds: Out(BOUNDS)
    send: Out(WORDS)
    room: In(FIFO_COUNT)
    receive: In(WORDS)
    waiting: In(FIFO_COUNT)
    ended: In(1)

    def __init__(self, identity: int, clock_khz: int) -> None:
        super().__init__()
        self.identity, self.clock_khz = identity, clock_khz

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bus, send, receive = self.bus, self.send, self.receive
        clock_count = Signal(32, reset_less=True)
        overrun, underrun = Signal(), Signal()

        m.d.sync += clock_count.eq(clock_count + 1)
        m.d.comb += self.reset_request.eq(is_written(bus, reg.RESET) & bus.write_data[0])
        with m.If(is_written(bus, reg.ROUTE)):
            m.d.sync += self.route.eq(bus.write_data[0])
        low, high = self.bounds.start[:26], self.bounds.start[26:]
        with m.If(is_written(bus, reg.MEMORY_ADDRESS)):
            m.d.sync += low.eq(bus.write_data[6:])
        with m.If(is_written(bus, reg.MEMORY_ADDRESS_HIGH)):
            m.d.sync += high.eq(bus.write_data)
        with m.If(is_written(bus, reg.MEMORY_WORDS)):
            m.d.sync += self.bounds.words.eq(bus.write_data)

        m.d.comb += [
            send.valid.eq(is_written(bus, reg.FIFO_SEND) | is_written(bus, reg.FIFO_SEND_LAST)),
            send.p.data.eq(bus.write_data),
            send.p.last.eq(bus.write_offset == reg.FIFO_SEND_LAST),
            receive.ready.eq(bus.read & (bus.read_offset == reg.FIFO_RECEIVE)),
        ]
        with m.If(send.valid & ~send.ready):
            m.d.sync += overrun.eq(1)
        with m.If(receive.ready & ~receive.valid):
            m.d.sync += underrun.eq(1)

        fifo_status = (
            self.room << reg.FIFO_ROOM_SHIFT
            | self.waiting << reg.FIFO_WAITING_SHIFT
            | flags({reg.FIFO_ENDED: self.ended, reg.FIFO_OVERRUN: overrun, reg.FIFO_UNDERRUN: underrun})
        )
        answer_reads(
            m,
            bus,
            {
                reg.ID: self.identity,
                reg.RESET: self.resetting,
                reg.CLOCK_COUNT: clock_count,
                reg.CLOCK_KHZ: self.clock_khz,
                reg.ROUTE: self.route,
                reg.MEMORY_ADDRESS: Cat(Const(0, 6), low),
                reg.MEMORY_ADDRESS_HIGH: high,
                reg.MEMORY_WORDS: self.bounds.words,
                reg.FIFO_STATUS: fifo_status,
                reg.FIFO_RECEIVE: Mux(receive.valid, receive.p.data, 0),
            },
        )
        return m
