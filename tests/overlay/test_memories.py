"""Every array says what kind of RAM it is, and nothing relies on what a LUT RAM holds at first."""

import random
import re

import pytest

from spikeloom import selftest
from spikeloom.link import local_device
from spikeloom_overlay.sim.rtl_port import RtlPort
from spikeloom_overlay.sim.verilator import shipped_verilog
from spikeloom_overlay.ulx3s import ulx3s_verilog

ARRAY = re.compile(r"((?:^ *\(\*.*\*\)\n)*) *reg \[(\d+):0\] (\S+) +\[(\d+):0\];", re.M)


def arrays(verilog):
    """Each one's module, name, bits, depth and style."""
    for module in re.findall(r"^module .*?^endmodule", verilog, re.S | re.M):
        for attributes, top_bit, name, last in ARRAY.findall(module):
            style = re.search(r'ram_style = "(\w+)"', attributes)
            yield module, name, int(top_bit) + 1, int(last) + 1, style and style[1]


@pytest.mark.parametrize("top", ["zynq", "ulx3s"])
def test_every_array_has_its_style(top):
    verilog = shipped_verilog(8) if top == "zynq" else ulx3s_verilog(8, 100)
    found = list(arrays(verilog))
    assert len(found) == verilog.count("initial begin") >= 17
    for module, name, _, depth, style in found:
        assert style == ("block" if depth > 128 else "distributed"), name
        if style == "block":  # a read with no clock would force it into LUTs, or Vivado to move a register
            assert not re.search(rf"assign .* = {re.escape(name)} ?\[", module), name


@pytest.mark.full
def test_lut_rams_may_start_with_anything():
    verilog, draw = shipped_verilog(8), random.Random(0)
    for module, name, bits, depth, style in arrays(verilog):
        if style == "distributed":
            module = re.search(
                rf"^{re.escape(module.partition('(')[0])}\(.*?^endmodule", verilog, re.S | re.M
            )[0]
            pattern = rf"(?<=\s)({re.escape(name)} ?\[\d+\]) = \d+'[dh]0+;"
            filled, count = re.subn(
                pattern, lambda at, n=bits: f"{at[1]} = {n}'h{draw.getrandbits(n):x};", module
            )
            assert count == depth, name
            verilog = verilog.replace(module, filled)
    checks = selftest(local_device(RtlPort(8, verilog=verilog)))
    assert [str(check) for check in checks if not check.passed and check.name != "clock"] == []
