"""`spikeloom setup`"""

import sys


def command() -> None:
    """Install Verilator, its C++ compiler and MicroPython, unless they are on PATH.

    `--device rtl` needs Verilator. The tools come from conda-forge and go into the cache folder.
    """
    from spikeloom.link.toolchain import setup

    for tool, path in setup(show_progress=sys.stderr.isatty()).items():
        print(f"{tool}: {path}")
