"""The board's service: `python -m spikeloom_fw.service`, under either interpreter.

With the argument `load` it only loads the bitstream, which CPython does on MicroPython's behalf.
"""

import os
import sys

from . import board
from .channels import TerminalChannel
from .driver import Driver
from .errors import FirmwareError
from .listeners import SerialListener, TcpListener, serve
from .lock import EngineLock, board_lock_path
from .power import board_sampler
from .server import Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _listeners(settings: "dict[str, Any]") -> "list[TcpListener | SerialListener]":
    with open(settings["token"], "rb") as file:
        token = file.read().strip()
    listeners: list[TcpListener | SerialListener] = [TcpListener(settings["host"], settings["port"], token)]
    if settings["serial"]:
        listeners.append(SerialListener(lambda: TerminalChannel(settings["serial"], settings["baud"])))
    return listeners


def run(load_only: bool = False) -> None:
    """Open the engine and serve it."""
    settings = board.read_settings()
    settings["dma"] &= not load_only
    lock = EngineLock(board_lock_path())
    lock.acquire()
    try:
        port = board.open_port(settings)
    finally:
        lock.release()
    if load_only:
        port.close()
        return
    print(
        f"{port.lanes} lanes at {port.clock_mhz:g} MHz; a store of {port.memory_bytes >> 20} MB",
        file=sys.stderr,
    )
    listeners = _listeners(settings)
    server = Server(Driver(port, board_sampler()), lock)
    if os.getenv("NOTIFY_SOCKET"):  # so that `systemctl start` returns when the server works, or fails
        os.system("systemd-notify --ready")
    serve(server, listeners)


def main() -> None:
    """Run, and turn an expected failure into one line for the journal."""
    try:
        run(load_only=sys.argv[1:] == ["load"])
    except (FirmwareError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
