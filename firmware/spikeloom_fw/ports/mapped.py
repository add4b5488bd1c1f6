"""MicroPython's port: the registers mapped from /dev/mem, and packets through the register FIFO.

DMA needs contiguous memory, which only the pynq package can get on these images. That package also
loads the bitstream, once, before this port is opened.
"""

import ffi
import uctypes

from ..errors import FirmwareError
from ..fifo import FifoPort
from ..registers import WINDOW_BYTES

DEFAULT_MEMORY_BYTES = 1 << 19  # a quarter of the default heap

_O_RDWR_SYNC = 0o2 | 0o4010000  # O_SYNC makes the mapping uncached
_PROT_READ_WRITE, _MAP_SHARED = 3, 1
_FABRIC_STATE = "/sys/class/fpga_manager/fpga0/state"


def check_fabric(state_path: str = _FABRIC_STATE) -> None:
    """A read from an empty fabric never returns, and hangs the whole board."""
    try:
        with open(state_path) as file:
            state = file.read().strip()
    except OSError:
        raise FirmwareError("This machine has no FPGA fabric. Run this on the board.") from None
    if state != "operating":
        raise FirmwareError("No bitstream is loaded. Run `sudo systemctl restart spikeloom`.")


class Registers:
    """The register window at `offset` in a device file."""

    def __init__(self, path: str, offset: int) -> None:
        libc = ffi.open("libc.so.6")
        descriptor = libc.func("i", "open", "si")(path, _O_RDWR_SYNC)
        if descriptor < 0:
            raise FirmwareError(f"Cannot open {path}. Run as root.")
        mmap = libc.func("l", "mmap", "pLiiil")
        self._address = mmap(0, WINDOW_BYTES, _PROT_READ_WRITE, _MAP_SHARED, descriptor, offset)
        libc.func("i", "close", "i")(descriptor)
        if self._address == -1:
            raise FirmwareError(f"Cannot map {path} at {offset:#x}. Check the overlay's base address.")
        self._unmap = libc.func("i", "munmap", "lL")
        # Only the native layout makes whole 32-bit accesses; the others go byte by byte.
        layout = {"words": (uctypes.ARRAY, uctypes.UINT32 | WINDOW_BYTES // 4)}
        self.words = uctypes.struct(self._address, layout, uctypes.NATIVE).words

    def close(self) -> None:
        if self.words is not None:
            self.words = None
            self._unmap(self._address, WINDOW_BYTES)


class MappedPort(FifoPort):
    """The overlay at `base_address`, which is in its build's build.json."""

    def __init__(self, base_address: int, memory_bytes: "int | None" = None) -> None:
        check_fabric()
        self._registers = Registers("/dev/mem", base_address)
        super().__init__(self._registers.words, memory_bytes or DEFAULT_MEMORY_BYTES)

    def store_part(self, offset: int, size: int) -> memoryview:
        # On a 32-bit processor a slice of a memoryview cannot start past 16 MiB.
        return memoryview(uctypes.bytearray_at(uctypes.addressof(self._store()) + offset, size))

    def close(self) -> None:
        self.words = None
        self._registers.close()
