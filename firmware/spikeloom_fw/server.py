"""Lends the engine to one client at a time, and applies each of its requests exactly once."""

import _thread
import json
import os

from . import protocol
from .clock import now
from .driver import Driver
from .errors import EngineBusyError, FirmwareError
from .handler import Handler
from .lock import EngineLock
from .packets import ENGINE_VERSION
from .protocol import CLIENT_BYTES, PROBE, FrameReader, encode_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .channels import Channel

TICK_SECONDS = 0.25
CROWDED_SECONDS = 0.4  # two round trips; and with a tick, less than a client waits before it dials again
OUT_OF_MEMORY = b"The board ran out of memory. Give its server a larger heap, or a smaller store."


class _Connection:
    """A channel, and what the server knows of whoever is on it."""

    def __init__(self, channel: "Channel", token: "bytes | None") -> None:
        self.channel = channel
        self.token = token
        self.nonce = os.urandom(16)
        self.trusted = False
        self.heard = now()
        self.running: tuple[int, int] | None = None  # the session and sequence number being worked on
        self.pulsed: tuple[int, int] | None = None  # what was running at the last pulse
        self.writing = _thread.allocate_lock()

    def send(self, frame: bytes) -> None:
        self.writing.acquire()  # `with` would cost a board twice as much
        try:
            self.channel.write(frame)
        finally:
            self.writing.release()

    def proves_token(self, client: bytes, offered: bytes) -> bool:
        if self.token is None:
            return True
        expected = protocol.proof(self.token, self.nonce, client)
        # Every byte is compared, so that the time taken tells nothing.
        return len(offered) == len(expected) and not sum(a ^ b for a, b in zip(offered, expected))


class _Session:
    """One client's use of the engine. It outlives a connection, until someone else takes the engine."""

    def __init__(self, client: bytes) -> None:
        self.client = client
        self.number = int.from_bytes(os.urandom(4), "little") | 1
        self.sequence = -1
        self.reply = b""


