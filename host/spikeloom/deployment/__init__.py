"""Installing the firmware and the overlay on a board, and removing them."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spikeloom.board.manifest import BITSTREAM, HANDOFF, absence, read_manifest
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.core.progress import say
from spikeloom.link.address import Address, parse_address
from spikeloom.link.tokens import read_token, save_token, token_path
from spikeloom_fw.protocol import DEFAULT_BAUD
from spikeloom_overlay.boards import BOARDS, Board

from .plan import Installation, Target, script
from .ssh import SshHost

RUNTIMES = ("cpython", "micropython")
MICROPYTHON_STORE_MB = 64
EVERY_ADDRESS = "tcp://0.0.0.0"
_PLAIN_PATH = r"(/[\w.+-]+)+"  # these go into shell scripts and a systemd unit unquoted


def deploy(
    host: str,
    build: PathLike = "build",
    *,
    runtime: str = "cpython",
    micropython: PathLike | None = None,
    serial: bool = False,
    serial_port: str | None = None,
    baud: int = DEFAULT_BAUD,
    dma: bool = True,
    listen: str = EVERY_ADDRESS,
    memory_mb: int | None = None,
    root: str = "/",
    ssh: Sequence[str] = (),
    dry_run: bool = False,
) -> str:
    """Install the firmware and the overlay on a board by ssh, and return its device URL.

    Args:
        host: The board's login, such as xilinx@192.168.2.99.
        build: The folder that `spikeloom board build` filled.
        runtime: The interpreter that runs the server: cpython or micropython.
        micropython: A MicroPython executable built for the board, to copy there.
        serial: Also serve on the board's USB serial port, which is taken from its login shell.
        serial_port: The same on another port of the board, such as /dev/ttyUSB0.
        baud: The serial port's rate.
        dma: Without it, packets go through the register FIFO.
        listen: Where the board listens: tcp://ADDRESS[:PORT].
        memory_mb: The board's memory for data sets. A larger set goes through in pieces.
        root: Install under this folder of the board, without sudo, and start nothing.
        ssh: Arguments for ssh.
        dry_run: Only show the steps.
    """
    remote, target, address = SshHost(host, ssh), _target(root), parse_address(listen)
    board = _board_of(Path(build), dry_run)
    serial_port = serial_port or (board.usb_serial if serial else None)
    for wrong, message in (
        (runtime not in RUNTIMES, f"The runtime is cpython or micropython, not {runtime!r}."),
        (address.scheme != "tcp" or not address.port, "--listen is tcp://ADDRESS[:PORT]; see also --serial."),
        (
            micropython and not Path(micropython).is_file(),
            f"There is no MicroPython executable {micropython}.",
        ),
        (serial_port and not re.fullmatch("/dev" + _PLAIN_PATH, serial_port), "A serial port is /dev/NAME."),
        (baud <= 0, "The baud rate is a positive number."),
        (memory_mb is not None and not 1 <= memory_mb <= 1024, "The store has 1 to 1024 MB."),
    ):
        if wrong:
            raise InputError(message)
    memory_mb = memory_mb or (MICROPYTHON_STORE_MB if runtime == "micropython" else None)
    server: dict[str, Any] = {
        "base_address": board.base_address,
        "dma": dma,
        "memory_bytes": memory_mb and memory_mb << 20,
    }
    server |= {"host": address.place, "port": address.port, "serial": serial_port, "baud": baud}
    plan = Installation(target, Path(build), board, runtime, micropython, server)
    if dry_run:
        names = "".join(f"#   {name}\n" for name in [*plan.sources(), *plan.written(b"")])
        unit = "".join(f"#   {line}\n" for line in plan.unit_text().splitlines())
        return f"# Copy to {host} by ssh:\n{names}# The unit:\n{unit}# Run as root:\n{script(plan.steps())}"
    aliases = remote.names()
    known = token_path(aliases[0])
    token = read_token(known) if known.exists() else secrets.token_hex(32).encode()
    for alias in aliases:  # first, so that the board never has a token that this PC lacks
        save_token(alias, token)
    files = {name: path.read_bytes() for name, path in plan.sources().items()} | plan.written(token)
    remote.run(script(plan.steps()), files, as_root=not target.root)
    return str(Address("tcp", aliases[0], address.port))


def undeploy(host: str, *, root: str = "/", ssh: Sequence[str] = (), dry_run: bool = False) -> str:
    """Remove all that `deploy` installed, on both sides; with `dry_run`, only return the steps."""
    remote, target = SshHost(host, ssh), _target(root)
    steps = script(target.removal())
    if dry_run:
        return f"# Run as root on {host}:\n{steps}"
    remote.run(steps, {}, as_root=not target.root)
    for name in remote.names():
        token_path(name).unlink(missing_ok=True)
    return f"Removed from {host}."


def _target(root: str) -> Target:
    root = root.rstrip("/")
    if root and not re.fullmatch(_PLAIN_PATH, root):
        raise InputError("--root is an absolute path on the board, of letters, digits and . _ + - only.")
    return Target(root, live=not root)


def _board_of(folder: Path, dry_run: bool) -> Board:
    """The board that a build folder is for."""
    if dry_run and (cause := absence(folder, BITSTREAM, HANDOFF)):
        say(cause)
        if absence(folder):
            say("These would be the steps for a PYNQ-Z2.")
            return BOARDS["pynq-z2"]
    manifest = read_manifest(folder)
    if manifest["board"] not in BOARDS:
        raise InputError(
            f"{folder} is for a {manifest['board']}, which is loaded by `spikeloom board flash`."
        )
    if not dry_run and (cause := absence(folder, BITSTREAM, HANDOFF)):
        raise InputError(cause)
    return replace(BOARDS[manifest["board"]], base_address=manifest["base_address"])
