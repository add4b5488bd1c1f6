"""Verilator, its C++ compiler and MicroPython: those on PATH, or else a private copy from conda-forge."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from spikeloom_fw.errors import FirmwareError

PACKAGES = {"verilator": "verilator>=5.036", "micropython": "micropython>=1.27"}
BLOCK_BYTES = 4096


class ToolError(FirmwareError):
    """A tool is missing or has failed."""


def cache_folder() -> Path:
    return Path(os.environ.get("SPIKELOOM_CACHE") or user_cache_path("spikeloom"))


def trim(folder: Path, pattern: str, most_bytes: int) -> None:
    """Delete the cache entries that were used longest ago, until the rest fit. The newest always stays.

    An entry is the files whose names match `pattern` and have one stem. Each takes at least a disk block.
    """
    entries: dict[str, list[tuple[float, int, Path]]] = {}
    for path in folder.iterdir():
        if re.fullmatch(pattern, path.name):
            with suppress(FileNotFoundError):  # another process is trimming too
                status = path.stat()
                entry = entries.setdefault(path.name.partition(".")[0], [])
                entry.append((status.st_mtime, max(status.st_size, BLOCK_BYTES), path))
    total = 0
    for age, files in enumerate(sorted(entries.values(), key=max, reverse=True)):
        total += sum(size for _, size, _ in files)
        for _, _, path in files if age and total > most_bytes else ():
            with suppress(OSError):  # on Windows, a library that is in use
                path.unlink()


def prefix() -> Path:
    return cache_folder() / "toolchain"


def _locate(tool: str) -> str | None:
    return shutil.which(tool) or shutil.which(tool, path=prefix() / "bin")


def missing() -> list[str]:
    return [tool for tool in PACKAGES if not _locate(tool)]


def find(tool: str) -> Path:
    found = _locate(tool)
    if not found:
        raise ToolError(f"{tool} is not installed. Run `spikeloom setup`, or put it on PATH.")
    return Path(found)


def environment(tool: str) -> dict[str, str]:
    """Variables under which a tool finds the programs installed beside it."""
    return os.environ | {"PATH": f"{find(tool).parent}{os.pathsep}{os.environ.get('PATH', '')}"}


def install(*, show_progress: bool = False) -> None:
    """Install whatever is missing. With nothing missing it needs no network."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_folder() / "toolchain.lock"):
        if not missing():
            return
        if " " in str(prefix()) and "verilator" in missing():
            raise ToolError(
                f"Verilator cannot run from {prefix()}, which has a space. "
                "Set SPIKELOOM_CACHE to another folder."
            )
        try:
            # The prefix ends up with exactly these, so name those that it has already too.
            fetch([PACKAGES[tool] for tool in PACKAGES if not shutil.which(tool)], prefix(), show_progress)
        except Exception as error:  # rattler's errors share no base class
            reason = str(error).strip().splitlines()[0]
            raise ToolError(
                f"Could not install {' and '.join(missing())} from conda-forge: {reason}\n"
                "Check the network, or install them yourself and put them on PATH. On Windows, use WSL."
            ) from error


def fetch(specs: list[str], target: Path, show_progress: bool = False) -> None:
    """Make a folder hold these conda-forge packages and what they need."""
    import asyncio
    from multiprocessing.pool import ThreadPool

    import rattler

    async def solve_and_install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, target, show_progress=show_progress, execute_link_scripts=False)

    with ThreadPool(1) as pool:  # in a notebook, this thread already runs an event loop
        pool.apply(asyncio.run, [solve_and_install()])
