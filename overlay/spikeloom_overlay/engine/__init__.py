"""The engine: a SIMD processor between two streams. See docs/datasheet.md."""

from functools import cache
from typing import Any

from amaranth import Module, Mux, ResetInserter
from amaranth.lib import stream
from amaranth.lib.wiring import Component, In, Out, connect, flipped

from .. import isa
from .datapath import Datapath
from .encoder import Encoder
from .lane import Group, Lane, SplitLane
from .library import Copy, copy, module_verilog
from .parts import GROUP_LANES, TAGGED_WORD, WORD, register
from .repeater import Repeater
from .scanner import SCANNED, Scanner
from .sequencer import Sequencer
from .streams import Streams

__all__ = ["WORD", "Engine", "library_verilog"]


class Engine(Component):
    """Its Verilog needs `library_verilog()` beside it."""

    input: In(stream.Signature(WORD))
    output: Out(stream.Signature(TAGGED_WORD))

    def __init__(self, lanes: int) -> None:
        if lanes.bit_count() != 1 or not GROUP_LANES <= lanes <= isa.MAX_LANES:
            raise ValueError(
                f"lanes must be a power of two from {GROUP_LANES} to {isa.MAX_LANES}, not {lanes}"
            )
        super().__init__()
        self.lanes = lanes

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.streams = streams = Streams()
        m.submodules.datapath = datapath = Datapath(self.lanes)
        sequencer, scanner, repeater, encoder = Sequencer(), Scanner(), Repeater(), Encoder()
        between_calls = ResetInserter(~streams.running)
        m.submodules.sequencer = between_calls(sequencer)
        m.submodules.scanner = between_calls(scanner)
        m.submodules.repeater = between_calls(repeater)
        m.submodules.encoder = between_calls(encoder)
        connect(m, flipped(self.input), streams.input)
        connect(m, streams.output, flipped(self.output))

        # The stages before the repeater hear of a stall a cycle late, each from a flip-flop of its own.
        # The slot that they give out meanwhile waits in `skid`.
        fetching, scanning, flowing = (
            copy(m, repeater.advance, name, unless=~streams.running)
            for name in ("fetching", "scanning", "flowing")
        )
        skid = register(SCANNED)
        m.d.comb += repeater.input.eq(Mux(flowing, scanner.output, skid))
        m.d.sync += skid.eq(repeater.input)

        slot = repeater.event.slot
        m.d.comb += [
            sequencer.program_port.addr.eq(streams.instruction_address),
            sequencer.program_port.data.eq(streams.instruction),
            sequencer.program_port.en.eq(streams.instruction_valid),
            sequencer.input_port.addr.eq(slot.i.dest),
            sequencer.input_port.data.eq(streams.word),
            sequencer.input_port.en.eq(repeater.take & (slot.i.op == isa.Op.READ)),
            sequencer.sum_port.addr.eq(datapath.total_dest),
            sequencer.sum_port.data.eq(datapath.total),
            sequencer.sum_port.en.eq(datapath.total_valid),
            sequencer.running.eq(streams.running),
            sequencer.entry.eq(streams.entry),
            sequencer.advance.eq(fetching & scanner.ready),
            scanner.advance.eq(scanning),
            scanner.valid_in.eq(sequencer.valid),
            scanner.slot_in.eq(sequencer.slot),
            scanner.shape.eq(sequencer.shape),
            scanner.write.eq(Mux(encoder.planes.groups, encoder.planes, datapath.planes)),
            *(each.tick.eq(streams.tick) for each in (repeater, encoder)),
            *(each.word.eq(streams.word) for each in (repeater, encoder)),
            *(each.ended.eq(streams.ended) for each in (repeater, encoder)),
            repeater.encoder_busy.eq(encoder.busy),
            repeater.encoder_starved.eq(encoder.starved),
            encoder.start.eq(repeater.encodes),
            encoder.slot.eq(slot),
            datapath.issued.eq(repeater.issued),
            datapath.event.eq(repeater.event),
            streams.take.eq(repeater.take | encoder.take),
            streams.hungry.eq(repeater.hungry | encoder.hungry),
            streams.fetch.eq(repeater.fetch),
            streams.fetch_words.eq(slot.c),
            repeater.may_fetch.eq(streams.may_fetch),
            repeater.owed.eq(streams.owed),
            streams.stop.eq(repeater.stop),
            streams.status.eq(repeater.status),
            streams.result.eq(datapath.output),
            streams.result_to.eq(datapath.output_to),
            streams.result_valid.eq(datapath.output_valid),
            streams.activity.eq(datapath.activity),
        ]
        return m


@cache
def library_verilog(*, split_multipliers: bool = False) -> str:
    """The modules that the engine instantiates."""
    lane = module_verilog(Lane, SplitLane if split_multipliers else Lane)
    return lane + module_verilog(Group) + module_verilog(Copy)
