"""The host's handle on an engine, the same for every back end."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spikeloom.core.errors import InputError
from spikeloom.core.progress import say
from spikeloom_fw.driver import MAX_CYCLES, Driver
from spikeloom_fw.errors import FirmwareError
from spikeloom_fw.packets import COUNTER_NAMES, COUNTERS
from spikeloom_fw.protocol import KEY_BYTES
from spikeloom_fw.store import MAX_BLOCKS, footprint

from .errors import EngineError

if TYPE_CHECKING:
    from .remote import RemoteDriver

SLOW_SECONDS = 5  # a transfer that takes longer is announced

Steps = Iterable[tuple[ArrayLike | None, int]]

_SIGNED, _UNSIGNED = np.dtype(np.int32), np.dtype(np.uint32)
_NO_PREFIX = memoryview(b"")


def packet_bytes(packet: ArrayLike) -> memoryview:
    """A packet's bytes. An array of 32-bit words is not copied."""
    words = np.asarray(packet)
    if words.dtype is not _UNSIGNED and words.dtype is not _SIGNED:
        if words.size and (words.dtype.kind not in "iu" or words.min() < -(1 << 31) or words.max() >> 32 > 0):
            raise InputError("A packet is a sequence of integers that fit in 32 bits.")
        words = words.astype(_UNSIGNED)
    if not words.size:
        raise InputError("A packet has at least a command word.")
    return words.ravel().data.cast("B")


def _words(reply: memoryview | bytes) -> np.ndarray:
    return np.frombuffer(bytearray(reply), _SIGNED)


@contextmanager
def engine_errors() -> Iterator[None]:
    """Turns the firmware's errors into the host's."""
    try:
        yield
    except FirmwareError as error:
        raise EngineError(str(error)) from error


@dataclass(frozen=True)
class Stored:
    """A data set given to `Device.store`. It stays valid whatever the board forgets."""

    blocks: list[memoryview]

    @cached_property
    def keys(self) -> list[bytes]:
        return [hashlib.sha256(block).digest()[:KEY_BYTES] for block in self.blocks]


