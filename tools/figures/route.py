"""Build the ULX3S's bitstream as a user does, and print its fit, clock and CPU time: route [LANES...]"""

import json
import os
import sys
from pathlib import Path

import spikeloom
from spikeloom_overlay.boards import ecp5

from .seeded import print_table

FOLDER = Path("build/route")
CELLS = {
    "LUTs": "TRELLIS_COMB",
    "flip-flops": "TRELLIS_FF",
    "block RAMs": "DP16KD",
    "multipliers": "MULT18X18D",
}


def row(lanes: int) -> list[str]:
    before = sum(os.times()[:4])
    folder = spikeloom.build(ecp5.NAME, FOLDER / str(lanes), lanes=lanes, overwrite=True).folder
    minutes = (sum(os.times()[:4]) - before) / 60
    report, manifest = (
        json.loads((folder / name).read_text("utf-8")) for name in (ecp5.REPORT, "build.json")
    )
    used = ("{used:,} of {available:,}".format(**report["utilization"][cell]) for cell in CELLS.values())
    return [
        str(lanes),
        *used,
        f"{manifest['clock_mhz']:g} MHz",
        f"{manifest['routed_mhz']} MHz",
        f"{minutes:.0f} min",
    ]


def main(*lanes: str) -> None:
    print_table(["lanes", *CELLS, "clock", "routed", "CPU time"], map(row, map(int, lanes or [ecp5.LANES])))


if __name__ == "__main__":
    main(*sys.argv[1:])