class Server:
    """The protocol over any number of channels, each attended by a thread of its own."""

    def __init__(
        self, driver: Driver, lock: "EngineLock | None" = None, lease: float = protocol.LEASE_SECONDS
    ) -> None:
        self.stopping = False
        self._driver = driver
        self._handler = Handler(driver)
        self._lock = lock or EngineLock()
        self._lease = lease
        self._engine = _thread.allocate_lock()  # held to run a request, or to change the two below
        self._session: _Session | None = None
        self._owner: _Connection | None = None

    def attend(
        self,
        channel: "Channel",
        token: "bytes | None" = None,
        permanent: bool = False,
        crowded: "Callable[[], bool]" = lambda: False,
    ) -> None:
        """Serve a channel until it fails or, unless it is `permanent` like a cable, falls silent.

        While the listener is `crowded`, a client that does not prove itself at once must make way.
        """
        connection = _Connection(channel, token)
        reader = FrameReader(protocol.MAX_REQUEST_BYTES)
        tail = b""
        try:
            while not self.stopping:
                data = channel.read(reader.room(), TICK_SECONDS)
                if frame := reader.whole(data):
                    self._receive(connection, *frame)
                    if connection.trusted:
                        connection.heard = now()
                        continue
                elif data:
                    reader.feed(data)
                    while frame := reader.next():
                        self._receive(connection, *frame)
                    tail = (tail + data[-len(PROBE) :])[-len(PROBE) :]
                    if tail == PROBE:
                        reader.clear()
                        self._greet(connection)
                    if connection.trusted:  # a stranger cannot hold a connection by talking
                        connection.heard = now()
                patience = CROWDED_SECONDS if crowded() and not connection.trusted else self._lease
                if now() - connection.heard > patience:
                    self._drop(connection)
                    if not permanent:
                        return
        except OSError:
            return
        finally:
            self._drop(connection)
            channel.close()

    def pulse(self) -> None:
        """Tell a waiting client that its request is still running. Call it every TICK_SECONDS."""
        owner = self._owner
        if owner and owner.writing.acquire(False):
            try:
                running = owner.running
                if running and running is owner.pulsed:
                    owner.channel.write(encode_frame(protocol.WORKING, *running))
                owner.pulsed = running
            except OSError:
                pass  # the connection's own thread will find out
            finally:
                owner.writing.release()

    def _greet(self, connection: _Connection) -> None:
        hello = {
            "protocol": protocol.PROTOCOL_VERSION,
            "engine": ENGINE_VERSION,
            "nonce": None if connection.token is None else connection.nonce.hex(),
        }
        connection.send(encode_frame(protocol.HELLO, 0, 0, json.dumps(hello).encode()))

    def _receive(
        self, connection: _Connection, kind: int, number: int, sequence: int, payload: memoryview
    ) -> None:
        if kind >= protocol.HELLO:  # an echo of our own
            return
        if kind == protocol.OPEN:
            reply = self._open(connection, sequence, bytes(payload))
        elif connection is not self._owner:
            reply = encode_frame(protocol.NO_SESSION, number, sequence)
        else:
            connection.running = number, sequence
            with self._engine:
                reply = self._run(connection, kind, number, sequence, payload)
            connection.running = None
        connection.send(reply)

    def _run(
        self, connection: _Connection, kind: int, number: int, sequence: int, payload: memoryview
    ) -> bytes:
        session = self._session
        if connection is not self._owner or session is None or number != session.number:
            return encode_frame(protocol.NO_SESSION, number, sequence)
        if kind == protocol.CLOSE:
            self._session = self._owner = None
            self._lock.release()
            return encode_frame(protocol.DONE, number, sequence)
        if sequence > session.sequence:
            # Recorded first, so that the request is never run again even if its reply cannot be built.
            session.sequence, session.reply = sequence, b""
            try:
                outcome, result = self._handler.handle(kind, payload)
                session.reply = encode_frame(outcome, number, sequence, result)
            except MemoryError:
                pass
        elif sequence < session.sequence:
            return b""
        return session.reply or encode_frame(protocol.FAILED, number, sequence, OUT_OF_MEMORY)

    def _open(self, connection: _Connection, sequence: int, payload: bytes) -> bytes:
        client = payload[:CLIENT_BYTES]
        if not connection.proves_token(client, payload[CLIENT_BYTES:]):
            return encode_frame(protocol.DENIED, 0, sequence)
        connection.trusted = True
        try:
            self._refuse_if_busy(connection, client)  # at once, without waiting for a long request
            with self._engine:
                self._refuse_if_busy(connection, client)
                number = self._lend(connection, client)
        except FirmwareError as error:
            kind = protocol.BUSY if isinstance(error, EngineBusyError) else protocol.FAILED
            return encode_frame(kind, 0, sequence, str(error).encode())
        facts = dict(self._driver.describe(), packet_bytes=protocol.MAX_PACKET_BYTES)
        return encode_frame(protocol.DONE, number, sequence, json.dumps(facts).encode())

    def _refuse_if_busy(self, connection: _Connection, client: bytes) -> None:
        # A cable has one far end: a new client on it means that the old one has gone.
        owner, session = self._owner, self._session
        if owner and owner is not connection and session and session.client != client:
            raise EngineBusyError("The engine is busy: another client is using it. Stop that one, or wait.")

    def _lend(self, connection: _Connection, client: bytes) -> int:
        """Go on with the client's session if the engine is as it was left; otherwise start a new one."""
        untouched = self._lock.acquire()
        if not (untouched and self._session and self._session.client == client):
            self._session = self._owner = None
            try:
                self._driver.reset()
            except FirmwareError:
                self._lock.release()
                raise
            self._session = _Session(client)
        self._owner = connection
        return self._session.number

    def _drop(self, connection: _Connection) -> None:
        if connection is self._owner:
            with self._engine:
                if connection is self._owner:
                    self._owner = None
                    self._lock.release()
