"""Writes a board's Vivado project and, where there is a Vivado, builds the overlay."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from spikeloom.board.folder import rebuilding
from spikeloom.core import ownership
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.files import PathLike
from spikeloom.core.progress import say
from spikeloom_fw.packets import LANES, engine_id
from spikeloom_overlay.boards import BOARDS
from spikeloom_overlay.boards.project import SCRIPT, project_files

FORMAT = 1
MANIFEST, BITSTREAM, HANDOFF = "build.json", "spikeloom.bit", "spikeloom.hwh"
FAILURE, LOG = "failure.txt", "build.log"
VIVADO_SCRATCH = (FAILURE, LOG, "project", "reports")
VIVADO_ARGUMENTS = ("-mode", "batch", "-source", SCRIPT)
LANE_COUNTS = (8, 16, 32, 64, 128)
SLOWEST_MHZ, FASTEST_MHZ = 10, 250


@dataclass(frozen=True)
class Build:
    folder: Path
    bitstream: Path | None  # None when no Vivado was found


def build(
    board: str,
    out: PathLike,
    *,
    clock_mhz: float = 100,
    lanes: int = LANES,
    vivado: PathLike | None = None,
    overwrite: bool = False,
) -> Build:
    """Build the bitstream. Without Vivado, write a folder that builds elsewhere with one command.

    Args:
        board: pynq-z1, pynq-z2, kv260 or zcu104.
        out: The build folder.
        clock_mhz: The engine's clock. The board takes it from the bitstream.
        lanes: 8 to 128. The built-in tasks are sized for 128.
        vivado: Vivado's program. Default: the one on PATH or under XILINX_VIVADO.
        overwrite: Replace the build that the folder holds, once the new one has a bitstream.
    """
    name, folder = _board_name(board), Path(out)
    if not SLOWEST_MHZ <= clock_mhz <= FASTEST_MHZ:
        raise InputError(f"The clock is {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {clock_mhz:g}.")
    if lanes not in LANE_COUNTS:
        raise InputError(f"The engine has 8, 16, 32, 64 or 128 lanes, not {lanes}.")
    program = _find_vivado(vivado)
    if not overwrite:
        _refuse_to_replace(folder)
    files = _project(folder, name, lanes, clock_mhz)
    with rebuilding(folder, files, (BITSTREAM, HANDOFF), VIVADO_SCRATCH):
        if program:
            (folder / FAILURE).unlink(missing_ok=True)
            _run_vivado(program, folder)
            return Build(folder, folder / BITSTREAM)
        say(
            f"Vivado was not found, so there is no bitstream yet. Copy {folder} to a machine that has it, "
            f"and in that folder run:\n    vivado {' '.join(VIVADO_ARGUMENTS)}"
        )
        return Build(folder, None)


def _board_name(board: str) -> str:
    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower())).removeprefix("pynq")

    for name in BOARDS:
        if plain(name) == plain(board):
            return name
    raise InputError(f"There is no board {board!r}. The boards are {', '.join(BOARDS)}.")


def _find_vivado(named: PathLike | None) -> str | None:
    """`which` also finds vivado.bat on Windows."""
    found = shutil.which(named or "vivado")
    if named and not found:
        raise InputError(f"There is no program {named}. Name Vivado's bin/vivado, or bin/vivado.bat.")
    if not found and (root := os.environ.get("XILINX_VIVADO")):
        found = shutil.which("vivado", path=Path(root, "bin"))
    return found and str(Path(found).absolute())


def _refuse_to_replace(folder: Path) -> None:
    if (folder / BITSTREAM).exists():
        raise InputError(f"{folder} holds a bitstream. Choose another folder, or pass --overwrite.")
    if folder.is_dir() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds other files. Choose another folder, or pass --overwrite.")


def _project(folder: Path, name: str, lanes: int, clock_mhz: float) -> dict[str, str]:
    from spikeloom_overlay.top import overlay_verilog

    ownership.refuse_foreign(folder, [MANIFEST, BITSTREAM])  # before the wait
    say(f"Writing the Verilog of {lanes} lanes.")
    files = project_files(BOARDS[name], overlay_verilog(lanes, clock_mhz), clock_mhz)
    manifest = {
        "format": FORMAT,
        "board": name,
        "lanes": lanes,
        "clock_mhz": clock_mhz,
        "engine_id": engine_id(lanes),
        "base_address": BOARDS[name].base_address,
    }
    return {MANIFEST: json.dumps(manifest, indent=2) + "\n"} | files


def _run_vivado(program: str, folder: Path) -> None:
    log, failure = folder / LOG, folder / FAILURE
    say(f"Running Vivado, which takes a while. Its output goes to {log}")
    with log.open("wb") as output:
        done = subprocess.run(
            [program, *VIVADO_ARGUMENTS], cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    if failure.exists():
        raise SpikeloomError(failure.read_text(encoding="utf-8", errors="replace").strip())
    if done.returncode or not (folder / BITSTREAM).exists():
        lines = log.read_text(encoding="utf-8", errors="replace").splitlines()
        cause = next((line for line in lines if line.startswith("ERROR")), "It left no bitstream.")
        raise SpikeloomError(f"Vivado failed. {cause}\nAll its output is in {log}")
