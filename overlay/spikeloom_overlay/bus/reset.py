"""The soft reset, which reaches the engine through a pipeline."""

from typing import Any

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

LEAST_CYCLES = 4


class SoftReset(wiring.Component):
    """The engine's reset begins and ends a cycle after the buses'. It has a flip-flop of its own, so neither
    crosses the chip, and it also follows the hard reset.
    """

    request: In(1)
    busy: In(1)  # bursts are still open
    buses: Out(1, init=1)
    engine: Out(1, init=1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        recent = Signal(LEAST_CYCLES - 1)
        m.d.sync += [
            recent.eq(Cat(self.request, recent)),
            self.buses.eq(self.request | recent.any() | self.buses & self.busy),
            self.engine.eq(self.buses),
        ]
        return m

    def holding(self, m: Module, engine: Any) -> Any:
        """The engine, in a domain of `m` that has no other reset."""
        m.domains.engine = domain = ClockDomain()
        m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(self.engine)]
        return DomainRenamer("engine")(engine)
