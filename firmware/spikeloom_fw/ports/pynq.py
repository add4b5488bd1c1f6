"""The port for PYNQ images: pynq's `Overlay`, `allocate` and stock DMA driver. CPython only."""

import time
from typing import Any

from .. import registers
from ..clock import now
from ..driver import MAX_REPLY_WORDS
from ..errors import DeadlineError, FirmwareError, ReplyOverflowError
from ..fifo import SLACK_SECONDS, FifoPort
from . import pynq_overlay

FIFO_EXCHANGE_WORDS = 32  # up to here, packet and reply take fewer register accesses than two transfers do
PACKET_BYTES = 4 << 20  # a longer packet goes through the FIFO
STORE_BYTES = (256 << 20, 64 << 20, 16 << 20, 4 << 20)  # contiguous memory is scarce: the first that fits
SPIN_SECONDS, NAP_SECONDS = 1e-3, 1e-4  # a long wait naps, to keep the processor out of the power figures

# What the stock driver would read from the .hwh of Xilinx's own DMA.
_DMA_PARAMETERS = {
    "c_include_mm2s": 1,
    "c_include_s2mm": 1,
    "c_m_axi_mm2s_data_width": 8 * registers.DMA_ALIGNMENT,
    "c_m_axi_s2mm_data_width": 8 * registers.DMA_ALIGNMENT,
    "c_sg_length_width": registers.DMA_LENGTH_BITS,
}
_WITHOUT_DMA = "Deploy with --no-dma to work through the register FIFO."


class PynqPort(FifoPort):
    """Loads the overlay, checks its ID, and sets and checks its clock. Without `dma` it allocates nothing."""

    def __init__(self, bitstream: str, dma: bool = True, memory_bytes: "int | None" = None) -> None:
        try:
            import pynq
        except ImportError as error:
            raise FirmwareError(f"{error}. Use the image's Python: /usr/local/share/pynq-venv.") from None

        block = pynq_overlay.load(bitstream)
        mmio = pynq.MMIO(block["phys_addr"], registers.WINDOW_BYTES, device=block["device"])
        super().__init__(mmio.read, mmio.write, memory_bytes=memory_bytes or self.memory_bytes)
        self.clock_mhz = pynq_overlay.set_clock(self.clock_mhz)
        self.cycles_per_second = self.clock_mhz * 1e6
        self._dma: Any = None
        self.reset()  # the engine may have run too fast until now
        pynq_overlay.check_clock(self.read, self.clock_mhz)
        if dma:
            from pynq.lib.dma import DMA

            self._packets = _allocate([PACKET_BYTES])
            self._replies = _allocate([4 * (MAX_REPLY_WORDS + 1)])
            self._blocks = _allocate([memory_bytes] if memory_bytes else STORE_BYTES)
            self.memory_bytes = len(self._blocks)
            self._dma = DMA(dict(block, parameters=_DMA_PARAMETERS, interrupts={}))
            self.has_window = True

    def reset(self) -> None:
        super().reset()
        if self._dma:
            self._dma.sendchannel.start()
            self._dma.recvchannel.start()

    def open_window(self, offset: int, size: int) -> None:
        address = self._blocks.device_address + offset
        self.write(registers.MEMORY_ADDRESS, address & 0xFFFFFFFF)
        self.write(registers.MEMORY_ADDRESS_HIGH, address >> 32)
        self.write(registers.MEMORY_WORDS, size // 4)

    def aligned(self, offset: int) -> int:
        return offset + -(self._blocks.device_address + offset) % registers.MEMORY_ALIGNMENT

    def idle(self) -> None:
        if not self._dma:
            super().idle()
            return
        self._dma_status()
        time.sleep(NAP_SECONDS)

    def close(self) -> None:
        if self._dma:
            self.reset()  # nothing may still write to memory that is given back
            self._dma = self._packets = self._replies = self._blocks = None

    def exchange(self, packet: memoryview, room: int, max_cycles: int) -> memoryview:
        size = len(packet)
        if not self._dma or size // 4 + room <= FIFO_EXCHANGE_WORDS or size > PACKET_BYTES:
            return super().exchange(packet, room, max_cycles)
        self._packets[:size] = packet
        return self._transfer(self._packets[:size], room, max_cycles)

    def write_memory(self, offset: int, data: memoryview) -> None:
        if not self._dma:
            super().write_memory(offset, data)
            return
        part = self._blocks[offset : offset + len(data)]
        part.invalidate()  # or a stale cache line would undo what the engine stored beside these bytes
        part[:] = data
        part.flush()

    def read_memory(self, offset: int, size: int) -> bytes:
        part = self._blocks[offset : offset + size]
        part.invalidate()
        return part.tobytes()

    def exchange_stored(self, offset: int, size: int, room: int, max_cycles: int) -> memoryview:
        if not self._dma:
            return super().exchange_stored(offset, size, room, max_cycles)
        block = self._blocks[offset : offset + size]
        block.coherent = True  # it was flushed when written; pynq 3.1 would flush the whole store each time
        return self._transfer(block, room, max_cycles)

    def _transfer(self, packet: Any, room: int, max_cycles: int) -> memoryview:
        send, receive = self._dma.sendchannel, self._dma.recvchannel
        self.write(registers.ROUTE, registers.ROUTE_DMA)
        receive.transfer(self._replies[: 4 * room])
        send.transfer(packet)
        self._await_idle(room, max_cycles, bus_cycles=len(packet) // 4 + room)
        receive.wait()  # it would spin for ever on a fault, so it is only called to invalidate the cache
        self.write(registers.ROUTE, registers.ROUTE_FIFO)
        return memoryview(self._replies[: receive.transferred].tobytes())

    def _dma_status(self) -> "list[int]":
        return [
            self.read(base + registers.DMA_STATUS) for base in (registers.DMA_RECEIVE, registers.DMA_SEND)
        ]

    def _await_idle(self, room: int, max_cycles: int, bus_cycles: int) -> None:
        patience = SLACK_SECONDS + (max_cycles + 2 * bus_cycles) / self.cycles_per_second
        start = now()
        while True:
            waited = now() - start  # read first, so that the registers have the last word
            received, sent = self._dma_status()
            if received & sent & registers.DMA_IDLE:
                return
            if received & registers.DMA_INTERNAL_ERROR:
                raise ReplyOverflowError(f"The reply is longer than the {room - 1} words expected.")
            if (received | sent) & registers.DMA_ERRORS:
                raise FirmwareError(
                    f"The DMA cannot reach memory: its status is {sent:#x} and {received:#x}. {_WITHOUT_DMA}"
                )
            if waited > patience:
                raise DeadlineError(f"The engine did not answer within {max_cycles} cycles.")
            if waited > SPIN_SECONDS:
                time.sleep(NAP_SECONDS)


def _allocate(sizes: "list[int] | tuple[int, ...]") -> Any:
    """A contiguous buffer of the first of these sizes that can be had."""
    import pynq

    for size in sizes:
        try:
            return pynq.allocate(size, "u1")
        except (RuntimeError, MemoryError) as error:
            reason = error
    raise FirmwareError(
        f"There is no contiguous memory for {size >> 20} MB: {reason}. "
        "Deploy with a smaller --memory-mb, or with --no-dma."
    )
