"""200 MNIST images give the twin's weights over every link, and under MicroPython on the RTL."""

import pytest

import spikeloom
from spikeloom.link import connect, tokens
from spikeloom_overlay.sim.twin_port import TwinPort
from spikeloom_overlay.sim.verilator import library, shipped_verilog
from tests.firmware.boards import TOKEN, micropython_board
from tests.host.link.relay import Faults, null_modem
from tests.host.link.routes import route

SMALL, SHIPPED = (8, "16"), (128, "256")  # lanes, and the hidden layer


def train(folder, device, net, epochs=1, seed=0):
    settings = {"data": "mnist-small", "limit": 200, "net": net, "epochs": epochs, "seed": seed}
    summary = spikeloom.train("images", folder, device=device, report=False, quiet=True, **settings).summary
    return summary["weights_sha256"], summary["train_cycles_per_sample"], summary["test_accuracy"]


@pytest.mark.parametrize("kind", ["tcp", "serial"])
def test_a_faulty_link_gives_the_twins_weights(kind, tmp_path):
    faults = Faults(seed=3, rate=0.08)
    expected = train(tmp_path / "twin", "twin", "256")  # first, so no client waits for the twin to compile
    with route(kind, TwinPort(), faults) as url:
        assert train(tmp_path / "linked", url, "256") == expected
    assert faults.done.total() > 5


def test_the_shipped_rtl_gives_the_twins_weights_and_cycles_through_its_dma(tmp_path):
    assert train(tmp_path / "rtl", "rtl", "256") == train(tmp_path / "twin", "twin", "256")


def test_a_second_epoch_or_run_uploads_no_samples(tmp_path):
    uploaded = []
    with route("tcp", TwinPort(8), Faults()) as url:
        for seed in range(2):
            with connect(url) as device:
                train(tmp_path / str(seed), device, "16", epochs=3, seed=seed)
                uploaded.append(device.uploaded_bytes)
    assert 400 * 784 < uploaded[0] < 400 * 800 and uploaded[1] == 0


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("tcp", SMALL),
        *(pytest.param(*case, marks=pytest.mark.full) for case in [("serial", SMALL), ("tcp", SHIPPED)]),
    ],
)
def test_micropython_serving_the_rtl_gives_the_twins_weights(kind, size, tmp_path, monkeypatch):
    lanes, net = size
    monkeypatch.setenv(tokens.TOKEN_VARIABLE, TOKEN)
    rtl = library(shipped_verilog(lanes))
    with null_modem() as (host, board), micropython_board(tmp_path, rtl, serial=board) as url:
        linked = train(tmp_path / "linked", url if kind == "tcp" else f"serial://{host}", net)
    assert linked == train(tmp_path / "twin", f"twin?lanes={lanes}", net)
