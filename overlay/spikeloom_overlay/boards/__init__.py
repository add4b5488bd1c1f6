"""The supported boards, and the files from which their overlay is built. `BOARDS` are those with a Zynq."""

from dataclasses import dataclass

from . import ecp5


@dataclass(frozen=True)
class Board:
    part: str
    family: str  # "zynq" or "zynqmp"
    base_address: int  # of the overlay's registers
    board_part: str = ""  # Vivado's own description of the board, which says how much DRAM there is
    high_memory_bytes: int = 0  # DRAM above 4 GiB
    usb_serial: str = "/dev/ttyPS0"  # the port that its USB cable carries
    release_fabric: str = ""  # a command that unloads the image's own application, if that holds the fabric
    boot_loaders: str = "bootpy.service"  # the units that load the image's own bitstream at boot


_ZYNQ_7020 = Board("xc7z020clg400-1", "zynq", 0x43C0_0000)
BOARDS = {
    "pynq-z1": _ZYNQ_7020,
    "pynq-z2": _ZYNQ_7020,
    "kv260": Board(
        "xck26-sfvc784-2LV-c",
        "zynqmp",
        0xA000_0000,
        "xilinx.com:kv260_som:*",
        high_memory_bytes=2 << 30,
        usb_serial="/dev/ttyPS1",
        release_fabric="/usr/bin/xmutil unloadapp",
        boot_loaders="bootpy.service dfx-mgr.service dfx-mgr-fw-load.service",
    ),
    "zcu104": Board("xczu7ev-ffvc1156-2-e", "zynqmp", 0xA000_0000, "xilinx.com:zcu104:*"),
}
BOARD_NAMES = (*BOARDS, ecp5.NAME)
