"""A model that learns under MicroPython, through the ESP32's pins of the ULX3S's top module."""

import numpy as np

from spikeloom import Classifier
from spikeloom_fw import Model
from spikeloom_overlay.sim.twin_port import TwinPort
from spikeloom_overlay.sim.ulx3s import ESP32
from tests.firmware.micropython import HERE, run_micropython
from tests.overlay.uart.boards import LANES, engine_board, plugged_in

SAMPLES = np.random.default_rng(0).integers(256, size=(12, 64)).tolist()
PROGRAM = f"""
import sys
stand_in = {{}}
exec(open(sys.argv[1]).read(), stand_in)
sys.modules["machine"] = type("machine", (), {{"UART": stand_in["UART"]}})
from spikeloom_fw import Model
from spikeloom_fw.ports import esp32

port = esp32.Esp32Port(retry=60)  # the simulation is slow
with Model(sys.argv[2], port) as model:
    print([model.learn(bytes(sample), n % 3) for n, sample in enumerate({SAMPLES})])
    model.save(sys.argv[3])
port.close()
"""


def test_it_learns_as_the_twin_does(tmp_path):
    start, learnt, expected = (tmp_path / f"{name}.loom" for name in ("start", "learnt", "expected"))
    with Classifier(64, 3, "16", f"twin?lanes={LANES}", examples=np.array(SAMPLES, np.uint8)) as untrained:
        untrained.save(start)
    with Model(start, TwinPort(LANES)) as model:
        answers = [model.learn(bytes(sample), n % 3) for n, sample in enumerate(SAMPLES)]
        model.save(expected)
    with plugged_in(engine_board(), ESP32) as port:
        arguments = HERE / "esp32/machine.py", start, learnt
        printed = run_micropython(PROGRAM, *arguments, heap="1M", SERIAL=port, SPIKELOOM_LOCK="/no/lock")
    assert printed == f"{answers}\n"
    weights = [
        Classifier.load(path, f"twin?lanes={LANES}").checkpoint.tensors for path in (start, learnt, expected)
    ]
    assert any((weights[0][name] != weights[1][name]).any() for name in weights[0])
    assert all((weights[1][name] == weights[2][name]).all() for name in weights[0])
