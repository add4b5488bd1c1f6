"""Two AXI masters on one port. Each gets its own ID, by which the responses find their way back."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal, Value


def share_reads(m: Module, masters: Sequence[Any], port: Any) -> None:
    owner = _owner(m, [master.arvalid for master in masters], port.arvalid)
    _requests(m, masters, port, owner, "ar")
    _responses(m, masters, port, "r")


def share_writes(m: Module, masters: Sequence[Any], port: Any) -> None:
    """Write data follows the order of the addresses, so the port changes hands only between bursts."""
    unfinished = Signal(3)  # addresses sent, less last beats sent
    m.d.sync += unfinished.eq(
        unfinished + (port.awvalid & port.awready) - (port.wvalid & port.wready & port.wlast)
    )
    owner = _owner(m, [master.awvalid for master in masters], port.awvalid | unfinished.any())
    _requests(m, masters, port, owner, "aw", "w")
    _responses(m, masters, port, "b")


def _owner(m: Module, asking: Sequence[Value], held: Value) -> Signal:
    owner = Signal()
    with m.If(~held & Mux(owner, asking[0], asking[1])):
        m.d.sync += owner.eq(~owner)
    return owner


def _requests(m: Module, masters: Sequence[Any], port: Any, owner: Signal, *channels: str) -> None:
    for name in port.signature.members:
        if name.startswith(channels):
            first, second, shared = (getattr(each, name) for each in (*masters, port))
            if name in ("arid", "awid"):
                m.d.comb += shared.eq(owner)
            elif name.endswith("ready"):
                m.d.comb += [first.eq(shared & ~owner), second.eq(shared & owner)]
            else:
                m.d.comb += shared.eq(Mux(owner, second, first))


def _responses(m: Module, masters: Sequence[Any], port: Any, channel: str) -> None:
    owner, valid = getattr(port, channel + "id"), getattr(port, channel + "valid")
    for name in port.signature.members:
        if name.startswith(channel):
            first, second, shared = (getattr(each, name) for each in (*masters, port))
            if name.endswith("ready"):
                m.d.comb += shared.eq(Mux(valid & owner, second, first))
            elif name.endswith("valid"):
                m.d.comb += [first.eq(shared & ~owner), second.eq(shared & owner)]
            else:
                m.d.comb += [first.eq(shared), second.eq(shared)]
