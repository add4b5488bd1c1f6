"""Runs the cocotb bench."""

import shutil
import sys
from importlib.metadata import version

from cocotb_tools.runner import get_results, get_runner

from spikeloom_overlay.sim import toolchain
from spikeloom_overlay.sim.verilator import cached
from tests.overlay.bus.echo import echo_verilog


def test_an_independent_axi_master_and_memory_agree(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", toolchain.environment("verilator")["PATH"])
    monkeypatch.setenv("MAKEFLAGS", f"OPT_FAST=-O0 OPT_GLOBAL=-O0 PYTHON3={sys.executable}")
    runner = get_runner("verilator")
    program = tmp_path / "spikeloom"

    def compile_to(path):
        source = tmp_path / "echo.v"
        source.write_text(echo_verilog(), encoding="utf-8")
        options = ["-Wno-fatal", "-Wno-lint", "--output-split", "0"]
        runner.build(
            sources=[source],
            hdl_toplevel="spikeloom",
            build_dir=tmp_path,
            build_args=options,
            timescale=("1ns", "1ps"),
        )
        shutil.copy(program, path)

    # The program has the place of cocotb's libraries built in.
    key = [echo_verilog(), version("cocotb"), get_runner.__code__.co_filename]
    shutil.copy(cached("cocotb", [part.encode() for part in key], compile_to), program)
    results = runner.test(
        test_module="tests.overlay.bus.axi_bench",
        hdl_toplevel="spikeloom",
        hdl_toplevel_lang="verilog",
        build_dir=tmp_path,
        seed=0,
    )
    assert get_results(results) == (6, 0)  # run, failed; the runner may return quietly after a failure
