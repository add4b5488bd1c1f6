"""The buses, wired around anything that has the engine's two streams."""

from functools import reduce
from operator import or_
from typing import Any

from amaranth import Module, ResetInserter
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from spikeloom_fw import registers as reg

from .arbiter import share_reads, share_writes
from .axi_lite import AxiLiteBridge
from .control import Control
from .dma_channel import DmaChannel
from .dma_reader import DmaReader
from .dma_writer import DmaWriter
from .fifos import ReceiveFifo, SendFifo
from .reset import SoftReset
from .signatures import AXI_LITE, AXI_READ, AXI_WRITE
from .window import Window


class Shell(wiring.Component):
    """
    registers -> Control ---+                                              +--> Control -> registers
                            +-> SendFifo -> engine -> Window -> ReceiveFifo +
    memory -> DmaReader ----+       ^                  | ^                 +--> DmaWriter -> memory
                                    +---- fetched -----+ +--> memory
    """

    registers: In(AXI_LITE)
    memory_read: Out(AXI_READ)
    memory_write: Out(AXI_WRITE)

    def __init__(self, engine: Any, *, identity: int, clock_khz: int) -> None:
        super().__init__()
        self.engine, self.identity, self.clock_khz = engine, identity, clock_khz

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.reset = reset = SoftReset()
        resetting = reset.buses
        soft = ResetInserter(resetting)
        # The blocks that face AXI are spared the soft reset: a transaction, once begun, must be finished.
        m.submodules.bridge = bridge = AxiLiteBridge()
        m.submodules.reader = reader = DmaReader()
        m.submodules.writer = writer = DmaWriter()
        m.submodules.window = window = Window()
        m.submodules.control = control = soft(Control(self.identity, self.clock_khz))
        m.submodules.send_channel = send_channel = soft(DmaChannel(reg.DMA_SEND))
        m.submodules.receive_channel = receive_channel = soft(DmaChannel(reg.DMA_RECEIVE))
        m.submodules.send_fifo = send_fifo = soft(SendFifo())
        m.submodules.receive_fifo = receive_fifo = soft(ReceiveFifo())
        m.submodules.engine = engine = reset.holding(m, self.engine)

        connect(m, flipped(self.registers), bridge.axi)
        share_reads(m, [reader.axi, window.read], self.memory_read)
        share_writes(m, [writer.axi, window.write], self.memory_write)
        connect(m, send_channel.transfer, reader.transfer)
        connect(m, receive_channel.transfer, writer.transfer)
        connect(m, send_fifo.output, engine.input)
        connect(m, engine.output, window.input)
        connect(m, window.reply, receive_fifo.input)
        m.d.comb += [window.bounds.eq(control.bounds), window.abort.eq(resetting)]

        blocks = [control, send_channel, receive_channel]
        for block in blocks:
            connect(m, bridge.bus, block.bus)
            m.d.comb += block.resetting.eq(resetting)
        m.d.comb += bridge.bus.read_data.eq(reduce(or_, (block.bus.read_data for block in blocks)))
        requested = reduce(or_, (block.reset_request for block in blocks))
        busy = reader.transfer.busy | writer.transfer.busy | window.busy
        m.d.comb += [reset.request.eq(requested), reset.busy.eq(busy)]

        def attach(source: Any, sink: Any, told_room: Any, told_reply: Any) -> None:
            connect(m, source, send_fifo.input)
            connect(m, receive_fifo.output, sink)
            m.d.comb += [
                told_room.room.eq(send_fifo.room),
                told_reply.waiting.eq(receive_fifo.waiting),
                told_reply.ended.eq(receive_fifo.ended),
            ]

        with m.If(control.route == reg.ROUTE_DMA):
            attach(reader.output, writer.input, reader, writer)
        with m.Else():
            attach(control.send, control.receive, control, control)
        with m.If(window.fetched_valid):  # only after the packet's end, when neither of those is sending
            m.d.comb += [send_fifo.input.valid.eq(1), send_fifo.input.p.data.eq(window.fetched)]
        return m
