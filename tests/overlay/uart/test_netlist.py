"""The ULX3S's top as Yosys synthesises it for the bitstream, driven only through its UART pins.

An engine of 8 lanes stands in for 32, and a clock of 6 MHz for the board's, so that a bit lasts two cycles.
"""

import subprocess
from itertools import islice

import numpy as np
import pytest

import spikeloom
from spikeloom.link import local_device
from spikeloom.tasks.lane import task as lane
from spikeloom.tasks.lane.driving import drive_lap
from spikeloom_overlay.boards import ecp5
from spikeloom_overlay.sim.ecp5_cells import cells
from spikeloom_overlay.sim.ulx3s import SimulatedUlx3s
from spikeloom_overlay.sim.verilator import cached
from spikeloom_overlay.ulx3s import ulx3s_verilog
from tests.host.runs.every_task import write_recordings
from tests.overlay.uart.boards import LANES, SLOW_MHZ, port_to

pytestmark = pytest.mark.full

TO_VERILOG = f"read_json {ecp5.NETLIST}; splitnets; opt_clean -purge; write_verilog -noattr netlist.v"
TINY_RUNS = {
    "images": {"data": "pictures.npz", "net": "8", "epochs": 1},
    "table": {"data": "machines.csv", "net": "8", "epochs": 1, "limit": 20},
    "events": {"data": "recordings", "pool": 6, "net": "8", "epochs": 1},
    "maze": {"maze": "open", "episodes": 1, "test_episodes": 1, "timeout_ticks": 256},
    "value": {"episodes": 1},
    "lane": {"steps": 5},
    "gym": {"env": "CartPole-v1", "episodes": 1, "test_episodes": 1, "survey_steps": 50},
}


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    def synthesise(path):
        folder = tmp_path_factory.mktemp("netlist")
        (folder / ecp5.VERILOG).write_text(verilog, encoding="utf-8")
        for command in (ecp5.SYNTHESISE, ["yosys", "-p", TO_VERILOG]):
            assert ecp5.start(command, folder, subprocess.DEVNULL).wait() == 0
        path.write_bytes((folder / "netlist.v").read_bytes())

    verilog = ulx3s_verilog(LANES, SLOW_MHZ)
    key = [each.encode() for each in (verilog, TO_VERILOG, *ecp5.SYNTHESISE)]
    netlist = cached("netlist", key, synthesise).read_text(encoding="utf-8")
    assert "always @" not in netlist
    assert all(cell in netlist for cell in ("DP16KD", "MULT18X18D", "TRELLIS_DPR16X4", "EHXPLLL"))
    return SimulatedUlx3s(netlist + cells(), SLOW_MHZ)


def test_the_self_test_passes(board):
    checks = spikeloom.selftest(local_device(port_to(board)))
    assert [str(check) for check in checks if not check.passed and check.name != "clock"] == []


@pytest.mark.parametrize("task", TINY_RUNS)
def test_a_task_gives_the_twins_weights(board, task, tmp_path, monkeypatch):
    def learn(name, device):
        summary = spikeloom.train(task, name, device=device, report=False, **TINY_RUNS[task]).summary
        assert summary["counters"]["row_writes"]
        return summary["weights_sha256"], summary["counters"]["cycles"]

    monkeypatch.chdir(tmp_path)
    for name, size in {"CROSSING_TICKS": 768, "TEST_PLACES": 1, "TEST_TICKS": 256}.items():  # to save minutes
        monkeypatch.setattr(f"spikeloom.tasks.value.{name}", size)
    monkeypatch.setattr(lane, "drive_lap", lambda steps, *rest: drive_lap(islice(steps, 5), *rest))
    write_recordings("recordings")
    np.savez(
        "pictures.npz",
        x=np.random.default_rng(0).integers(256, size=(20, 8, 8), dtype=np.uint8),
        y=np.arange(20) % 2,
    )
    assert learn("netlist", local_device(port_to(board))) == learn("twin", f"twin?lanes={LANES}")
