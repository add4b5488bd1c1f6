"""--meter: what it accepts, users' classes, and the meter board's serial lines."""

import os
import threading
import time
import tty
from contextlib import contextmanager

import pytest

from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.link import connect
from spikeloom.power import check_meter, instruments, meters
from spikeloom.power.meters import InstrumentMeter, open_meter
from spikeloom_fw.power import board_sampler
from spikeloom_overlay.sim.twin_port import TwinPort
from tests.firmware.sysfs import make_sysfs
from tests.host.serving import served


@pytest.fixture(scope="module")
def twin():
    with connect("twin", lanes=8) as device:
        yield device


def first_readings(meter, count):
    readings = []
    deadline = time.monotonic() + 60
    while len(readings) < count and time.monotonic() < deadline:
        time.sleep(0.01)
        readings += meter.drain()
    meter.close()
    return readings[:count]


@pytest.mark.parametrize(
    "spec",
    ["auto", "None", "HWMON", "ina226:COM5?shunt=0.01", "INA219:/dev/ttyACM0?Shunt=1e-1", "ina260:COM12"],
)
def test_each_documented_form_is_accepted_without_opening_anything(spec):
    assert check_meter(spec) is None


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("", "is not a meter"),
        ("hwmon0", "is not a meter"),
        ("ina226", "shunt=OHMS"),
        ("ina226:COM5", "shunt=OHMS"),
        ("ina226:?shunt=0.1", "shunt=OHMS"),
        ("ina226:COM5?shunt=0", "R100 is 0.1"),
        ("ina226:COM5?shunt=100", "at most 1 ohm"),
        ("ina226:COM5?shunt=0,1", "R100 is 0.1"),
        ("ina226:COM5?shunt=nan", "shunt=OHMS"),
        ("ina226:COM5?shunt=0.1&baud=9600", "shunt=OHMS"),
        ("ina260:COM5?shunt=0.1", "has its own shunt"),
        ("ina228:COM5", "No module named 'ina228'"),
        ("json:Missing", "has no attribute 'Missing'"),
        ("json:loads", "is not a class with a method read"),
    ],
)
def test_a_bad_meter_is_refused_with_its_cause(spec, cause):
    with pytest.raises(InputError, match=cause):
        check_meter(spec)


def test_a_simulator_has_no_sensor(twin):
    assert open_meter("auto", twin, time.monotonic) is None
    with pytest.raises(InputError, match="A simulator has no sensor"):
        check_meter("hwmon", twin)


def test_a_boards_sensor_is_read_through_the_firmware_by_default(tmp_path):
    sampler = board_sampler(make_sysfs(tmp_path, [{"name": "ina260_u14", "power1_input": 3_450_000}]))
    with served(TwinPort(8), sampler) as url, connect(url) as device:
        assert open_meter("none", device, time.monotonic) is None
        meter = open_meter("auto", device, time.monotonic)
        readings = first_readings(meter, 2)
    assert (meter.rail, [reading.watts for reading in readings]) == ("ina260_u14", [3.45, 3.45])


BENCH = """
from pathlib import Path

class Bench:
    rail = "12 V"
    values = iter([2.5, 0, None, float("nan"), -1, 1e6, "OVLD", "2.75"])
    def read(self):
        return next(self.values)
    def close(self):
        Path(__file__).with_name("closed").touch()

class Unplugged(Bench):
    def __init__(self):
        raise OSError("no such instrument")
"""


def test_a_users_meter_gives_watts_or_gaps_and_is_closed(twin, tmp_path, monkeypatch):
    (tmp_path / "my_bench.py").write_text(BENCH)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(meters, "READ_EVERY_SECONDS", 0.001)
    meter = open_meter("my_bench:Bench", twin, time.monotonic)
    readings = first_readings(meter, 9)
    assert [reading.watts for reading in readings] == [2.5, *[None] * 6, 2.75, None]
    assert all(bool(reading.problem) == (reading.watts is None) for reading in readings)
    assert meter.rail == "12 V"
    assert (tmp_path / "closed").exists()
    with pytest.raises(SpikeloomError, match="did not open: OSError: no such instrument"):
        open_meter(f"{tmp_path / 'my_bench.py'}:Unplugged", twin, time.monotonic)


def test_a_stuck_meter_holds_nothing_up(monkeypatch):
    monkeypatch.setattr(meters, "CLOSE_SECONDS", 0.01)
    release = threading.Event()
    meter = InstrumentMeter(type("Stuck", (), {"read": lambda _: release.wait()})(), time.monotonic)
    assert meter.drain() == []
    meter.close()
    release.set()


@contextmanager
def talking(link, *lines):
    """A serial port at `link` that says these lines over and over."""
    board, port = os.openpty()
    tty.setraw(port)
    link.symlink_to(os.ttyname(port))
    unplugged = threading.Event()

    def talk():
        while not unplugged.wait(0.02):
            os.write(board, b"".join(line + b"\r\n" for line in lines))

    thread = threading.Thread(target=talk)
    thread.start()
    try:
        yield
    finally:
        unplugged.set()
        thread.join()
        link.unlink()
        os.close(board)
        os.close(port)


def open_ina(chip, port, query="?shunt=0.1"):
    return instruments.instrument_opener(f"{chip}:{port}{query}")()


@pytest.mark.parametrize(("chip", "query", "watts"), [("ina219", "?shunt=0.1", 0.24), ("ina260", "", 12)])
def test_watts_come_from_the_two_voltages_whatever_else_the_port_says(tmp_path, chip, query, watts):
    good = f"spikeloom-meter 1 {chip} 12000000 2000000".encode()
    with talking(tmp_path / "port", b"MicroPython v1.27 \xff\xfe", good[9:], good):
        board = open_ina(chip, tmp_path / "port", query)
        assert board.read() == pytest.approx(watts)
        board.close()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"spikeloom-meter 1 ina219 12000000 2000000", "is an ina219, not an ina226"),
        (b"spikeloom-meter 1 ina226 12000000 -2000000", "IN\\+ goes to the supply"),
        (b"spikeloom-meter 1 ina226 0 2000000", "VBUS to IN-"),
        (b"spikeloom-meter 1 error no sensor answers", "no sensor answers"),
    ],
)
def test_a_wiring_mistake_is_named_before_the_run_starts(tmp_path, line, cause):
    with talking(tmp_path / "port", line), pytest.raises(SpikeloomError, match=cause):
        open_ina("ina226", tmp_path / "port")


def test_a_missing_port_or_script_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(instruments, "SILENCE_SECONDS", 0.1)
    with pytest.raises(SpikeloomError, match="could not open port"):
        open_ina("ina226", tmp_path / "port")
    with talking(tmp_path / "port", b">>> "), pytest.raises(SpikeloomError, match="install-meter"):
        open_ina("ina226", tmp_path / "port")


def test_a_meter_board_that_is_unplugged_is_read_again_when_it_returns(tmp_path):
    with talking(tmp_path / "port", b"spikeloom-meter 1 ina226 12000000 20000000"):
        board = open_ina("ina226", tmp_path / "port")
    for _ in range(2):
        with pytest.raises(OSError):
            board.read()
    with talking(tmp_path / "port", b"spikeloom-meter 1 ina226 12000000 25000000"):
        assert board.read() == pytest.approx(3.0)
        board.close()
