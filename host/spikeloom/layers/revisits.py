"""Samples that the engine chooses for itself, from a data set in its window of memory.

The window is a ring of the addresses of hard samples, and then the set. A record is a packet's sample and
label, followed by its own address. A sample that is learnt from joins the ring; a stretch of training takes
a share of its samples from the ring's head, and walks through the set by a stride for the rest.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from spikeloom.lang import Number, Scalar, Vector, fetch, input_words, read, store

REVISIT = 2  # as a packet's header: the settings and the count are followed by an `Itinerary`, not by samples


class Itinerary(NamedTuple):
    """How a stretch goes through the window. The ring's size is a power of two."""

    revisits: int  # how many of its samples come from the ring
    head: int
    tail: int
    ring_mask: int
    first: int  # the address of the first record's last word
    set_words: int
    offset: int  # of the next fresh record, in words
    stride: int  # by which that offset falls, modulo the set


class Chooser:
    """Keeps three of so many `samples` under way: each record is fetched with the address of a later one.

    In an entry that takes samples from packets too, all that it does lies within `guard`, a branch.
    """

    def __init__(
        self, samples: Number, record_words: int, guard: Callable[[], AbstractContextManager] = nullcontext
    ) -> None:
        self.samples, self.record_words, self.guard = samples, record_words, guard
        self.head, self.offset, self.credit, self.source = (Scalar() for _ in range(4))
        with guard():
            self.revisits = read()
            self.head.set(read())
            self.tail, self.ring_mask, self.first, self.set_words = read(), read(), read(), read()
            self.offset.set(read())
            self.stride = read()
            for _ in range(2):
                self._choose()
                fetch(self.source, 1)
            self._choose()
            for address in (read(), read()):
                self._fetch(address)

    def take(self, kept: Number) -> None:
        """After a sample's label: put it behind the `kept` so far, where it stays if it is kept too."""
        with self.guard():
            store(self.tail + kept & self.ring_mask, read())
            self.address = read()

    def fetch(self) -> None:
        """Ask for the sample after the next, and for the address of the one two beyond that."""
        with self.guard():
            self._fetch(self.address)

    def close(self) -> None:
        """Drop the two samples that were fetched beyond the last."""
        with self.guard():
            Vector(input_words(2 * (self.record_words + 1)).value)

    def _fetch(self, address: Number) -> None:
        fetch(address, self.record_words)
        fetch(self.source, 1)
        self._choose()

    def _choose(self) -> None:
        """Find the word that holds the address of one more sample. Masks cost less than branches."""
        owed = self.credit + self.revisits - self.samples
        is_fresh = owed >> 31
        self.credit.set(owed + (self.samples & is_fresh))
        self.source.set(self.head + (self.offset + self.first - self.head & is_fresh))
        self.head.set(self.head + 1 + is_fresh & self.ring_mask)
        below = self.offset - (self.stride & is_fresh)
        self.offset.set(below + (self.set_words & below >> 31))
