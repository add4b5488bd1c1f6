"""Loads the bitstream through the pynq package, and sets and checks its clock."""

import time
import warnings
from pathlib import Path
from typing import Any

from .. import registers
from ..clock import now
from ..errors import FirmwareError

INSTANCE = "spikeloom_0"
HEADER_BYTES = 256  # a bitstream starts with the name of its design
CLOCK_TOLERANCE = 0.02
MEASURING_SECONDS = 0.02
_REBUILD = "Run `spikeloom board build` for this board, then `spikeloom board deploy`."


def load(bitstream: str) -> Any:
    """Program the fabric. Returns our block's registers as an array of words.

    The files are checked first, since touching a register that another design lacks hangs the processor.
    """
    try:
        import pynq
        from pynq.pl_server.global_state import clear_global_state
    except ImportError as error:
        raise FirmwareError(f"{error}. Use the image's Python: /usr/local/share/pynq-venv.") from None

    bit = Path(bitstream).absolute()
    handoff = bit.with_suffix(".hwh")
    for path in (bit, handoff):
        if not path.is_file():
            raise FirmwareError(f"{path} is missing; pynq needs the .bit and the .hwh together. {_REBUILD}")
    description = handoff.read_bytes()
    with bit.open("rb") as stream:
        if b"spikeloom" not in stream.read(HEADER_BYTES):
            raise FirmwareError(f"{bit} is the bitstream of another design. {_REBUILD}")
    if INSTANCE.encode() not in description:
        raise FirmwareError(f"{handoff} describes another design. {_REBUILD}")
    if (b'MODTYPE="processing_system7"' in description) != (_processor() == "armv7l"):
        raise FirmwareError(f"{bit} was built for another kind of Zynq than this board's. {_REBUILD}")
    try:
        clear_global_state()  # pynq 3.0.1 loads nothing while it remembers a bitstream that has gone
        overlay = pynq.Overlay(str(bit))
        mmio = pynq.MMIO(
            overlay.ip_dict[INSTANCE]["phys_addr"], registers.WINDOW_BYTES, device=overlay.device
        )
    except Exception as error:  # pynq and its parser raise many kinds
        raise FirmwareError(
            f"pynq could not load {bit}: {error}\nCheck that it was built for this board, "
            "that you are root and, on a KV260, that `xmutil unloadapp` has run."
        ) from error
    is_mapped = overlay.device.has_capability("MEMORY_MAPPED")
    return memoryview(mmio.array).cast("B").cast("I") if is_mapped else mmio.array


def _processor() -> str:
    import pynq

    try:
        device = pynq.Device.active_device
    except RuntimeError as error:
        raise FirmwareError(f"pynq finds no FPGA: {error} Run as root, with XILINX_XRT=/usr.") from None
    return getattr(device, "arch", None) or pynq.ps.CPU_ARCH


def set_clock(built_mhz: float) -> float:
    """Set the fastest clock that is no faster than the build's, and return it.

    Loading an overlay copies the build's divisors, which give another frequency under the board's own PLL.
    """
    from pynq.ps import Clocks

    asked = built_mhz
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that pynq takes the nearest frequency, which may be above
        while asked > built_mhz / 2:
            Clocks.fclk0_mhz = asked
            if Clocks.fclk0_mhz <= built_mhz * 1.0001:
                return Clocks.fclk0_mhz
            asked *= 0.99
    raise FirmwareError(f"The clock cannot be set to {built_mhz:g} MHz; it stays at {Clocks.fclk0_mhz:g}.")


def check_clock(read: Any, expected_mhz: float) -> None:
    """Count cycles against the processor's clock. An interruption only widens the bounds."""

    def sample() -> "tuple[float, int, float]":
        return now(), read(registers.CLOCK_COUNT), now()

    before_first, first, after_first = sample()
    time.sleep(MEASURING_SECONDS)
    before_second, second, after_second = sample()
    millions = (second - first) % (1 << 32) / 1e6
    least, most = millions / (after_second - before_first), millions / (before_second - after_first)
    if not least * (1 - CLOCK_TOLERANCE) <= expected_mhz <= most * (1 + CLOCK_TOLERANCE):
        raise FirmwareError(
            f"The overlay's clock runs at {(least + most) / 2:.1f} MHz but was set to {expected_mhz:g}. "
            "Check that the SD card's image is the one for this board."
        )
