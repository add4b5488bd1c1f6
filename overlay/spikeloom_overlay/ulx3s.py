"""The top module for the ULX3S: its pins, a PLL, and the engine behind the UART bridge."""

from typing import Any

from amaranth import Cat, ClockDomain, Const, Instance, Module, Signal
from amaranth.back import verilog
from amaranth.lib.cdc import FFSynchronizer

from spikeloom_fw.bridge import BAUD
from spikeloom_fw.packets import engine_id

from .boards.ecp5 import CRYSTAL_MHZ, PINS, Pll
from .top import TOP
from .uart.shell import UartShell


def ulx3s_verilog(lanes: int, clock_mhz: float) -> str:
    """The clock must be one that `Pll.below` makes."""
    from .engine import Engine, library_verilog

    return uart_verilog(Engine(lanes), lanes, clock_mhz) + library_verilog(split_multipliers=True)


def uart_verilog(engine: Any, lanes: int, clock_mhz: float) -> str:
    """The top module around any component that has the engine's two streams."""
    pins = {name: Signal(name=name) for name in PINS}
    locked = Signal()

    m = Module()
    m.domains.sync = sync = ClockDomain()
    m.submodules.pll = _pll(Pll.below(clock_mhz), pins["clk_25mhz"], sync.clk, locked)
    m.submodules.lock = FFSynchronizer(~locked, sync.rst, init=1, stages=3)
    m.submodules.shell = shell = UartShell(
        engine, identity=engine_id(lanes), clock_khz=round(clock_mhz * 1000), baud=BAUD
    )
    m.d.comb += [
        shell.receive.eq(Cat(pins["ftdi_txd"], pins["wifi_txd"])),
        Cat(pins["ftdi_rxd"], pins["wifi_rxd"]).eq(shell.transmit),
        pins["led0"].eq(locked),
    ]
    m.d.sync += pins["led1"].eq(shell.busy)
    return verilog.convert(m, name=TOP, ports=list(pins.values()), emit_src=False)


def _pll(pll: Pll, crystal: Signal, clock: Signal, locked: Signal) -> Instance:
    """The first output is the feedback, at the crystal's rate; the second is the clock."""
    feedback = Signal()
    idle = ("RST", "STDBY", "PHASESEL0", "PHASESEL1", "PLLWAKESYNC", "ENCLKOP")
    return Instance(
        "EHXPLLL",
        a_FREQUENCY_PIN_CLKI=str(CRYSTAL_MHZ),
        # The loop filter, as Project Trellis's ecppll sets it.
        a_ICP_CURRENT="12",
        a_LPF_RESISTOR="8",
        a_MFG_ENABLE_FILTEROPAMP="1",
        a_MFG_GMCREF_SEL="2",
        p_CLKI_DIV=1,
        p_CLKFB_DIV=1,
        p_FEEDBK_PATH="CLKOP",
        p_CLKOP_ENABLE="ENABLED",
        p_CLKOP_DIV=pll.multiplier,
        p_CLKOP_CPHASE=pll.multiplier - 1,
        p_CLKOS_ENABLE="ENABLED",
        p_CLKOS_DIV=pll.divider,
        p_CLKOS_CPHASE=pll.divider - 1,
        i_CLKI=crystal,
        i_CLKFB=feedback,
        o_CLKOP=feedback,
        o_CLKOS=clock,
        o_LOCK=locked,
        **{f"i_{name}": Const(0) for name in idle},
        **{f"i_{name}": Const(1) for name in ("PHASEDIR", "PHASESTEP", "PHASELOADREG")},
    )
