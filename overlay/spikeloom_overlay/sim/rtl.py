"""The shipped Verilog under Verilator, with the twin's three calls. Packets go through its buses."""

from pathlib import Path
from typing import Any

import numpy as np

from spikeloom_fw import registers as reg
from spikeloom_fw.ports.pynq import FIFO_EXCHANGE_WORDS

from .board import SimulatedBoard
from .verilator import library, shipped_verilog

PACKET_ADDRESS, REPLY_ADDRESS, WINDOW_ADDRESS = 0x1000_0000, 0x2000_0000, 0x3000_0FC0
SHORTEST_POLL, LONGEST_POLL = 16, 1024  # cycles

# `max_cycles` bounds the engine. The buses get this much more, enough for a memory that stalls at random.
SLACK_CYCLES, SLACK_CYCLES_PER_WORD = 20_000, 16


class Rtl(SimulatedBoard):
    """`waveform` names a VCD file to write. `verilog` stands in for the shipped design."""

    def __init__(
        self, lanes: int, *, waveform: Path | None = None, verilog: str | None = None, **memory: Any
    ) -> None:
        compiled = library(verilog or shipped_verilog(lanes), tracing=waveform is not None)
        super().__init__(compiled, waveform=waveform, **memory)
        self.lanes = lanes
        self._replies = bytearray()

    def reset(self) -> None:
        self.write(reg.RESET, 1)
        deadline = self.cycles + 10 * SLACK_CYCLES
        while self.read(reg.RESET):
            if self.cycles > deadline:
                raise TimeoutError("the soft reset did not finish")

    def open_window(self, words: np.ndarray) -> None:
        """Let programs read and write these uint32 words, until a reset."""
        self.share(WINDOW_ADDRESS, words)
        self.write(reg.MEMORY_ADDRESS, WINDOW_ADDRESS)
        self.write(reg.MEMORY_WORDS, len(words))

    def exchange(self, packet: np.ndarray, reply: np.ndarray, max_cycles: int) -> int:
        """Send a packet and return how many words of `reply` were written, the status included.

        As on a board, a short exchange goes through the FIFO registers and any other by DMA.
        """
        if not len(packet):
            raise ValueError("a packet has at least one word")
        route = self._by_fifo if len(packet) + len(reply) <= FIFO_EXCHANGE_WORDS else self._by_dma
        try:
            words = route(packet, len(reply), max_cycles)
        except (TimeoutError, OverflowError):
            self.reset()
            raise
        reply[: len(words)] = words
        return len(words)

    def _by_fifo(self, packet: np.ndarray, room: int, max_cycles: int) -> np.ndarray:
        for number, word in enumerate(packet.tolist(), 1):
            self.write(reg.FIFO_SEND if number < len(packet) else reg.FIFO_SEND_LAST, word)
        start = self.cycles
        while True:
            status = self.read(reg.FIFO_STATUS)
            waiting = status >> reg.FIFO_WAITING_SHIFT & reg.FIFO_COUNT_MASK
            if waiting > room:
                raise OverflowError("the reply does not fit its buffer")
            if status & reg.FIFO_ENDED:
                return np.array([self.read(reg.FIFO_RECEIVE) for _ in range(waiting)], np.uint32)
            self._wait(start, max_cycles, words_moved=0)

    def _by_dma(self, packet: np.ndarray, room: int, max_cycles: int) -> np.ndarray:
        self.map(PACKET_ADDRESS, packet.nbytes)[: packet.nbytes] = packet.tobytes()
        if len(self._replies) < 4 * room:
            self._replies = self.map(REPLY_ADDRESS, 4 * room)
        self.write(reg.ROUTE, reg.ROUTE_DMA)
        self._start(reg.DMA_RECEIVE, REPLY_ADDRESS, 4 * room)
        self._start(reg.DMA_SEND, PACKET_ADDRESS, packet.nbytes)
        start = self.cycles
        while True:
            status = self.read(reg.DMA_RECEIVE + reg.DMA_STATUS)
            received = self.read(reg.DMA_RECEIVE + reg.DMA_LENGTH) // 4
            if status & reg.DMA_ERRORS:
                raise OverflowError("the reply does not fit its buffer")
            if status & reg.DMA_IDLE and self.read(reg.DMA_SEND + reg.DMA_STATUS) & reg.DMA_IDLE:
                self.write(reg.ROUTE, reg.ROUTE_FIFO)
                return np.frombuffer(self._replies, np.uint32, received)
            self._wait(start, max_cycles, words_moved=len(packet) + received)

    def _start(self, channel: int, address: int, size: int) -> None:
        self.write(channel + reg.DMA_CONTROL, reg.DMA_RUN)
        self.write(channel + reg.DMA_ADDRESS, address)
        self.write(channel + reg.DMA_LENGTH, size)

    def _wait(self, start: int, max_cycles: int, words_moved: int) -> None:
        """Let time pass before the next poll: the longer the wait so far, the more."""
        elapsed = self.cycles - start
        if elapsed > max_cycles + SLACK_CYCLES + SLACK_CYCLES_PER_WORD * words_moved:
            raise TimeoutError(f"the engine did not answer within {max_cycles:,} cycles")
        self.run(min(SHORTEST_POLL + elapsed // 256, LONGEST_POLL))