class Device:
    """An engine under the firmware's driver, in this process or across a link."""

    def __init__(self, driver: "Driver | RemoteDriver", url: str, bytes_per_second: float = np.inf) -> None:
        facts = driver.describe()
        self.url = url
        self.backend: str = facts["backend"]
        self.lanes: int = facts["lanes"]
        self.clock_mhz: float = facts["clock_mhz"]
        self.board: str | None = facts["board"]  # its model, as its device tree names it
        self.rail: str | None = facts["rail"]  # the board's own power sensor
        self.memory_bytes: int = facts["memory_bytes"]
        self.max_cycles = MAX_CYCLES  # the deadline of one packet
        self.uploaded_bytes = 0  # of data sets
        self._driver = driver
        self._bytes_per_second = bytes_per_second
        self._largest_call = facts.get("packet_bytes", np.inf)

    @property
    def twin(self) -> Any:
        """The twin, if it runs in this process; otherwise None."""
        return None

    def call(self, packet: ArrayLike, reply_words: int = 0) -> np.ndarray:
        """Run one packet and return its reply, of at most `reply_words` words, without the status."""
        data = packet_bytes(packet)
        if len(data) > self._largest_call:
            stored = Stored([data])
            self._upload(stored, 0)
            return self.replay(stored, [(None, 0)], reply_words)[0]
        try:  # not `engine_errors`: entering it would double the cost of a small call
            return _words(self._driver.call(data, reply_words, self.max_cycles))
        except FirmwareError as error:
            raise EngineError(str(error)) from error

    def counters(self) -> dict[str, int]:
        """Read the engine's counters, and clear them."""
        values = self.call([COUNTERS], 2 * len(COUNTER_NAMES)).view(np.uint64)
        return dict(zip(COUNTER_NAMES, values.tolist(), strict=True))

    def store(self, blocks: Iterable[ArrayLike]) -> Stored:
        """Put whole packets in the board's memory, unless it has them. Do not change them afterwards.

        A set that is larger than the memory goes through in pieces, as `replay` needs them.
        """
        stored = Stored([packet_bytes(block) for block in blocks])
        if self._fit(stored.blocks):
            self._hold(stored, range(len(stored.blocks)))
        else:
            size = sum(map(len, stored.blocks))
            self.announce(size, "The data does not fit in the board's memory, so each pass sends it again")
        return stored

    def replay(self, stored: Stored, steps: Steps, reply_words: int) -> list[np.ndarray]:
        """For each (prefix, index), run the prefix packet, if any, and then that block; return its reply."""
        steps = list(steps)
        keyed = self._keyed(stored, steps)
        replies: list[np.ndarray] = []
        while (done := len(replies)) < len(steps):
            with engine_errors():
                ran = self._driver.replay(keyed[done : done + 1024], reply_words, self.max_cycles)
            replies += map(_words, ran)
            if not ran:
                self.uploaded_bytes += self._upload(stored, steps[done][1])
        return replies

    def repeat(
        self, stored: Stored | None, steps: Steps, reply_words: int, seconds: float
    ) -> tuple[int, float]:
        """Have the board run whole passes of `steps` for at least `seconds`, or idle if there are none.

        Returns the number of passes and their time on the board's clock. The link is quiet meanwhile.
        """
        stored, steps = stored or Stored([]), list(steps)
        self._hold(stored, [index for _, index in steps])
        with engine_errors():
            return self._driver.repeat(self._keyed(stored, steps), reply_words, self.max_cycles, seconds)

    def power(self) -> list:
        """[age in ms, milliwatts or None] for each reading of the board's sensor since the last call."""
        with engine_errors():
            return self._driver.power()

    def reset(self) -> None:
        """Soft-reset the engine. Its memories keep their contents."""
        with engine_errors():
            self._driver.reset()

    def announce(self, size: int, what: str) -> None:
        """Say how long moving `size` bytes will take, if that is long."""
        seconds = size / self._bytes_per_second
        if seconds > SLOW_SECONDS:
            duration = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
            say(f"{what}: {size / 1e3:,.0f} kB over {self.url} takes about {duration}. Ethernet is faster.")

    def close(self) -> None:
        """Give the engine back."""
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Device {self.url}: {self.backend}, {self.lanes} lanes, {self.clock_mhz:g} MHz>"

    def _fit(self, blocks: Sequence[memoryview]) -> bool:
        sizes = [footprint(len(block)) for block in blocks]
        if max(sizes, default=0) > self.memory_bytes:
            raise InputError(
                f"A block of {max(sizes):,} bytes is larger than the {self.memory_bytes:,} that {self.url} "
                "has for samples. Use smaller blocks, or give its server more memory."
            )
        return sum(sizes) <= self.memory_bytes and len(sizes) <= MAX_BLOCKS

    def _keyed(self, stored: Stored, steps: Steps) -> list[tuple[memoryview, bytes]]:
        return [(_NO_PREFIX if first is None else packet_bytes(first), stored.keys[i]) for first, i in steps]

    def _hold(self, stored: Stored, indices: Iterable[int]) -> None:
        """Get these blocks into the board's memory, all at once."""
        wanted = {stored.keys[index]: index for index in indices}
        with engine_errors():
            self._upload_missing(stored, wanted)
            if any(self._driver.missing(list(wanted))):  # the new blocks overwrote some that were there
                self._driver.forget()
                self._upload_missing(stored, wanted)

    def _upload_missing(self, stored: Stored, wanted: dict[bytes, int]) -> None:
        missing = self._driver.missing(list(wanted))
        indices = [index for index, absent in zip(wanted.values(), missing, strict=True) if absent]
        self.announce(sum(len(stored.blocks[index]) for index in indices), "Sending the data")
        for index in indices:
            self.uploaded_bytes += self._upload(stored, index)

    def _upload(self, stored: Stored, index: int) -> int:
        block = stored.blocks[index]
        with engine_errors():
            self._driver.put(stored.keys[index], len(block), 0, block)
        return len(block)


class SharedMemoryDevice(Device):
    """A device that reads the host's own memory, so that blocks are neither hashed nor copied."""

    @property
    def twin(self) -> Any:
        return self._driver.port.simulator  # type: ignore[union-attr]

    def store(self, blocks: Iterable[ArrayLike]) -> Stored:
        return Stored([packet_bytes(block) for block in blocks])

    def replay(self, stored: Stored, steps: Steps, reply_words: int) -> list[np.ndarray]:
        replies = []
        with engine_errors():
            for prefix, index in steps:
                if prefix is not None:
                    self.call(prefix, reply_words)
                replies.append(_words(self._driver.call(stored.blocks[index], reply_words, self.max_cycles)))
        return replies
