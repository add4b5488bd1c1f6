"""Synthesise the whole overlay for a Zynq-7020, and print its fit, logic delay and largest fan-outs."""

import json
import re
from collections import Counter
from pathlib import Path

from spikeloom_fw.packets import LANES
from spikeloom_overlay.boards.ecp5 import start
from spikeloom_overlay.boards.project import expected_counts
from spikeloom_overlay.top import TOP, overlay_verilog

FOLDER = Path("build/fit")
DEVICE = {"LUT": 53_200, "flip-flops": 106_400, "DSP48E1": 220, "RAMB36": 140}
LIMITS = {"LUT": 0.7 * 53_200, "DSP48E1": 200, "RAMB36": 138}
MAX_DELAY_NS = 4.5
MAX_FAN_OUT = 600  # cells on one net. Those of an engine-wide signal lie all over the chip
# What each of Yosys's cells takes of the device. A LUT RAM or shift register takes whole LUTs.
COSTS = {
    r"LUT\d|INV|SRL.*": ("LUT", 1),
    r"RAM(32|64)M|RAM128X1D|RAM256X1S": ("LUT", 4),
    r"RAM(32|64)X1D|RAM128X1S": ("LUT", 2),
    r"RAM(32|64)X1S": ("LUT", 1),
    r"FD.E": ("flip-flops", 1),
    r"DSP48E1": ("DSP48E1", 1),
    r"RAMB36E1": ("RAMB36", 1),
    r"RAMB18E1": ("RAMB36", 0.5),
    r"CARRY4|MUXF\d|BUFG": ("LUT", 0),
}
CANARY = f"""module {TOP}(input clk, input [63:0] a, b, output reg [63:0] y);
reg [63:0] p, q; always @(posedge clk) begin p <= a; q <= b; y <= p + q; end endmodule"""
# `sta` is silently wrong unless the cells' timing is read again into a clean design.
SCRIPT = f"""read_verilog top.v; synth_xilinx -family xc7 -top {TOP} -flatten -abc9 -noiopad -noclkbuf
setattr -unset keep_hierarchy; setattr -mod -unset keep_hierarchy; flatten; delete t:$scopeinfo
tee -q -o cells.json stat -json; json -compat-int -o netlist.json {TOP}
design -stash netlist; design -copy-from netlist {TOP}
read_verilog -lib -nowb -specify +/xilinx/cells_sim.v; hierarchy -top {TOP}; tee -q -o timing.txt sta"""


def yosys(folder: Path, verilog: str, script: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "top.v").write_text(verilog, encoding="utf-8")
    with (folder / "yosys.log").open("wb") as log:
        if start(["yosys", "-p", script.replace("\n", "; ")], folder, log).wait():
            raise SystemExit(f"Yosys failed: see {log.name}")


def synthesise(folder: Path, verilog: str) -> tuple[dict[str, float], float]:
    """The resources used, and the longest path through logic in nanoseconds."""
    yosys(folder, verilog, SCRIPT)
    timing = (folder / "timing.txt").read_text(encoding="utf-8")
    if "no timing arcs" in timing:
        raise SystemExit(f"Some cells have no timing, so the delay would be wrong: see {folder}/timing.txt")
    used = dict.fromkeys(DEVICE, 0.0)
    cells = json.loads((folder / "cells.json").read_text(encoding="utf-8"))["modules"][f"\\{TOP}"]
    for cell, count in cells["num_cells_by_type"].items():
        ((resource, cost),) = [value for pattern, value in COSTS.items() if re.fullmatch(pattern, cell)]
        used[resource] += cost * count
    return used, int(re.findall(r"Latest arrival time in '.*' is (\d+)", timing)[0]) / 1000


def fan_outs(folder: Path, count: int) -> list[tuple[str, int]]:
    """The nets that drive the most cells, the clock apart."""
    top = json.loads((folder / "netlist.json").read_text(encoding="utf-8"))["modules"][TOP]
    loads = Counter[int]()
    for cell in top["cells"].values():
        inputs = (
            bits for port, bits in cell["connections"].items() if cell["port_directions"][port] == "input"
        )
        loads.update({bit for bits in inputs for bit in bits if isinstance(bit, int)})
    del loads[top["ports"]["aclk"]["bits"][0]]
    nets = sorted(top["netnames"].items(), key=lambda net: ("$" in net[0], len(net[1]["bits"]), len(net[0])))
    return [
        (next(name for name, net in nets if bit in net["bits"]), n) for bit, n in loads.most_common(count)
    ]


def main() -> None:
    if not 2 < (adder := synthesise(FOLDER / "canary", CANARY)[1]) < 4:
        raise SystemExit(f"A 64-bit adder takes about 3 ns, not {adder}: the timing analysis is broken.")
    used, delay = synthesise(FOLDER, overlay_verilog())
    print("| Zynq-7020, 128 lanes | used | available | share |\n|---|---|---|---|")
    for resource, count in used.items():
        print(f"| {resource} | {count:,g} | {DEVICE[resource]:,} | {count / DEVICE[resource]:.0%} |")
    print(f"| logic delay, without routing | {delay:.2f} ns | | |")
    largest = fan_outs(FOLDER, 5)
    print(
        "\n| net | cells that it drives |\n|---|---|", *(f"| `{net}` | {n} |" for net, n in largest), sep="\n"
    )
    over = [name for name, limit in LIMITS.items() if used[name] > limit] + ["delay"] * (delay > MAX_DELAY_NS)
    over += ["fan-out"] * (largest[0][1] > MAX_FAN_OUT)
    halves, least, most = expected_counts(LANES).values()
    if 2 * used["RAMB36"] != halves or not least <= used["DSP48E1"] <= most:
        raise SystemExit("Vivado's build would refuse these counts: see `expected_counts`.")
    if over:
        raise SystemExit(f"Over budget: {', '.join(over)}.")


if __name__ == "__main__":
    main()
