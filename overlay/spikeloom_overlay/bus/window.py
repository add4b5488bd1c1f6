"""The programs' way into the board's memory: bounds, order, and bursts of one word a beat."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from spikeloom_fw import packets
from spikeloom_fw.registers import DMA_ADDRESS_BITS, MEMORY_WORDS_BITS

from ..isa import FETCH_BITS
from ..memories import Fifo
from .bursts import INCREMENTING, NORMAL_BUFFERABLE
from .signatures import AXI_READ, AXI_WRITE, BOUNDS, BURST_BEATS, TAGGED_WORDS, WORDS

OPEN_BURSTS = 8
FOUR_BYTES = 2  # AxSIZE


class Window(wiring.Component):
    """Takes the engine's output in order, passes the reply on, and does the fetches and stores.

    Reads and writes are never open together, so each sees all that came before it. Nothing outside the
    bounds is touched: a store is dropped, a fetch gives zeros, and the run's status says so. The engine
    fetches no more than its input FIFO holds, so read data is never held up.

    In a paged run the driver is the memory. Each word then goes into the reply after its `to`, and a fetch
    ends that reply.
    """

    input: In(TAGGED_WORDS)
    reply: Out(WORDS)
    fetched: Out(32)
    fetched_valid: Out(1)
    bounds: In(BOUNDS)
    read: Out(AXI_READ)
    write: Out(AXI_WRITE)
    abort: In(1)  # begin no more bursts and see the open ones out; held until `busy` falls
    busy: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, read, write = self.input.p, self.read, self.write
        pointer, first = Signal(MEMORY_WORDS_BITS + 1), Signal(MEMORY_WORDS_BITS)  # its top bit: far outside
        wanted, checking, blank = Signal(FETCH_BITS), Signal(), Signal()
        gathered, sealed, beats = Signal(range(BURST_BEATS + 1)), Signal(), Signal(range(BURST_BEATS + 1))
        open_bursts, writing = Signal(range(OPEN_BURSTS + 1)), Signal()
        address, length, upper_half = Signal(DMA_ADDRESS_BITS - 2), Signal(4), Signal()
        outside, failed, tagged, pausing = Signal(), Signal(), Signal(), Signal()
        data = Fifo(width=32, depth=2 * BURST_BEATS)
        m.submodules.data = ResetInserter(self.abort & (beats == 0))(data)

        direct = self.input.valid & ~word.paged & ~self.abort
        stores = direct & (word.to == packets.TO_WINDOW)
        idle = (wanted == 0) & (gathered == 0)
        may_open = ~read.arvalid & ~write.awvalid & (beats == 0) & ~open_bursts[-1] & ~self.abort
        flushes = may_open & (gathered != 0) & (sealed | ~stores) & (writing | (open_bursts == 0))
        asks = may_open & (wanted != 0) & ~checking & ~blank & (~writing | (open_bursts == 0))
        to_boundary = (BURST_BEATS - pointer[:4])[:5]
        asked = Mux(wanted < to_boundary, wanted[:4], to_boundary)
        closes = Mux(writing, write.bvalid, read.rvalid & read.rlast)
        m.d.sync += open_bursts.eq(open_bursts + (flushes | asks) - closes)
        m.d.comb += self.busy.eq(open_bursts != 0)

        with m.If(read.arready):
            m.d.sync += read.arvalid.eq(0)
        with m.If(write.awready):
            m.d.sync += write.awvalid.eq(0)
        with m.If(write.wvalid & write.wready):
            m.d.sync += [beats.eq(beats - 1), upper_half.eq(~upper_half)]
        with m.If(flushes | asks):
            offset = Mux(gathered, first, pointer)
            m.d.sync += [address.eq(Cat(offset[:4], self.bounds.start + offset[4:])), writing.eq(flushes)]
        with m.If(flushes):
            m.d.sync += [write.awvalid.eq(1), length.eq(gathered - 1), beats.eq(gathered)]
            m.d.sync += [gathered.eq(0), sealed.eq(0), upper_half.eq(first[0])]
        with m.If(asks):
            m.d.sync += [read.arvalid.eq(1), length.eq(asked - 1)]
            m.d.sync += [pointer.eq(pointer + asked), wanted.eq(wanted - asked)]
        for axi, channel in ((read, "ar"), (write, "aw")):
            fixed = {"size": FOUR_BYTES, "burst": INCREMENTING, "cache": NORMAL_BUFFERABLE}
            for name, value in (fixed | {"addr": Cat(Const(0, 2), address), "len": length}).items():
                m.d.comb += getattr(axi, channel + name).eq(value)
        m.d.comb += [
            write.wvalid.eq(beats != 0),
            write.wlast.eq(beats == 1),
            write.wdata.eq(data.r_data.replicate(2)),
            write.wstrb.eq(Mux(upper_half, 0xF0, 0x0F)),
            data.r_en.eq(write.wvalid & write.wready),
            data.w_data.eq(word.data),
            write.bready.eq(1),
            read.rready.eq(1),
        ]
        with m.If(read.rvalid & read.rresp[1] | write.bvalid & write.bresp[1]):
            m.d.sync += failed.eq(1)

        self._receive(m, asks, pointer[0])
        m.d.sync += checking.eq(0)
        with m.If(checking):
            m.d.sync += blank.eq(pointer + wanted > self.bounds.words)
        with m.Elif(blank & (wanted != 0) & (open_bursts == 0)):
            m.d.sync += [self.fetched.eq(0), self.fetched_valid.eq(1), wanted.eq(wanted - 1)]
            m.d.sync += [outside.eq(1), pointer[-1].eq(1)]

        with m.If(word.paged):
            self._page(m, tagged, pausing)
        with m.Elif(word.to == packets.TO_REPLY):
            status = Mux(outside, packets.OUTSIDE_WINDOW, packets.MEMORY_FAILED)
            passes = ~word.last | idle & ~self.busy  # the status says that the stores have landed
            m.d.comb += [
                self.reply.p.data.eq(word.data),
                self.reply.p.last.eq(word.last),
                self.reply.valid.eq(self.input.valid & passes),
                self.input.ready.eq(self.reply.ready & passes),
            ]
            with m.If(word.last & (outside | failed)):
                m.d.comb += self.reply.p.data[:4].eq(status)
            with m.If(word.last & self.input.valid & self.input.ready):
                m.d.sync += [outside.eq(0), failed.eq(0), pointer.eq(0)]
        with m.Elif(stores & ~sealed & data.w_rdy & (wanted == 0)):
            m.d.comb += self.input.ready.eq(1)
            with m.If(pointer < self.bounds.words):
                m.d.comb += data.w_en.eq(1)
                m.d.sync += [gathered.eq(gathered + 1), sealed.eq(pointer[:4].all()), pointer.eq(pointer + 1)]
                m.d.sync += first.eq(Mux(gathered, first, pointer))
            with m.Else():
                m.d.sync += outside.eq(1)
        with m.Elif(direct & ~stores & idle):
            m.d.comb += self.input.ready.eq(1)
            with m.If(word.to == packets.TO_POINTER):
                m.d.sync += pointer.eq(
                    Cat(word.data[:MEMORY_WORDS_BITS], word.data[MEMORY_WORDS_BITS:].any())
                )
            with m.Else():
                m.d.sync += [wanted.eq(word.data), checking.eq(1)]

        with m.If(self.abort):
            m.d.sync += [each.eq(0) for each in (pointer, wanted, gathered, sealed, outside, failed)]
            m.d.sync += [each.eq(0) for each in (tagged, pausing, self.fetched_valid)]
        return m

    def _receive(self, m: Module, asks: Value, starts_in_upper_half: Value) -> None:
        """A beat's word lies in the half of the bus that its address names."""
        read, halves = self.read, Signal(OPEN_BURSTS)
        newest, oldest, flipped = Signal(range(OPEN_BURSTS)), Signal(range(OPEN_BURSTS)), Signal()
        with m.If(asks):
            m.d.sync += [halves.bit_select(newest, 1).eq(starts_in_upper_half), newest.eq(newest + 1)]
        with m.If(read.rvalid):
            m.d.sync += [flipped.eq(~flipped & ~read.rlast), oldest.eq(oldest + read.rlast)]
        half = halves.bit_select(oldest, 1) ^ flipped
        m.d.sync += [self.fetched.eq(read.rdata.word_select(half, 32)), self.fetched_valid.eq(read.rvalid)]

    def _page(self, m: Module, tagged: Signal, pausing: Signal) -> None:
        word, reply = self.input.p, self.reply
        pauses = (word.to == packets.TO_FETCH) & word.data[:FETCH_BITS].any()
        m.d.comb += [reply.valid.eq(self.input.valid), reply.p.last.eq(word.last | pausing)]
        with m.If(pausing):
            m.d.comb += [reply.p.data.eq(packets.STATUS | packets.FETCHING), self.input.ready.eq(reply.ready)]
        with m.Elif(tagged | word.last):
            m.d.comb += [reply.p.data.eq(word.data), self.input.ready.eq(reply.ready & ~pauses)]
        with m.Else():
            m.d.comb += reply.p.data.eq(word.to)
        with m.If(reply.valid & reply.ready):
            m.d.sync += [tagged.eq(~tagged & ~reply.p.last), pausing.eq(tagged & pauses)]


