"""The client's side of the protocol: each request is answered once, whatever the link does to it."""

import json
import math
import os
import socket
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

from spikeloom_fw import protocol
from spikeloom_fw.bridge import BITS_PER_BYTE
from spikeloom_fw.channels import Channel, SocketChannel
from spikeloom_fw.errors import FirmwareError
from spikeloom_fw.packets import ENGINE_VERSION
from spikeloom_fw.protocol import FrameReader, encode_frame

from .address import Address
from .errors import BusyError, LinkError, StateLostError
from .serial_channel import SerialChannel
from .tokens import TOKEN_VARIABLE, find_token, token_path

FIRST_CONTACT_SECONDS = 10
HEARTBEAT_SECONDS = protocol.LEASE_SECONDS / 5

STATE_LOST = (
    "{} no longer holds this network: the board restarted, or another program used the engine. "
    "Load the network again."
)
_ADVICE = {
    "tcp": "Check the address, the cable and the server (`spikeloom board deploy` installs it).",
    "serial": "Check the port and the baud rate, and that the board was deployed with --serial, "
    "which takes the port from its login shell.",
}


class Session:
    """A claim on a remote engine, which outlives a broken connection."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.bytes_per_second = address.baud / BITS_PER_BYTE if address.scheme == "serial" else math.inf
        self.facts: dict[str, Any] = {}
        self._client = os.urandom(protocol.CLIENT_BYTES)
        self._process = os.getpid()
        self._channel: Channel | None = None
        self._reader = FrameReader(protocol.MAX_REPLY_BYTES)
        self._number = 0
        # A random start, so that a late reply to an earlier client on the same cable matches nothing.
        self._sequence = int.from_bytes(os.urandom(4)) >> 2
        self._joined = self._state_lost = False
        self._deadline = time.monotonic() + min(address.reconnect, FIRST_CONTACT_SECONDS)
        self._turn = threading.Lock()
        self._closed = threading.Event()
        try:
            self._rejoin()
        except BaseException:
            self._hang_up()
            raise
        threading.Thread(target=_keep_lease, args=(weakref.ref(self), self._closed), daemon=True).start()

    def request(self, kind: int, payload: bytes = b"", seconds: float = 0, reply_bytes: int = 0) -> bytes:
        """The reply's payload. The board may need `seconds`, and its reply may be `reply_bytes` long."""
        if os.getpid() != self._process:
            raise LinkError(
                f"{self.address} was opened by the process that this one was forked from, and a link cannot "
                "be shared between processes. Use threads, or let one process do all the work on the board."
            )
        with self._turn:
            if self._closed.is_set():
                raise LinkError(f"{self.address} has been closed. Connect again.")
            sequence = self._next_sequence()
            sending = len(payload) / self.bytes_per_second
            allowance = seconds + sending + reply_bytes / self.bytes_per_second
            self._deadline = time.monotonic() + allowance + self.address.reconnect
            reply, tries = None, 0
            while reply is None or reply[0] == protocol.NO_SESSION:
                if tries > 1 and time.monotonic() > self._deadline:
                    raise self._unreachable("its requests or replies never arrive whole")
                if not self._joined:
                    self._rejoin()
                # A power reading does not depend on the engine, and those who poll it forgive errors.
                if self._state_lost and kind != protocol.POWER:
                    self._state_lost = False
                    raise StateLostError(STATE_LOST.format(self.address))
                self._joined = False  # until the reply is here: Ctrl-C may leave half a frame on the wire
                try:
                    reply = self._exchange(
                        encode_frame(kind, self._number, sequence, payload), sequence, sending
                    )
                except OSError:
                    self._hang_up()
                    self._deadline = min(self._deadline, time.monotonic() + self.address.reconnect)
                tries += 1
            self._joined = True
        if reply[0] != protocol.DONE:
            raise FirmwareError(reply[2].decode(errors="replace"))
        return reply[2]

    def close(self) -> None:
        """Give the engine back. If the server does not hear it, the lease runs out."""
        if os.getpid() != self._process:  # the session is the parent's; only this copy of its channel goes
            self._hang_up()
            return
        with self._turn:
            self._closed.set()
            if self._joined:
                self._deadline = time.monotonic() + self.address.retry
                sequence = self._next_sequence()
                with suppress(OSError):
                    self._exchange(encode_frame(protocol.CLOSE, self._number, sequence), sequence)
            self._hang_up()

    def beat(self) -> None:
        """Show the server that this client is still there."""
        if self._turn.acquire(blocking=False):
            try:
                if self._joined and self._channel:
                    # Bytes that nobody asked for may be a boot loader's, which any key would stop.
                    if self.address.scheme == "serial" and self._channel.read(1, 0.001):
                        self._joined = False
                    else:
                        self._channel.write(protocol.HEARTBEAT)
            except OSError:
                self._hang_up()
            finally:
                self._turn.release()

    def _rejoin(self) -> None:
        """Greet the server and claim the engine, trying until the deadline."""
        while True:
            try:
                self._channel = self._channel or self._dial()
                if self._join():
                    return
                cause = "it does not answer"
                if self.address.scheme == "tcp":  # a dead connection can look merely quiet
                    self._hang_up()
            except OSError as error:
                cause = error.strerror or str(error)
                if not (self._number or self._channel):  # a wrong address is better told at once
                    raise self._unreachable(cause) from None
                self._hang_up()
                time.sleep(self.address.retry / 4)
            if time.monotonic() > self._deadline:
                raise self._unreachable(cause)

    def _dial(self) -> Channel:
        address = self.address
        if address.scheme == "serial":
            return SerialChannel(address.place, address.baud)
        seconds = max(min(self._deadline - time.monotonic(), FIRST_CONTACT_SECONDS), address.retry)
        return SocketChannel(socket.create_connection((address.place, address.port), seconds))

    def _join(self) -> bool:
        self._reader.clear()
        hello = self._exchange(protocol.PROBE, 0)
        if hello is None:
            return False
        sequence = self._next_sequence()
        payload = self._client + self._proof(hello[2])
        reply = self._exchange(encode_frame(protocol.OPEN, 0, sequence, payload), sequence)
        if reply is None:
            return False
        kind, number, text = reply
        if kind == protocol.DENIED:
            raise LinkError(f"{self.address} refused the token. {self._token_advice()}")
        if kind != protocol.DONE:
            error = BusyError if kind == protocol.BUSY else LinkError
            raise error(f"{self.address}: {text.decode(errors='replace')}")
        self._state_lost |= self._number not in (0, number)
        self._number, self.facts, self._joined = number, json.loads(text), True
        return True

    def _proof(self, greeting: bytes) -> bytes:
        hello = json.loads(greeting)
        if (hello["protocol"], hello["engine"]) != (protocol.PROTOCOL_VERSION, ENGINE_VERSION):
            raise LinkError(
                f"{self.address} has protocol {hello['protocol']} and engine {hello['engine']}; this release "
                f"needs {protocol.PROTOCOL_VERSION} and {ENGINE_VERSION}. Run `spikeloom board deploy` again."
            )
        if hello["nonce"] is None:
            return b""
        token = find_token(self.address.place)
        if token is None:
            raise LinkError(f"{self.address} needs a token. {self._token_advice()}")
        return protocol.proof(token, bytes.fromhex(hello["nonce"]), self._client)

    def _exchange(self, message: bytes, sequence: int, sending: float = 0) -> tuple[int, int, bytes] | None:
        """Send, and wait for the frame with this sequence number (0 is a HELLO). None after a silence."""
        assert self._channel is not None
        self._channel.write(message)
        retry = self.address.retry
        quiet_until = time.monotonic() + retry + sending
        while True:
            data = self._channel.read(self._reader.room(), retry / 4)
            self._reader.feed(data)
            while frame := self._reader.next():
                kind, number, answered, payload = frame
                if kind == protocol.WORKING and number == self._number:
                    self._deadline = max(self._deadline, time.monotonic() + self.address.reconnect)
                elif kind >= protocol.HELLO and answered == sequence:
                    return kind, number, bytes(payload)
            moment = time.monotonic()
            if data:  # longer than a second of a boot loader's countdown, which a probe would stop
                quiet_until = moment + 2 * retry
            if moment > quiet_until or moment > self._deadline + retry:
                return None

    def _next_sequence(self) -> int:
        self._sequence += 1
        return self._sequence

    def _hang_up(self) -> None:
        self._joined = False
        if self._channel:
            self._channel.close()
            self._channel = None

    def _unreachable(self, cause: str) -> LinkError:
        if self._number:
            return LinkError(
                f"Lost {self.address}, and could not get it back in {self.address.reconnect:g} s: {cause}."
            )
        return LinkError(f"Cannot reach {self.address}: {cause}. {_ADVICE[self.address.scheme]}")

    def _token_advice(self) -> str:
        path = token_path(self.address.place)
        return f"Run `spikeloom board deploy` from this PC, or put the token in {path} or {TOKEN_VARIABLE}."


def _keep_lease(reference: "weakref.ref[Session]", closed: threading.Event) -> None:
    """Holds the session weakly, so that one that is dropped unclosed still frees the engine."""
    while not closed.wait(HEARTBEAT_SECONDS) and (session := reference()):
        session.beat()
        del session
