"""The PYNQ port on the real pynq package, over a simulated device."""

import subprocess
from contextlib import contextmanager

import pytest

from spikeloom import selftest, train
from spikeloom_overlay.sim.verilator import library, shipped_verilog
from tests.firmware.pynq_board.environments import ROOT, pynq_python, variables
from tests.overlay.bus.echo import DIVERT, HANG, echo_verilog

VERSIONS = ["3.1.2", *(pytest.param(version, marks=pytest.mark.full) for version in ("3.0.1", "4.0.0"))]


@pytest.mark.parametrize("version", VERSIONS)
def test_port_cases(version, tmp_path):
    designs = {"ECHO_LIBRARY": library(echo_verilog()), "ENGINE_LIBRARY": library(shipped_verilog(8))}
    command = [pynq_python(version), "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    done = subprocess.run(
        [*command, "tests/firmware/pynq_board/cases.py"],
        cwd=ROOT,
        env=variables(**designs, ECHO_HANG=HANG, ECHO_DIVERT=DIVERT, PYTEST_ADDOPTS=""),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def board(folder, version, lanes, arch, route="dma"):
    """The URL of a server that reaches the RTL through pynq."""
    arguments = [folder, library(shipped_verilog(lanes)), arch, route]
    command = [pynq_python(version), "-m", "pynq_board.serve", *arguments]
    folder = ROOT / "tests" / "firmware"  # one of pynq's dependencies installs a package named `tests`
    with subprocess.Popen(command, cwd=folder, env=variables(), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@pytest.mark.parametrize("route", ["dma", "fifo"])
def test_the_self_test_passes_through_pynq(route, tmp_path):
    with board(tmp_path, "3.1.2", 8, "armv7l", route) as url:
        assert [str(check) for check in selftest(url) if not check.passed and check.name != "clock"] == []


@pytest.mark.full
@pytest.mark.parametrize(
    ("version", "arch"), [("3.0.1", "armv7l"), ("3.1.2", "armv7l"), ("4.0.0", "aarch64")]
)
def test_200_mnist_images_through_pynq_give_the_twins_weights(version, arch, tmp_path):
    def learn(name, device):
        run = train(
            "images", tmp_path / name, device=device, data="mnist-small", limit=200, epochs=1, report=False
        )
        return [run.summary[key] for key in ("weights_sha256", "train_cycles_per_sample", "test_accuracy")]

    with board(tmp_path, version, 128, arch) as url:
        assert learn("pynq", url) == learn("twin", "twin")
