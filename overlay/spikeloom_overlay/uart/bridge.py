"""Checked requests from several UARTs, turned into register accesses."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib.wiring import Component, In, Out, connect

from spikeloom_fw import bridge
from spikeloom_fw import registers as reg

from ..bus.signatures import REGISTER_BUS
from .frames import CRC_BYTES, Deframer, Framer
from .line import Receiver, Transmitter

UARTS = 2
ACCESS_CYCLES = 4  # one for each byte of a word


class UartBridge(Component):
    """It listens to the UART that last began a frame, and answers only there."""

    receive: In(UARTS, init=-1)
    transmit: Out(UARTS, init=-1)
    bus: Out(REGISTER_BUS)
    busy: Out(1)

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.request = request = Deframer()
        m.submodules.reply = reply = Framer()
        m.submodules.transmitter = transmitter = Transmitter(self.rate)
        receivers = [Receiver(self.rate) for _ in range(UARTS)]
        source, answered = Signal(range(UARTS)), Signal(range(UARTS))

        connect(m, reply.output, transmitter.input)
        m.d.comb += self.busy.eq(request.full)
        m.d.sync += [
            request.byte.eq(Array(each.byte for each in receivers)[source]),
            request.valid.eq(Array(each.valid for each in receivers)[source]),
            request.restart.eq(0),
        ]
        for number, receiver in enumerate(receivers):
            m.submodules[f"receiver{number}"] = receiver
            m.d.comb += receiver.pin.eq(self.receive[number])
            m.d.sync += self.transmit[number].eq(transmitter.pin | (answered != number))
            with m.If(receiver.valid & (receiver.byte == bridge.END) & (source != number) & ~request.full):
                m.d.sync += [source.eq(number), request.restart.eq(1)]
                m.d.sync += [request.byte.eq(bridge.END), request.valid.eq(1)]
        self._serve(m, request, reply, source, answered)
        return m

    def _serve(self, m: Module, request: Deframer, reply: Framer, source: Signal, answered: Signal) -> None:
        bus, header, word = self.bus, Signal(32), Signal(32)
        owner, claimed, repeated = Signal.like(source), Signal(), Signal()
        count, to_write = Signal(range(2 * ACCESS_CYCLES)), Signal(range(bridge.BUFFER_BYTES // 4))
        to_collect, waited = Signal(range(reg.FIFO_WORDS + 1)), Signal(range(bridge.WAIT_CYCLES + 1))

        def has(value: Signal, flag: int) -> Any:
            return (value & flag).any()

        def take_word(then: str) -> None:
            """The request's next word, into `word`."""
            m.d.sync += [count.eq(count + 1), word.eq(Cat(word[8:], request.data))]
            with m.If(count < ACCESS_CYCLES):
                m.d.sync += request.address.eq(request.address + 1)
            with m.If(count == ACCESS_CYCLES + 1):
                m.d.sync += count.eq(0)
                m.next = then

        def give_word(then: str) -> None:
            """`word` into the reply."""
            m.d.comb += reply.put.eq(1)
            m.d.sync += [count.eq(count + 1), word.eq(word[8:])]
            with m.If(count == ACCESS_CYCLES - 1):
                m.d.sync += count.eq(0)
                m.next = then

        value = Signal(32)
        waiting = value[reg.FIFO_WAITING_SHIFT :][: len(to_collect)]
        m.d.comb += [reply.byte.eq(word), bus.write_data.eq(word)]
        m.d.sync += [bus.write.eq(0), bus.read.eq(0), value.eq(bus.read_data)]
        with m.FSM():
            with m.State("listen"):
                m.d.sync += [request.address.eq(0), waited.eq(0)]
                m.d.sync += to_write.eq(request.size[2:] - 1 - CRC_BYTES // 4)
                with m.If(request.full):
                    m.next = "header"
            with m.State("header"):
                take_word("compare")
            with m.State("compare"):
                m.d.sync += repeated.eq(claimed & (owner == source) & (word == header))
                m.next = "admit"
            with m.State("admit"):
                m.d.sync += answered.eq(source)
                m.d.sync += reply.empty.eq(~has(word, bridge.CLAIM) & ~(claimed & (owner == source)))
                with m.If(repeated | ~has(word, bridge.CLAIM) & ~(claimed & (owner == source))):
                    m.next = "send"
                with m.Else():
                    m.d.comb += reply.clear.eq(1)
                    m.d.sync += [header.eq(word), owner.eq(source), claimed.eq(1)]
                    m.next = "echo"
            with m.State("echo"):
                give_word("next")
            with m.State("next"):
                m.d.sync += bus.read_offset.eq(Mux(has(header, bridge.COLLECT), reg.FIFO_STATUS, header[:8]))
                with m.If(to_write != 0):
                    m.next = "data"
                with m.Else():
                    m.next = "settle"
            with m.State("data"):
                take_word("write")
            with m.State("write"):
                is_last = has(header, bridge.LAST) & (to_write == 1)
                m.d.sync += bus.write_offset.eq(Mux(is_last, reg.FIFO_SEND_LAST, header[:8]))
                m.d.sync += [bus.write.eq(1), to_write.eq(to_write - 1)]
                m.next = "next"
            with m.State("settle"):  # until the registers show the last write
                m.d.sync += count.eq(count + 1)
                with m.If(count.all()):
                    m.next = "read"
            with m.State("read"):
                m.d.sync += [word.eq(value), to_collect.eq(waiting), waited.eq(waited + 1)]
                with m.If(
                    ~has(header, bridge.WAIT) | has(value, reg.FIFO_ENDED) | waiting[-2:].any() | waited[-1]
                ):
                    m.next = "limit"
            with m.State("limit"):
                m.d.sync += bus.read_offset.eq(reg.FIFO_RECEIVE)
                with m.If(~has(header, bridge.COLLECT)):
                    m.d.sync += to_collect.eq(0)
                with m.Elif(to_collect > bridge.MOST_WORDS):
                    m.d.sync += to_collect.eq(bridge.MOST_WORDS)
                m.next = "give"
            with m.State("give"):
                give_word("collect")
            with m.State("collect"):
                with m.If(to_collect != 0):
                    m.d.sync += [word.eq(value), bus.read.eq(1), to_collect.eq(to_collect - 1)]
                    m.next = "give"
                with m.Else():
                    m.next = "send"
            with m.State("send"):
                m.d.comb += reply.send.eq(1)
                m.next = "sending"
            with m.State("sending"), m.If(~reply.busy):
                m.d.comb += request.release.eq(1)
                m.next = "listen"
