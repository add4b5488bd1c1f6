"""Verilog to a shared library, cached in two steps: sources to Verilog, and Verilog to library.

A warm start imports neither Amaranth nor any gateware, and an edit that leaves the Verilog as it was
compiles nothing.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from spikeloom_fw import packets, registers

from . import toolchain

PACKAGE = Path(__file__).parents[1]
HARNESS = Path(__file__).with_name("harness.cpp")
CACHE_BYTES = 256 << 20  # about twenty designs
OPTIONS = [
    *("--cc", "--exe", "--build", "-j", "0", "--top-module", "spikeloom", "--no-timing", "-O3"),
    *("--x-assign", "fast", "--x-initial", "fast", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("--timescale", "1ns/1ns"),
    # One translation unit of small functions compiles several times sooner than any other shape.
    *("--output-split", "0", "--output-split-cfuncs", "500"),
    *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0"),
    *("-CFLAGS", "-fPIC -fvisibility=hidden", "-LDFLAGS", "-shared"),
]
if sys.platform == "linux":  # the compiler's C++ library may be newer than the one that Python has loaded
    OPTIONS += ["-LDFLAGS", "-static-libstdc++ -Wl,--exclude-libs,ALL"]


def cached(kind: str, key: list[bytes], make: Callable[[Path], object]) -> Path:
    """The file that `make` writes for this key. One process makes it; others wait; none sees half of it."""
    digest = hashlib.sha256(b"\0".join(key)).hexdigest()[:24]
    path = toolchain.cache_folder() / "rtl" / f"{digest}.{kind}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                draft = path.with_suffix(".draft")
                make(draft)
                draft.replace(path)
        toolchain.trim(path.parent, r"[0-9a-f]{24}\..+", CACHE_BYTES)
    with suppress(OSError):  # the cache may be read-only
        os.utime(path)  # it is the last to be trimmed now
    return path


def shipped_verilog(lanes: int) -> str:
    """`overlay_verilog(lanes)`, written anew only when a source has changed."""

    def elaborate(path: Path) -> None:
        from ..top import overlay_verilog

        toolchain.find("verilator")  # better to fail before the wait than after it
        path.write_text(overlay_verilog(lanes), encoding="utf-8")

    sources = [Path(packets.__file__), Path(registers.__file__), *sorted(PACKAGE.rglob("*.py"))]
    gateware = [path.read_bytes() for path in sources if path.parent not in _NOT_GATEWARE]
    key = [f"{lanes} {version('amaranth')}".encode(), *gateware]
    return cached("v", key, elaborate).read_text(encoding="utf-8")


_NOT_GATEWARE = (PACKAGE / "sim", PACKAGE / "boards")


def library(verilog: str, *, tracing: bool = False, harness: Path = HARNESS) -> Path:
    """The design and the harness, compiled."""
    options = [*OPTIONS, "--trace"] if tracing else OPTIONS

    def compile_to(path: Path) -> None:
        command = [str(toolchain.find("verilator")), *options, "-o", "design.so", "design.v", harness.name]
        print("Compiling the RTL with Verilator; later runs will reuse it.", file=sys.stderr)
        # Verilator's makefiles cannot take spaces in paths, so everything is copied to a plain one.
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "design.v").write_text(verilog, encoding="utf-8")
            (folder / harness.name).write_bytes(harness.read_bytes())
            log = path.with_suffix(".log")
            with log.open("wb") as output:
                # Verilator runs a make and a Python of its own, which ours must not disturb.
                environment = toolchain.environment("verilator") | {"MAKEFLAGS": "", "PYTHONPATH": ""}
                done = subprocess.run(command, cwd=folder, env=environment, stdout=output, stderr=output)
            if done.returncode:
                raise toolchain.ToolError(f"Verilator could not compile the RTL. Its output is in {log}")
            log.unlink()
            path.write_bytes((folder / "obj_dir" / "design.so").read_bytes())

    key = [verilog.encode(), harness.read_bytes(), os.fsencode(" ".join(options))]
    return cached("so", key, compile_to)
