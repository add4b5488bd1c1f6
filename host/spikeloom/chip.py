"""A compiled model on a device."""

from collections import Counter
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spikeloom.core.errors import InputError
from spikeloom.lang.compiled import Compiled
from spikeloom.link import Device
from spikeloom_fw.packets import AER_MARK, AER_VALUE_SHIFT

REPLY_WORDS = 4096


def aer_words(addresses: ArrayLike, values: ArrayLike = 1) -> np.ndarray:
    """One step's events, and the mark that ends them."""
    addresses, values = np.asarray(addresses, np.int64), np.asarray(values, np.int64)
    if (addresses >> AER_VALUE_SHIFT).any() or (values + (1 << 14) >> 15).any():
        raise InputError("An AER word holds an address of 0 to 65,535 and a value of -16,384 to 16,383.")
    return np.append(addresses | values << AER_VALUE_SHIFT & AER_MARK - 1, AER_MARK).astype(np.uint32)


class Chip:
    """Loads the program, with every tensor at its initial value. The engine holds one program at a time."""

    def __init__(self, device: Device, compiled: Compiled) -> None:
        if device.lanes != compiled.lanes:
            raise InputError(
                f"The program is for {compiled.lanes} lanes, and {device.url} has {device.lanes}."
            )
        self.device, self.compiled = device, compiled
        for packet in compiled.boot:
            device.call(packet)
        self.cycles_by_address()

    def resident(self) -> AbstractContextManager[Device]:
        """Hold the device, with this program and its state on the engine, for packets sent directly."""
        return nullcontext(self.device)

    def packet(self, entry: str, *words: ArrayLike) -> np.ndarray:
        """The packet that calls an entry with these integers and arrays of integers."""
        command = _named(self.compiled.entries, entry, "entry")
        return np.concatenate([command, *words], axis=None, dtype=np.uint32, casting="unsafe")

    def call(self, entry: str, *words: ArrayLike, reply_words: int = REPLY_WORDS) -> np.ndarray:
        """Run an entry, and return what it sent."""
        return self.device.call(self.packet(entry, *words), reply_words)

    def load(self, tensors: Mapping[str, np.ndarray]) -> None:
        """Write these tensors, or none if one is wrong. The others stay as they are."""
        packets = [
            packet
            for name, values in tensors.items()
            for packet in _named(self.compiled.tensors, name, "tensor").load_packets(name, values)
        ]
        self.device.announce(sum(packet.nbytes for packet in packets), "Loading the weights")
        for packet in packets:
            self.device.call(packet)

    def probe(self, name: str) -> np.ndarray:
        """One named array, vector or scalar, as it is now."""
        tensor = _named(self.compiled.tensors, name, "tensor")
        return tensor.assemble([self.device.call(chunk.save, len(chunk.elements)) for chunk in tensor.chunks])

    def save(self) -> dict[str, np.ndarray]:
        words = sum(len(chunk.elements) for each in self.compiled.tensors.values() for chunk in each.chunks)
        self.device.announce(4 * words, "Reading the weights")
        return {name: self.probe(name) for name in self.compiled.tensors}

    def cycles_by_address(self) -> np.ndarray:
        """Cycles spent on each instruction since this was last asked. Only an in-process twin knows."""
        twin = self.device.twin
        return np.zeros(0, int) if twin is None else twin.take_profile()[: len(self.compiled.code)]

    def profile(self) -> dict[str, int]:
        """The same cycles, by the rule's phase names."""
        cycles, phases = self.cycles_by_address(), Counter[str]()
        for address in np.flatnonzero(cycles):
            phases[self.compiled.code[address].phase] += int(cycles[address])
        return dict(phases)

    def listing(self) -> str:
        """The rule's source lines, each with its instructions and the cycles that they have taken."""
        from spikeloom.lang.listing import listing

        return listing(self.compiled.code, self.cycles_by_address())


def _named(things: Mapping[str, Any], name: str, kind: str) -> Any:
    if name not in things:
        raise InputError(f"The program has no {kind} {name!r}, only: {', '.join(things)}.")
    return things[name]
