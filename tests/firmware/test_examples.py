"""The stand-alone examples, over the RTL."""

import re
import subprocess

import spikeloom
from spikeloom import formats
from spikeloom.data.idx import read_idx
from spikeloom_overlay.sim.verilator import library, shipped_verilog
from tests.firmware.boards import RTL_SERVICE, board_variables
from tests.firmware.micropython import HERE, run_micropython
from tests.firmware.pynq_board.environments import ROOT, pynq_python, variables
from tests.firmware.pynq_board.files import write_overlay
from tests.firmware.standalone import run_standalone
from tests.host.data.writers import write_idx_set

LANES = 8
BUNDLED = ROOT / "host/spikeloom/data/mnist_small"
ON_A_SIMULATED_DEVICE = """
import runpy, sys
from pynq_board.device import SimulatedDevice
device = SimulatedDevice("armv7l")
runpy.run_path(sys.argv[1])
print(device.work["transfers"], "transfers")
"""


def numbers(text):
    return [float(number) for number in re.findall(r"[\d.]+", text)]


def test_the_micropython_loop_follows_the_drift(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, results = ROOT / "examples/drifting_sensor.py", []
    for run in (
        lambda: run_standalone("micropython", tmp_path, example, LANES),
        lambda: run_micropython(
            RTL_SERVICE, library(shipped_verilog(LANES)), example, **board_variables(tmp_path)
        ),
    ):
        with spikeloom.Classifier(24, 3, "32", f"twin?lanes={LANES}") as classifier:
            classifier.save("sensor.loom")
        results.append((run(), formats.load("sensor.loom").weights_sha256))
    assert results[0] == results[1]
    new, frozen, learning = numbers(results[1][0])
    assert new > 90 and frozen < 65 and learning > 90


def test_the_notebook_trains_through_real_pynq(tmp_path):
    options = {"data": "mnist-small", "limit": 20, "epochs": 1, "net": "16", "report": False, "quiet": True}
    run = spikeloom.train("images", tmp_path / "start", device=f"twin?lanes={LANES}", **options)
    with spikeloom.Classifier.load(run.path, f"twin?lanes={LANES}") as classifier:
        classifier.save(tmp_path / "digits.loom")
        x, y = (read_idx(path)[:480] for path in sorted(BUNDLED.glob("train-*")))
        write_idx_set(tmp_path, (x, y), gzipped=True)
        classifier.rate = 1
        classifier.learn(x[80:], y[80:])
        expected = classifier.checkpoint.weights_sha256
    bitstream = write_overlay(tmp_path, library(shipped_verilog(LANES)), "armv7l")
    environment = variables(**board_variables(tmp_path, bitstream=bitstream))
    environment["PYTHONPATH"] += f":{HERE}"
    command = [pynq_python("3.1.2"), "-c", ON_A_SIMULATED_DEVICE, ROOT / "examples/pynq_digits.py"]
    before, after, transfers = numbers(
        subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    )
    assert after > before + 20 and transfers > 480
    assert formats.load(tmp_path / "digits.loom").weights_sha256 == expected
