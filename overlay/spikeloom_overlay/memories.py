"""Every array of the overlay, with its kind of RAM stated.

Left to itself, Vivado may put a register file in block RAM. A read of the address being written is then
undefined, which corrupts results although timing is met.
"""

from typing import Any

from amaranth import Module
from amaranth.lib.fifo import SyncFIFO, SyncFIFOBuffered
from amaranth.lib.memory import Memory

BLOCK, DISTRIBUTED = {"ram_style": "block", "no_rw_check": 1}, {"ram_style": "distributed"}
DEEPEST_LUT_RAM = 128  # words


def block_ram(shape: Any, depth: int) -> Memory:
    """No address is read in the cycle in which it is written, or else the word read is not used."""
    return Memory(shape=shape, depth=depth, init=[], attrs=BLOCK)


def lut_ram(shape: Any, depth: int) -> Memory:
    """It is read with no clock. Nothing may rely on what it holds at first, since some tools drop that."""
    return Memory(shape=shape, depth=depth, init=[], attrs=DISTRIBUTED)


class Fifo(SyncFIFO):
    """A short FIFO in LUT RAM."""

    def elaborate(self, platform: Any) -> Module:
        m = super().elaborate(platform)
        m.submodules.storage.attrs.update(DISTRIBUTED)
        return m


class BufferedFifo(SyncFIFOBuffered):
    """A FIFO whose output is a register. Its depth decides its kind of RAM."""

    def elaborate(self, platform: Any) -> Module:
        m = super().elaborate(platform)
        m.submodules.storage.attrs.update(BLOCK if self.depth > DEEPEST_LUT_RAM else DISTRIBUTED)
        return m
