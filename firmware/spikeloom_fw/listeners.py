"""Runs a server: accepts TCP clients, keeps a serial port open, and gives each a thread."""

import _thread
import socket
import time

from .channels import SocketChannel
from .errors import FirmwareError
from .server import TICK_SECONDS, Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .channels import Channel

MAX_CONNECTIONS = 8
MAX_WAITING = 128  # in the kernel's queue
MIN_TOKEN_BYTES = 16


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach an address. Any other name counts as reachable."""
    parts = host.split(".")
    return host in ("localhost", "::1") or (
        len(parts) == 4 and parts[0] == "127" and "".join(parts).isdigit()
    )


def check_token(host: str, token: "bytes | None") -> None:
    """Refuse to serve the network with no token, or to serve at all with one that could be guessed."""
    if token is None and not is_loopback(host):
        raise FirmwareError(f"Other machines can reach {host}, so the server needs a token.")
    if token is not None and len(token) < MIN_TOKEN_BYTES:
        raise FirmwareError(f"A token has at least {MIN_TOKEN_BYTES} characters.")


class TcpListener:
    """A listening socket, bound at once so that its errors come before serving starts."""

    def __init__(self, host: str, port: int, token: "bytes | None" = None) -> None:
        check_token(host, token)
        self._token = token
        self._connections = 0
        self._counting = _thread.allocate_lock()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.socket = socket.socket(family, socket.SOCK_STREAM)
        try:
            if not hasattr(
                socket, "SO_EXCLUSIVEADDRUSE"
            ):  # on Windows this would let two servers share a port
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.socket.bind(socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][-1])
            self.socket.listen(MAX_WAITING)
        except OSError as error:
            self.socket.close()
            raise FirmwareError(f"Cannot listen on {host}:{port} ({error}). Try another port.") from None
        self.socket.settimeout(TICK_SECONDS)

    def run(self, server: Server) -> None:
        """Accept clients until the server stops."""
        while not server.stopping:
            if self._is_full():  # the rest wait in the kernel's queue
                time.sleep(TICK_SECONDS / 10)
                continue
            try:
                channel = SocketChannel(self.socket.accept()[0])
            except OSError:  # nobody came, or they left again
                continue
            self._count(1)
            _thread.start_new_thread(self._attend, (server, channel))
        self.socket.close()

    def _attend(self, server: Server, channel: "Channel") -> None:
        try:
            server.attend(channel, self._token, crowded=self._is_full)
        finally:
            self._count(-1)

    def _is_full(self) -> bool:
        return self._connections >= MAX_CONNECTIONS

    def _count(self, change: int) -> None:
        with self._counting:
            self._connections += change


class SerialListener:
    """A serial port, opened again if it goes away. The cable is its access control."""

    def __init__(self, open_channel: "Callable[[], Channel]") -> None:
        self._open = open_channel
        self._channel: Channel | None = open_channel()

    def run(self, server: Server) -> None:
        """Attend the port until the server stops."""
        while not server.stopping:
            try:
                server.attend(self._channel or self._open(), permanent=True)
            except (OSError, FirmwareError, MemoryError):
                pass  # the client will ask again
            self._channel = None
            if not server.stopping:
                time.sleep(TICK_SECONDS)


def serve(server: Server, listeners: "list[TcpListener | SerialListener]") -> None:
    """Serve until `server.stopping` is set or the process is interrupted."""
    for listener in listeners:
        _thread.start_new_thread(listener.run, (server,))
    try:
        while not server.stopping:
            time.sleep(TICK_SECONDS)
            server.pulse()
    finally:
        server.stopping = True
