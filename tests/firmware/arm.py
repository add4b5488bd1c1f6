"""Debian's CPython and MicroPython for 32-bit ARM, under qemu as a Zynq-7000's Cortex-A9."""

import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from spikeloom_overlay.sim.toolchain import cache_folder
from tests.firmware.micropython import FIRMWARE, micropython_environment

RELEASE, PACKAGES = "trixie", "python3,micropython,libffi8"


def tool(name: str) -> str:
    found = shutil.which(name)
    assert found, f"{name} is missing. On Debian or Ubuntu: apt install qemu-user mmdebstrap"
    return found


def arm_root() -> Path:
    """The packages, unpacked once into the cache. Nothing in them is run to install them."""
    folder = cache_folder() / "test-environments" / f"armhf-{RELEASE}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "ready").exists():
            shutil.rmtree(folder / "root", ignore_errors=True)
            options = ["--quiet", "--variant=extract", "--architectures=armhf", f"--include={PACKAGES}"]
            subprocess.run([tool("mmdebstrap"), *options, RELEASE, folder / "root"], check=True)
            if not (folder / "root" / "lib").exists():
                (folder / "root" / "lib").symlink_to("usr/lib")
            (folder / "ready").touch()
    return folder / "root"


def arm_command(interpreter: str, *qemu_options: str) -> list:
    root = arm_root()
    return [tool("qemu-arm"), "-cpu", "cortex-a9", "-L", root, *qemu_options, root / "usr/bin" / interpreter]


def arm_environment() -> dict[str, str]:
    root = arm_root()
    return micropython_environment(
        PYTHONPATH=str(FIRMWARE), PYTHONHOME=str(root / "usr"), PYTHONPYCACHEPREFIX=str(root / "pycache")
    )
