"""The simulator's tools, for those who want `device="rtl"`."""

from pathlib import Path

from spikeloom.core.errors import SpikeloomError
from spikeloom.core.progress import say
from spikeloom_overlay.sim import toolchain


def setup(*, show_progress: bool = False) -> dict[str, Path]:
    """Install the tools that are not on PATH, and return where each one is."""
    if missing := toolchain.missing():
        say(f"Installing {' and '.join(missing)} from conda-forge into {toolchain.prefix()}")
    try:
        toolchain.install(show_progress=show_progress)
    except toolchain.ToolError as error:
        raise SpikeloomError(str(error)) from None
    return {tool: toolchain.find(tool) for tool in toolchain.PACKAGES}
