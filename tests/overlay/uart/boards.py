"""Simulated ULX3S boards, and ports to them."""

import functools
import os
import select
import threading
import tty
from contextlib import contextmanager

from spikeloom_fw.bridge import END
from spikeloom_fw.ports.uart import UartPort
from spikeloom_overlay.sim.ecp5_cells import PLL
from spikeloom_overlay.sim.ulx3s import PC, Line, SimulatedUlx3s
from spikeloom_overlay.ulx3s import uart_verilog, ulx3s_verilog
from tests.overlay.bus.echo import Echo

LANES = 8
SLOW_MHZ = 6  # two cycles a bit, so that the line takes few cycles to simulate
RETRY_SECONDS = 0.02  # simulated; just over the bridge's longest wait at that clock


@functools.cache
def _verilog(mhz, echo):
    return (uart_verilog(Echo(), LANES, mhz) if echo else ulx3s_verilog(LANES, mhz)) + PLL


def echo_board(mhz=SLOW_MHZ, **options):
    return SimulatedUlx3s(_verilog(mhz, echo=True), mhz, **options)


def engine_board():
    return SimulatedUlx3s(_verilog(SLOW_MHZ, echo=False), SLOW_MHZ)


class SimulatedPort(UartPort):
    """The real port, told only that it is no board."""

    backend = "rtl"


def port_to(board, uart=PC, line=Line, **options):
    return SimulatedPort(line(board, uart), RETRY_SECONDS, **options)


@contextmanager
def plugged_in(board, uart=PC):
    """Yield the name of a serial port whose far end is one of the board's UARTs."""
    line, (far, near), stop = Line(board, uart), os.openpty(), threading.Event()
    tty.setraw(near)

    def relay():
        request = b""
        while not stop.is_set():
            if select.select([far], [], [], 0.05)[0]:
                request += os.read(far, 1 << 16)
                if len(request) > 1 and request[-1] == END:
                    line.write(request)
                    request, reply = b"", line.read(1 << 16, RETRY_SECONDS)
                    while reply:
                        reply = reply[os.write(far, reply) :]

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield os.ttyname(near)
    finally:
        stop.set()
        thread.join(10)
        os.close(near)
        os.close(far)
