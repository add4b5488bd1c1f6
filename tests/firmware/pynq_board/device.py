"""A pynq device backed by the RTL. It runs in an environment that has the real pynq package.

The processor's copy of each buffer and the DRAM's are kept apart, so a missing flush or invalidate shows.
"""

import ctypes
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pynq
from pynq.buffer import PynqBuffer
from pynq.pl_server.device import Device
from pynqmetadata.frontends import Metadata

from spikeloom_fw import registers
from spikeloom_fw.ports.pynq import PynqPort
from spikeloom_overlay.sim.board import SimulatedBoard

from .files import BASE_ADDRESS

if pynq.__version__.startswith("3."):
    from pynq.metadata.runtime_metadata_parser import RuntimeMetadataParser
else:
    from pynqmetadata.views.runtime import RuntimeMetadataParser

POLL_CYCLES = 64  # the driver only polls, so time has to pass inside its reads
STATUS_REGISTERS = (registers.FIFO_STATUS, registers.DMA_RECEIVE + registers.DMA_STATUS)

# For each processor: its PLL's register, value and MHz, clock 0's register, and its second divisor's bit.
CLOCKS = {
    "armv7l": (0xF800_0108, 20 << 12, 1000, 0xF800_0170, 20),
    "aarch64": (0xFF5E_0020, 60 << 8 | 1 << 16, 999.99, 0xFF5E_00C0, 16),
}
# Buffers start just short of a 4 KiB boundary and, on the UltraScale+, above 4 GiB.
FIRST_BUFFER = {"armv7l": 0x1000_0FF8, "aarch64": 0x8_0000_0FF8}


class SimulatedDevice(Device):
    """Becomes pynq's active device. The attributes below plant faults."""

    clock_error = 1.0
    memory_connected = True
    contiguous_bytes = 128 << 20
    cached = True  # or else the processor and the DRAM share each buffer

    def __init__(self, arch, stall_seed=None):
        super().__init__("simulated")
        self.capabilities = {"REGISTER_RW": True}
        self.arch, self.stall_seed = arch, stall_seed
        self.board = None
        self.forced = {}  # register offset: what it reads as
        self.work = Counter()
        self._storage = defaultdict(int, {CLOCKS[arch][0]: CLOCKS[arch][1]})
        self._next_buffer = FIRST_BUFFER[arch]
        pynq.Device.active_device = self
        pynq.ps.CPU_ARCH = arch
        if "_real_instance" in vars(pynq.ps.Clocks):
            del pynq.ps.Clocks._real_instance

    @property
    def clock_mhz(self):
        _, _, pll_mhz, control, second_divisor = CLOCKS[self.arch]
        divisors = self._storage[control]
        return self.clock_error * pll_mhz / (divisors >> 8 & 63) / (divisors >> second_divisor & 63)

    def get_bitfile_metadata(self, bitfile_name, partial=False):
        return RuntimeMetadataParser(Metadata(input=str(Path(bitfile_name).with_suffix(".hwh"))))

    def download(self, bitstream, parser=None):
        library = Path(bitstream.bitfile_name).read_text(encoding="utf-8").splitlines()[1]
        self.board = SimulatedBoard(Path(library), stall_seed=self.stall_seed)
        self.post_download(bitstream, parser)

    def read_registers(self, address, length):
        assert length == 4
        return self._read(address).to_bytes(4, "little")

    def _read(self, address):
        offset = address - BASE_ADDRESS[self.arch]
        if not 0 <= offset < registers.WINDOW_BYTES:
            return self._storage[address]
        if offset == registers.CLOCK_COUNT:  # the simulation is far slower than the clock that it stands for
            return int(time.perf_counter() * self.clock_mhz * 1e6) % 2**32
        if offset in STATUS_REGISTERS:
            self.board.run(POLL_CYCLES)
        return self.forced.get(offset, self.board.read(offset))

    def write_registers(self, address, data):
        assert len(data) == 4
        offset, value = address - BASE_ADDRESS[self.arch], int.from_bytes(data, "little")
        if 0 <= offset < registers.WINDOW_BYTES:
            self.work["writes"] += 1
            self.work["transfers"] += offset == registers.DMA_SEND + registers.DMA_LENGTH
            self.board.write(offset, value)
        else:
            self._storage[address] = value

    def allocate(self, shape, dtype, **_):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > self.contiguous_bytes:
            raise RuntimeError("BO allocation failed")
        self.contiguous_bytes -= size
        address, self._next_buffer = self._next_buffer, self._next_buffer + size + -size % 4096 + 4096
        if not self.cached:
            return PynqBuffer(
                shape, dtype, self.board.map(address, size), device=self, device_address=address
            )
        dram = self.board.map(address, size) if self.memory_connected else bytearray(size)
        return PynqBuffer(shape, dtype, device=self, device_address=address, bo=dram, coherent=False)

    def flush(self, bo, offset, pointer, size):
        self.work["flushes"] += 1
        if self.cached:
            bo[offset : offset + size] = ctypes.string_at(pointer, size)

    def invalidate(self, bo, offset, pointer, size):
        if self.cached:
            ctypes.memmove(pointer, bytes(bo[offset : offset + size]), size)


class SimulatedPynqPort(PynqPort):
    """The real port, told only how slow its engine is and that it is no board."""

    backend = "rtl"

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.cycles_per_second = 1e4
        pynq.Device.active_device.work.clear()
