"""The text of a build folder: everything that Vivado needs, with no path outside it."""

from importlib.resources import files

from spikeloom_fw.registers import WINDOW_BYTES

from . import Board

SCRIPT = "build.tcl"


def expected_counts(lanes: int) -> dict[str, int]:
    """What synthesis must make of the overlay. A RAMB36 counts as two halves."""
    halves = 2 * (lanes + 4 + 4 + 2)  # rows, program, planes and FIFOs
    # Beside the lanes' there are ten small products, each of which may take LUTs instead.
    return {"ram_halves": halves, "least_dsps": lanes, "most_dsps": lanes + 10}


def project_files(board: Board, verilog: str, lanes: int, clock_mhz: float) -> dict[str, str]:
    settings = {
        "part": board.part,
        "family": board.family,
        "board_part": board.board_part,
        "base_address": f"{board.base_address:#x}",
        "window_bytes": f"{WINDOW_BYTES:#x}",
        "high_memory_bytes": f"{board.high_memory_bytes:#x}",
        "clock_mhz": f"{clock_mhz:g}",
        **expected_counts(lanes),
    }
    heading = "# The clock is in the Verilog too: to change it, run `spikeloom board build` again.\n"
    fixed = {
        name: (files(__package__) / name).read_text(encoding="utf-8") for name in (SCRIPT, "spikeloom.xdc")
    }
    return fixed | {
        "settings.tcl": heading + "".join(f"set {name} {{{value}}}\n" for name, value in settings.items()),
        "spikeloom.v": verilog,
    }
