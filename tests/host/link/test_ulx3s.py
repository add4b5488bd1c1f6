"""`ulx3s://PORT`, over a pty to the UART pins of the ULX3S's top module."""

import os

import numpy as np
import pytest

import spikeloom
from spikeloom.cli import main
from spikeloom.link import BusyError, LinkError, Window, connect
from spikeloom_fw.packets import COUNTERS, RUN
from spikeloom_overlay.sim.ulx3s import ESP32
from tests.overlay.uart.boards import LANES, SLOW_MHZ, engine_board, plugged_in, port_to

PATIENT = "?retry=60&reconnect=120"  # the simulation is slow


@pytest.fixture(scope="module")
def board():
    return engine_board()


@pytest.fixture
def url(board):
    with plugged_in(board) as port:
        yield f"ulx3s://{port}"


def test_a_run_gives_the_twins_weights_and_cycles(url, tmp_path):
    def learn(name, device):
        options = {"data": "mnist-small", "net": "8", "limit": 20, "epochs": 2, "report": False}
        return spikeloom.train("images", tmp_path / name, device=device, **options).summary

    board, twin = learn("board", url + PATIENT), learn("twin", f"twin?lanes={LANES}")
    assert board["backend"] == "board"
    assert board["weights_sha256"] == twin["weights_sha256"]
    assert board["counters"]["cycles"] == twin["counters"]["cycles"]


def test_it_describes_itself_and_is_held_by_one_program(url):
    with connect(url + PATIENT) as device:
        assert (device.url, device.board, device.lanes, device.clock_mhz) == (url, "ULX3S", LANES, SLOW_MHZ)
        assert not Window(device, 4).is_on_board
        with pytest.raises(BusyError):
            connect(url)
    connect(url + PATIENT).close()


def test_a_slow_transfer_says_so_before_anything_is_sent(url, board, capsys):
    with connect(url + PATIENT) as device:
        before = board.cycles
        device.store([np.full(1000, RUN)])
        assert capsys.readouterr().err == ""
        device.store([np.full(750_000, RUN)])
        assert f"each pass sends it: 3,000 kB over {url} takes about 10 s.\n" in capsys.readouterr().err
        assert board.cycles == before


def test_losing_the_engine_to_the_esp32_is_an_error(url, board):
    with connect(url + PATIENT) as device:
        port_to(board, ESP32)
        with pytest.raises(LinkError, match="taken over"):
            device.call([COUNTERS], 16)


def test_a_wrong_port_or_an_empty_fpga_is_named(tmp_path, capsys):
    assert main(["board", "selftest", "--device", f"ulx3s://{tmp_path}/absent"]) == 1
    assert "Check the port's name" in capsys.readouterr().err
    ends = os.openpty()
    for _ in range(2):  # the first must have let go of the port
        with pytest.raises(LinkError, match="board flash"):
            connect(f"ulx3s://{os.ttyname(ends[1])}?retry=0.01&reconnect=0.02")
    for end in ends:
        os.close(end)


def test_the_lane_tasks_default_network_shrinks_to_the_lanes(tmp_path):
    options = {"steps": 5, "exit_offset": 0.03, "device": "twin?lanes=32", "report": False}
    run = spikeloom.train("lane", tmp_path / "default", **options)
    assert [run.checkpoint.settings[key] for key in ("columns", "neurons")] == [32, 1]
    with pytest.raises(spikeloom.InputError, match="32 lanes hold 256"):
        spikeloom.train("lane", tmp_path / "chosen", neurons=4, **options)
