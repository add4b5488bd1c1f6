"""Builds a board's overlay: a Zynq's by Vivado, if there is one, and the ULX3S's by open tools."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spikeloom.board import ulx3s
from spikeloom.board.folder import rebuilding
from spikeloom.board.manifest import BITSTREAM, HANDOFF, MANIFEST, manifest_text
from spikeloom.core import ownership
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.extras import need
from spikeloom.core.files import PathLike
from spikeloom.core.progress import say
from spikeloom_fw.packets import LANES
from spikeloom_overlay.boards import BOARD_NAMES, BOARDS, ecp5
from spikeloom_overlay.boards.project import SCRIPT, project_files

FAILURE, LOG = "failure.txt", "build.log"
VIVADO_SCRATCH = (FAILURE, LOG, "project", "reports")
VIVADO_ARGUMENTS = ("-mode", "batch", "-source", SCRIPT)
LANE_COUNTS = (8, 16, 32, 64, 128)
SLOWEST_MHZ, CLOCK_MHZ, FASTEST_MHZ = 10, 100, 250


@dataclass(frozen=True)
class Build:
    folder: Path
    bitstream: Path | None  # None when no Vivado was found


def build(
    board: str,
    out: PathLike = "build",
    *,
    clock_mhz: float | None = None,
    lanes: int | None = None,
    vivado: PathLike | None = None,
    overwrite: bool = False,
) -> Build:
    """Build the bitstream. For a Zynq with no Vivado, write a folder that builds elsewhere with one command.

    Args:
        board: pynq-z1, pynq-z2, kv260, zcu104 or ulx3s.
        out: The build folder.
        clock_mhz: The engine's clock. The board takes it from the bitstream. Default: 100, or 75 on a ULX3S.
        lanes: 8 to 128. Default: 128, or 32 on a ULX3S.
        vivado: Vivado's program. Default: the one on PATH or under XILINX_VIVADO.
        overwrite: Replace the build that the folder holds, once the new one has a bitstream.
    """
    name, folder = _board_name(board), Path(out)
    is_ulx3s = name == ecp5.NAME
    lanes = lanes if lanes is not None else ecp5.LANES if is_ulx3s else LANES
    clock_mhz = clock_mhz if clock_mhz is not None else ecp5.CLOCK_MHZ if is_ulx3s else CLOCK_MHZ
    if not SLOWEST_MHZ <= clock_mhz <= FASTEST_MHZ:
        raise InputError(f"The clock is {SLOWEST_MHZ} to {FASTEST_MHZ} MHz, not {clock_mhz:g}.")
    if lanes not in LANE_COUNTS:
        raise InputError(f"The engine has 8, 16, 32, 64 or 128 lanes, not {lanes}.")
    if is_ulx3s:
        _check_ulx3s(lanes, clock_mhz, vivado)
    program = _find_vivado(vivado)
    if not overwrite:
        _refuse_to_replace(folder)
    ownership.refuse_foreign(folder, [MANIFEST, BITSTREAM])  # before the wait
    say(f"Writing the Verilog of {lanes} lanes.")
    if is_ulx3s:
        return _build_for_ulx3s(folder, lanes, ecp5.Pll.below(clock_mhz).mhz)
    return _build_for_zynq(name, folder, lanes, clock_mhz, program)


def _check_ulx3s(lanes: int, clock_mhz: float, vivado: PathLike | None) -> None:
    if lanes > ecp5.MOST_LANES:
        raise InputError(f"A ULX3S has multipliers for {ecp5.MOST_LANES} lanes at most, not {lanes}.")
    if clock_mhz < ecp5.SLOWEST_MHZ:
        raise InputError(f"A ULX3S needs {ecp5.SLOWEST_MHZ} MHz for its UART, not {clock_mhz:g}.")
    if vivado:
        raise InputError("A ULX3S is built with open tools. Leave out --vivado.")
    for package in ecp5.PACKAGES:
        need(package, extra="ulx3s")


def _board_name(board: str) -> str:
    def plain(name: str) -> str:
        return "".join(filter(str.isalnum, name.lower())).removeprefix("pynq")

    for name in BOARD_NAMES:
        if plain(name) == plain(board):
            return name
    raise InputError(f"There is no board {board!r}. The boards are {', '.join(BOARD_NAMES)}.")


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


def _build_for_zynq(name: str, folder: Path, lanes: int, clock_mhz: float, program: str | None) -> Build:
    from spikeloom_overlay.top import overlay_verilog

    board = BOARDS[name]
    files = project_files(board, overlay_verilog(lanes, clock_mhz), lanes, clock_mhz)
    manifest = manifest_text(name, lanes, clock_mhz, base_address=board.base_address)
    with rebuilding(folder, {MANIFEST: manifest} | files, (BITSTREAM, HANDOFF), VIVADO_SCRATCH):
        if program:
            (folder / FAILURE).unlink(missing_ok=True)
            _run_vivado(program, folder)
            return Build(folder, folder / BITSTREAM)
        say(
            f"Vivado was not found, so there is no bitstream yet. Copy {folder} to a machine that has it, "
            f"and in that folder run:\n    vivado {' '.join(VIVADO_ARGUMENTS)}"
        )
        return Build(folder, None)


def _build_for_ulx3s(folder: Path, lanes: int, clock_mhz: float) -> Build:
    manifest = partial(manifest_text, ecp5.NAME, lanes, clock_mhz, base_address=None)
    files = {MANIFEST: manifest()} | ulx3s.project(lanes, clock_mhz)
    with rebuilding(folder, files, (BITSTREAM,), ulx3s.SCRATCH):
        routed_mhz = ulx3s.implement(folder, clock_mhz)
        ownership.write(folder / MANIFEST, manifest(routed_mhz=round(routed_mhz, 1)))
    return Build(folder, folder / BITSTREAM)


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
