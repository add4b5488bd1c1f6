"""The firmware's server over a simulator, so that a PC can stand in for a board."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from spikeloom.core.errors import InputError
from spikeloom_fw import listeners
from spikeloom_fw.driver import Driver
from spikeloom_fw.errors import FirmwareError
from spikeloom_fw.listeners import SerialListener, TcpListener
from spikeloom_fw.packets import COUNTER_NAMES, COUNTERS
from spikeloom_fw.server import Server

from . import simulator_port
from .address import SIMULATORS, Address, parse_address
from .device import packet_bytes
from .errors import LinkError
from .serial_channel import SerialChannel
from .tokens import TOKEN_VARIABLE, environment_token, read_token

DEFAULT_LISTEN = "tcp://127.0.0.1"
READY_BYTES = 64 << 20


def _listening_address(url: str, token: bytes | None) -> Address:
    if not url.strip().lower().startswith(("tcp://", "serial://")):
        raise InputError(f"A server listens on tcp://HOST[:PORT] or serial://PORT, not on {url}.")
    address = parse_address(url)
    if address.scheme == "tcp":
        try:
            listeners.check_token(address.place, token)
        except FirmwareError as error:
            raise InputError(f"{error} Give a long random one by --token-file or {TOKEN_VARIABLE}.") from None
    return address


def open_listener(url: str, token: bytes | None = None) -> tuple[TcpListener | SerialListener, Address]:
    """A listener and its address, with the port filled in if it was given as 0."""
    address = _listening_address(url, token)
    try:
        if address.scheme == "serial":
            return SerialListener(partial(SerialChannel, address.place, address.baud)), address
        listener = TcpListener(address.place, address.port, token)
    except OSError as error:
        raise LinkError(
            f"Cannot serve on {address}: {error.strerror or error}. Check the port's name."
        ) from None
    except FirmwareError as error:
        raise LinkError(str(error)) from None
    return listener, replace(address, port=listener.socket.getsockname()[1])


def serve(
    device: str = "twin",
    listen: str | Sequence[str] = DEFAULT_LISTEN,
    token_file: str | Path | None = None,
    memory_mb: int | None = None,
) -> None:
    """Serve a simulator until interrupted. Prints each address once it is ready.

    Args:
        device: twin or rtl.
        listen: One or more of tcp://HOST[:PORT] and serial://PORT[?baud=N]. The default port is 7453.
        token_file: A file with the token that TCP clients must have; needed off loopback.
            Default: the variable SPIKELOOM_TOKEN.
        memory_mb: Memory for data sets. A larger set goes through in pieces.
    """
    simulator = parse_address(device)
    if simulator.scheme not in SIMULATORS:
        raise InputError(f"A server runs over twin or rtl, not {simulator}.")
    if memory_mb is not None and not 1 <= memory_mb <= 4095:
        raise InputError(f"The store has 1 to 4095 MB, not {memory_mb}.")
    token = read_token(Path(token_file)) if token_file else environment_token()
    urls = [listen] if isinstance(listen, str) else listen
    for url in urls:
        _listening_address(url, token)
    # The simulator is compiled before any port opens, so that no client waits for it.
    driver = Driver(simulator_port(simulator))
    driver.call(packet_bytes([COUNTERS]), 2 * len(COUNTER_NAMES))
    if memory_mb:
        driver.port.memory_bytes = memory_mb << 20
    # A board's store is ready before the first upload; fresh pages here would cost more than the link does.
    driver.port.write_memory(0, memoryview(bytes(min(READY_BYTES, driver.port.memory_bytes))))
    opened = [open_listener(url, token) for url in urls]
    for _, address in opened:
        print(f"Serving {simulator} on {address}", flush=True)
    listeners.serve(Server(driver), [listener for listener, _ in opened])
