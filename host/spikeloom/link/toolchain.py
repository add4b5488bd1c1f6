"""The simulator's tools, for those who want `device="rtl"`."""

from pathlib import Path

from spikeloom.core.errors import SpikeloomError
from spikeloom.core.progress import say
from spikeloom_overlay.sim import toolchain


def setup(*, show_progress: bool = False) -> dict[str, Path]:
    """Install Verilator, its C++ compiler and MicroPython unless they are on PATH, and say where each is.

    They come from conda-forge and go into the cache folder.

    Args:
        show_progress: Show bars for the downloads.
    """
    if missing := toolchain.missing():
        say(f"Installing {' and '.join(missing)} from conda-forge into {toolchain.prefix()}")
    try:
        toolchain.install(show_progress=show_progress)
    except toolchain.ToolError as error:
        raise SpikeloomError(str(error)) from None
    return {tool: toolchain.find(tool) for tool in toolchain.PACKAGES}