class ClosedWindow(Window):
    """What a `Window` of no words does, without its bursts: for a board that has no memory."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, wanted, owing, outside = self.input.p, Signal(FETCH_BITS), Signal(), Signal()
        m.d.comb += self.fetched_valid.eq(owing)
        with m.If(owing):
            m.d.sync += [wanted.eq(wanted - 1), owing.eq(wanted != 1), outside.eq(1)]
        with m.Elif(word.paged):
            self._page(m, Signal(name="tagged"), Signal(name="pausing"))
        with m.Elif(word.to == packets.TO_REPLY):
            m.d.comb += [
                self.reply.payload.eq(Cat(word.data, word.last)),
                self.reply.valid.eq(self.input.valid),
            ]
            m.d.comb += self.input.ready.eq(self.reply.ready)
            with m.If(word.last & outside):
                m.d.comb += self.reply.p.data[:4].eq(packets.OUTSIDE_WINDOW)
            with m.If(word.last & self.input.valid & self.reply.ready):
                m.d.sync += outside.eq(0)
        with m.Else():
            m.d.comb += self.input.ready.eq(1)
            with m.If(self.input.valid & (word.to == packets.TO_FETCH)):
                m.d.sync += [wanted.eq(word.data), owing.eq(word.data[:FETCH_BITS].any())]
            with m.If(self.input.valid & (word.to == packets.TO_WINDOW)):
                m.d.sync += outside.eq(1)
        return m
