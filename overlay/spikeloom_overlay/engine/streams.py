"""The two streams: commands in, replies out, program loading and the counters."""

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.wiring import Component, In, Out

from spikeloom_fw import packets

from .. import isa
from ..memories import BufferedFifo
from .datapath import ACTIVITY, INCREMENTS
from .parts import INSTRUCTION, TAGGED_WORD, WORD, delayed, register

FILL_CYCLES = 8  # from the command word to the first instruction's repeat stage
OUTPUT_DEPTH = 64  # half of it is kept for the sums that are still in the pipeline when work pauses
COUNTER_BITS = 48


class Streams(Component):
    """Work pauses while it lacks a word or the output is full, so `cycles` never depends on the bus."""

    input: In(stream.Signature(WORD))
    output: Out(stream.Signature(TAGGED_WORD))

    running: Out(1)
    tick: Out(1)
    entry: Out(range(isa.PROGRAM_SIZE))
    word: Out(32)
    ended: Out(1)
    hungry: In(1)
    take: In(1)
    may_fetch: Out(1)
    owed: Out(isa.FETCH_BITS)
    fetch: In(1)
    fetch_words: In(isa.FETCH_BITS)
    stop: In(1)
    status: In(3)
    result: In(32)
    result_to: In(2)
    result_valid: In(1)
    activity: In(INCREMENTS)

    instruction: Out(INSTRUCTION)
    instruction_address: Out(range(isa.PROGRAM_SIZE))
    instruction_valid: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.inbox = inbox = BufferedFifo(width=WORD.size, depth=5)
        m.submodules.outbox = outbox = BufferedFifo(width=TAGGED_WORD.size, depth=OUTPUT_DEPTH + 1)
        m.d.comb += [
            inbox.w_data.eq(self.input.payload),
            inbox.w_en.eq(self.input.valid),
            self.input.ready.eq(inbox.w_rdy),
        ]
        m.d.comb += [
            self.output.payload.eq(outbox.r_data),
            self.output.valid.eq(outbox.r_rdy),
            outbox.r_en.eq(self.output.ready),
        ]
        head, room = WORD(inbox.r_data), delayed(m, outbox.level < OUTPUT_DEPTH // 2, reset=True)
        reply, replying, fetched = register(TAGGED_WORD), Signal(), Signal()
        status, count, counting, clearing = register(3), register(5), Signal(), Signal()
        parts = register(32 * isa.INSTRUCTION_WORDS)
        counters = {name: register(COUNTER_BITS, name) for name in packets.COUNTER_NAMES}

        m.d.comb += [
            outbox.w_data.eq(reply),
            outbox.w_en.eq(replying),
            self.word.eq(head.data),
            self.entry.eq(head.data),
            self.tick.eq(self.running & room & (inbox.r_rdy | self.ended | ~self.hungry)),
            self.may_fetch.eq(self.ended | fetched),
            self.instruction.eq(parts),
            inbox.r_en.eq(self.take),
        ]
        m.d.sync += [reply.data.eq(self.result), reply.last.eq(0), replying.eq(self.result_valid)]
        m.d.sync += [reply.to.eq(Mux(self.result_valid, self.result_to, 0)), self.instruction_valid.eq(0)]
        # Fetched words follow the packet's through the same input, and are counted instead of marked.
        with m.If(inbox.r_en & inbox.r_rdy):
            m.d.sync += [
                self.ended.eq(Mux(fetched, self.owed == 1, head.last)),
                self.owed.eq(self.owed - fetched),
            ]
        with m.If(self.fetch & self.fetch_words.any()):
            m.d.sync += [fetched.eq(1), self.ended.eq(0), self.owed.eq(self.owed + self.fetch_words)]
        with m.If(self.instruction_valid):
            m.d.sync += self.instruction_address.eq(self.instruction_address + 1)

        with m.FSM():
            with m.State("command"):
                m.d.comb += inbox.r_en.eq(room)
                m.d.sync += [count.eq(0), status.eq(packets.OK), self.instruction_address.eq(head.data)]
                m.d.sync += reply.paged.eq(head.data[16:] == packets.RUN_PAGED >> 16)
                with m.If(room & inbox.r_rdy), m.Switch(head.data[16:]):
                    with m.Case(packets.RUN >> 16, packets.RUN_PAGED >> 16):
                        m.d.comb += counting.eq(1)
                        m.d.sync += self.running.eq(1)
                        m.next = "run"
                    with m.Case(packets.PROGRAM >> 16):
                        m.next = "program"
                    with m.Case(packets.COUNTERS >> 16):
                        m.next = "counters"
                    with m.Default():
                        m.d.sync += status.eq(packets.BAD_COMMAND)
                        m.next = "status"
            with m.State("run"):
                m.d.comb += counting.eq(self.tick)
                m.d.sync += status.eq(self.status)
                with m.If(self.stop):
                    m.d.sync += self.running.eq(0)
                    m.next = "drain"
            with m.State("drain"):
                m.d.comb += counting.eq(1)
                m.d.sync += count.eq(count + 1)
                with m.If(count == isa.CALL_CYCLES - FILL_CYCLES - 1):
                    m.next = "status"
            with m.State("program"):
                m.d.comb += inbox.r_en.eq(~self.ended)
                with m.If(self.ended):
                    m.d.sync += status.eq(Mux(count, packets.SHORT_PACKET, packets.OK))
                    m.next = "status"
                with m.Elif(inbox.r_rdy):
                    whole = count == isa.INSTRUCTION_WORDS - 1
                    m.d.sync += [parts.eq(Cat(parts[32:], head.data)), self.instruction_valid.eq(whole)]
                    m.d.sync += count.eq(Mux(whole, 0, count + 1))
            with m.State("counters"):
                halves = Array(half for each in counters.values() for half in (each[:32], each[32:]))
                m.d.sync += [reply.data.eq(halves[count[:4]]), replying.eq(self.ended), count.eq(count + 1)]
                with m.If(~self.ended):
                    m.d.sync += status.eq(packets.LONG_PACKET)
                    m.next = "status"
                with m.Elif(count == len(halves) - 1):
                    m.d.comb += clearing.eq(1)
                    m.next = "status"
            with m.State("status"):
                m.d.comb += inbox.r_en.eq(~self.ended)  # drop what the packet has left
                with m.If(self.ended):
                    m.d.sync += [reply.data.eq(packets.STATUS | status), reply.last.eq(1), replying.eq(1)]
                    m.d.sync += fetched.eq(0)
                    m.next = "command"

        events = dict(zip(ACTIVITY, self.activity, strict=True))
        events |= {
            "cycles": delayed(m, counting, reset=True),
            "stalls": delayed(m, self.running & ~self.tick, reset=True),
        }
        cleared = Signal(init=1)  # so the reset need not reach the counters themselves
        m.d.sync += cleared.eq(clearing)
        for name, counter in counters.items():
            with m.If(cleared):
                m.d.sync += counter.eq(0)
            with m.Else():
                m.d.sync += counter.eq(counter + events[name])
        return m
