"""The bridge, wired around anything that has the engine's two streams."""

from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib.wiring import Component, In, Out, connect

from ..bus.control import Control
from ..bus.fifos import ReceiveFifo, SendFifo
from ..bus.reset import SoftReset
from ..bus.window import ClosedWindow
from .bridge import UARTS, UartBridge


class UartShell(Component):
    """UartBridge -> Control -> SendFifo -> engine -> ClosedWindow -> ReceiveFifo -> Control

    There is no memory, so there is no DMA and the window stays closed. Paged runs stand in for it.
    """

    receive: In(UARTS, init=-1)
    transmit: Out(UARTS, init=-1)
    busy: Out(1)

    def __init__(self, engine: Any, *, identity: int, clock_khz: int, baud: int) -> None:
        super().__init__()
        self.engine, self.identity, self.clock_khz, self.baud = engine, identity, clock_khz, baud

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reset = reset = SoftReset()
        soft = ResetInserter(reset.buses)
        m.submodules.bridge = bridge = UartBridge(self.baud / (1000 * self.clock_khz))
        m.submodules.control = control = soft(Control(self.identity, self.clock_khz))
        m.submodules.send_fifo = send_fifo = soft(SendFifo())
        m.submodules.receive_fifo = receive_fifo = soft(ReceiveFifo())
        m.submodules.window = window = soft(ClosedWindow())
        m.submodules.engine = engine = reset.holding(m, self.engine)

        connect(m, bridge.bus, control.bus)
        connect(m, control.send, send_fifo.input)
        connect(m, send_fifo.output, engine.input)
        connect(m, engine.output, window.input)
        connect(m, window.reply, receive_fifo.input)
        connect(m, receive_fifo.output, control.receive)
        m.d.comb += [
            bridge.receive.eq(self.receive),
            self.transmit.eq(bridge.transmit),
            self.busy.eq(bridge.busy),
            reset.request.eq(control.reset_request),
            control.resetting.eq(reset.buses),
            control.room.eq(send_fifo.room),
            control.waiting.eq(receive_fifo.waiting),
            control.ended.eq(receive_fifo.ended),
        ]
        with m.If(window.fetched_valid):  # the zeros that a fetch outside the window gives
            m.d.comb += [send_fifo.input.valid.eq(1), send_fifo.input.p.data.eq(0)]
        return m
