"""The Verilog that is both simulated and built: the engine in its shell, under standard AXI port names."""

from typing import Any

from amaranth import ClockDomain, Module, Signal
from amaranth.back import verilog

from spikeloom_fw.packets import LANES, engine_id

from .bus.shell import Shell

TOP = "spikeloom"


def overlay_verilog(lanes: int = LANES, clock_mhz: float = 100) -> str:
    from .engine import Engine, library_verilog

    return shell_verilog(Engine(lanes), lanes, clock_mhz) + library_verilog()


def shell_verilog(engine: Any, lanes: int, clock_mhz: float = 100) -> str:
    """The top module around any component that has the engine's two streams."""
    shell = Shell(engine, identity=engine_id(lanes), clock_khz=round(clock_mhz * 1000))
    # Vivado finds the two AXI interfaces by their port names; these attributes tie the clock to them.
    aclk = Signal(
        attrs={
            "X_INTERFACE_INFO": "xilinx.com:signal:clock:1.0 aclk CLK",
            "X_INTERFACE_PARAMETER": "ASSOCIATED_BUSIF s_axi:m_axi, ASSOCIATED_RESET aresetn",
        }
    )
    aresetn = Signal()

    m = Module()
    m.domains.sync = sync = ClockDomain()
    in_reset = Signal(init=1, reset_less=True)  # here, since the processor's reset block is far away
    m.d.sync += in_reset.eq(~aresetn)
    m.d.comb += [sync.clk.eq(aclk), sync.rst.eq(in_reset)]
    m.submodules.shell = shell

    ports = [aclk, aresetn]
    for (interface, name), _, signal in shell.signature.flatten(shell):
        signal.name = f"{'s' if interface == 'registers' else 'm'}_axi_{name}"
        ports.append(signal)
    return verilog.convert(m, name=TOP, ports=ports, emit_src=False)
