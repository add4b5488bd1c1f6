"""The firmware's server on ARM, over an engine that has always finished: `board.py REGISTERS dma|fifo PORT`.

The registers are a file, which the caller fills. Under CPython the real PYNQ port runs. With uncached
buffers, which it takes these for, no part of pynq is on a packet's way.
"""

import struct
import sys

from spikeloom_fw import fifo, listeners
from spikeloom_fw.driver import Driver
from spikeloom_fw.packets import STATUS
from spikeloom_fw.port import Port
from spikeloom_fw.server import Server

STORE_BYTES = 96 << 20


def mapped_port(path: str) -> Port:
    from spikeloom_fw.ports.mapped import Registers

    return fifo.FifoPort(Registers(path, 0).words, 1 << 19)


def pynq_port(path: str, dma: bool) -> Port:
    import mmap

    from spikeloom_fw.ports import pynq, pynq_overlay

    class Device:
        flush = invalidate = lambda *_: None  # of the store, as data arrives

    class Buffer(bytearray):
        device, bo, offset, virtual_address, device_address = Device(), 1, 0, 0xB000_0000, 0x1800_0000

    def allocate(sizes: tuple) -> Buffer:
        is_store = sizes[0] == STORE_BYTES
        return Buffer(STORE_BYTES if is_store else struct.pack("<I", STATUS) * (sizes[0] // 4))

    with open(path, "r+b") as file:  # noqa: PTH123
        words = memoryview(mmap.mmap(file.fileno(), 0)).cast("I")
    pynq._allocate, pynq_overlay.load = allocate, lambda _: words
    pynq_overlay.set_clock, pynq_overlay.check_clock = float, lambda *_: None
    pynq.PynqPort._needs_cache_calls = lambda _: False
    return pynq.PynqPort("", dma, STORE_BYTES)


fifo.RegisterPort.reset = lambda _: None  # a file's RESET would read 1 for ever
path, route, number = sys.argv[1:]
port = mapped_port(path) if sys.implementation.name == "micropython" else pynq_port(path, route == "dma")
listeners.serve(Server(Driver(port)), [listeners.TcpListener("127.0.0.1", int(number))])
