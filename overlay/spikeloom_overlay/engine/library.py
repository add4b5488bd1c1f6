"""Modules that are elaborated once and instantiated many times, which saves every tool minutes."""

from typing import Any

from amaranth import ClockSignal, Const, Instance, Module, Value
from amaranth.back import verilog
from amaranth.lib.wiring import Component, In, Out


class Copy(Component):
    """A flip-flop that can be set."""

    d: In(1)
    set: In(1)
    q: Out(1, init=1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.sync += self.q.eq(self.d)
        with m.If(self.set):
            m.d.sync += self.q.eq(1)
        return m


def module_verilog(kind: type[Component], body: type[Component] | None = None) -> str:
    """The module that `instantiate` names for a `kind`. Another `body` with its ports may fill it."""
    return verilog.convert((body or kind)(), name=_module_name(kind), emit_src=False)


def instantiate(m: Module, kind: type[Component], name: str, *, keep: bool = False) -> Any:
    """The ports of a library module. With `keep`, synthesis does not merge its instances' flip-flops."""
    component = kind()
    component._MustUse__silence = True  # only its signature is used
    ports = {
        f"{'i' if member.flow == In else 'o'}_{path[0]}": Value.cast(signal)
        for path, member, signal in component.signature.flatten(component)
    }
    kept = {"a_keep_hierarchy": "yes"} if keep else {}
    m.submodules[name] = Instance(_module_name(kind), i_clk=ClockSignal(), i_rst=Const(0), **ports, **kept)
    return component


def copy(m: Module, value: Value, name: str, *, unless: Value) -> Value:
    """A bit a cycle later, or else 1, in a flip-flop that can lie beside what it drives."""
    ports = instantiate(m, Copy, name, keep=True)
    m.d.comb += [ports.d.eq(value), ports.set.eq(unless)]
    return ports.q


def _module_name(kind: type[Component]) -> str:
    return f"spikeloom_{kind.__name__.lower()}"
