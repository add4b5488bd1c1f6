"""Streams of bytes for the link: a TCP connection, and a Linux serial port."""

import errno
import os
import select
import socket

from .clock import now
from .errors import FirmwareError
from .protocol import LEASE_SECONDS

_IPPROTO_TCP, _TCP_NODELAY = 6, 1  # MicroPython has no names for them


def timed_out(error: OSError) -> bool:
    """Whether a socket's call only ran out of time. CPython gives that no number."""
    return error.errno in (None, errno.EAGAIN, errno.ETIMEDOUT)


class Channel:
    """Both methods raise OSError once the stream is broken."""

    def read(self, size: int, seconds: float) -> bytes:
        """Up to `size` bytes, as soon as there are any; none after `seconds`."""
        raise NotImplementedError

    def write(self, data: bytes) -> None:
        """Send all of `data`."""
        count = self.write_some(data)
        if count == len(data):
            return
        rest = memoryview(data)[count:]
        deadline = now() + LEASE_SECONDS
        while len(rest):
            if count := self.write_some(rest):
                rest = rest[count:]
                deadline = now() + LEASE_SECONDS
            elif now() > deadline:
                raise OSError(errno.EIO, "the other side has stopped reading")

    def write_some(self, data: "bytes | memoryview") -> int:
        """Send what can go within a short wait, and return how many bytes that was."""
        raise NotImplementedError

    def close(self) -> None:
        """Close the stream."""
        raise NotImplementedError


class SocketChannel(Channel):
    """A connected TCP socket."""

    def __init__(self, connected: socket.socket) -> None:
        connected.setsockopt(_IPPROTO_TCP, _TCP_NODELAY, 1)
        self._socket = connected
        self._seconds = 1.0
        connected.settimeout(self._seconds)

    def read(self, size: int, seconds: float) -> bytes:
        if seconds != self._seconds:
            self._seconds = seconds
            self._socket.settimeout(seconds)
        try:
            data = self._socket.recv(size)
        except OSError as error:
            if timed_out(error):
                return b""
            raise
        if not data:
            raise OSError(errno.ECONNRESET, "the connection was closed")
        return data

    def write_some(self, data: "bytes | memoryview") -> int:
        try:
            return self._socket.send(data)
        except OSError as error:
            if timed_out(error):
                return 0
            raise

    def close(self) -> None:
        self._socket.close()


class TerminalChannel(Channel):
    """A serial port on the board, where there is no pyserial."""

    def __init__(self, path: str, baud: int) -> None:
        if "'" in path:
            raise FirmwareError(f"{path} is no serial port.")
        # stty does the same for both interpreters. With min and time 0, a read takes only what has come.
        if os.system(f"stty -F '{path}' {int(baud)} raw -echo -iexten -crtscts clocal cs8 min 0 time 0"):
            raise FirmwareError(f"Cannot set {path} to {baud} baud. Check the port's name and the rate.")
        self._file = open(path, "r+b", 0)  # noqa: SIM115 - `close` closes it
        self._poll = select.poll()
        self._poll.register(self._file, select.POLLIN)

    def read(self, size: int, seconds: float) -> bytes:
        if not self._poll.poll(int(seconds * 1000)):
            return b""
        data = self._file.read(size)
        if not data:
            raise OSError(errno.EIO, "the serial port has gone")
        return data

    def write_some(self, data: "bytes | memoryview") -> int:
        return self._file.write(data) or 0  # with no flow control, a UART always drains

    def close(self) -> None:
        self._file.close()
