"""hwmon, on scratch trees, under both interpreters."""

import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from spikeloom_fw import power
from tests.firmware.micropython import run_micropython
from tests.firmware.sysfs import make_sysfs

SUPPLY = {"name": "ina260_u14", "power1_input": 3_450_000}
VOLTS_AND_AMPS = {"in0_input": 4, "in1_input": 12_000, "curr1_input": 900}
FAN = {"name": "pwmfan"}
REGULATOR = {"name": "irps5401", "power1_input": 500_000}


def run_cpython(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.fixture(params=[run_cpython, run_micropython], ids=["cpython", "micropython"])
def run(request):
    prelude = "import json, os, time\nfrom spikeloom_fw.power import *\n"
    return lambda code: json.loads(request.param(prelude + code))


def reading(run, sysfs):
    return run(f"s = find_sensor({sysfs!r})\nprint(json.dumps(s and [s.name, s.watts()]))")


@pytest.mark.parametrize(
    ("sensors", "expected"),
    [
        ([FAN, {}, SUPPLY], ["ina260_u14", 3.45]),
        ([REGULATOR, REGULATOR, {"name": "ina226", "power1_input": 10_500_000}], ["ina226", 10.5]),
        ([{"name": "ina226"} | VOLTS_AND_AMPS], ["ina226", 10.8]),
        ([{"name": "ina226", "power1_input": 0} | VOLTS_AND_AMPS], ["ina226", 10.8]),
        ([], None),
        ([FAN, REGULATOR], None),
        ([{"name": "ina226", "power1_input": 10**6}] * 2, None),
    ],
    ids=["kv260", "zcu104", "no watts", "uncalibrated", "z2", "only one rail", "ambiguous"],
)
def test_the_supply_sensor_is_found_by_name(run, tmp_path, sensors, expected):
    assert reading(run, make_sysfs(tmp_path, sensors)) == expected


@pytest.mark.parametrize("value", [0, -5, 2**32 - 1, "", "garbage"])
def test_a_reading_out_of_range_is_no_reading(run, tmp_path, value):
    assert reading(run, make_sysfs(tmp_path, [SUPPLY | {"power1_input": value}])) == ["ina260_u14", None]


@pytest.mark.parametrize("compatible", [None, "raspberrypi,5-model-b\0brcm,bcm2712\0"])
def test_another_computers_sensor_is_never_used(run, tmp_path, compatible):
    assert run(f"print(json.dumps(board_sampler({make_sysfs(tmp_path, [SUPPLY], compatible)!r})))") is None


def test_a_sensor_is_followed_when_it_is_renumbered_or_goes_away(run, tmp_path):
    sysfs = make_sysfs(tmp_path, [SUPPLY, REGULATOR])
    code = f"""
sensor, h = find_sensor({sysfs!r}), {sysfs!r} + "/class/hwmon/hwmon"
os.rename(h + "0", h + "7")
os.rename(h + "1", h + "0")
renumbered = sensor.watts()
os.rename(h + "7", {sysfs!r} + "/gone")
gone = sensor.watts()
os.rename({sysfs!r} + "/gone", h + "3")
print(json.dumps([renumbered, gone, sensor.watts()]))
"""
    assert run(code) == [3.45, None, 3.45]


def test_sampling_goes_on_while_the_server_spins_and_marks_failures(run, tmp_path):
    sysfs = make_sysfs(tmp_path, [SUPPLY])
    code = f"""
sampler = board_sampler({sysfs!r})
def spin_for(count):
    while len(sampler._readings) < count:
        pass
    return sampler.drain()
first, good = sampler.drain(), spin_for(3)
os.remove({sysfs!r} + "/class/hwmon/hwmon0/power1_input")
print(json.dumps([first, good, spin_for(3), sampler.rail, board_model({sysfs!r})]))
"""
    first, good, failed, rail, model = run(code)
    ages, milliwatts = zip(*good, strict=True)
    assert (first, set(milliwatts), failed[-1][1]) == ([], {3450}, None)
    assert ages[0] - ages[2] >= 200
    assert (rail, model) == ("ina260_u14", "ZynqMP KV260 revB")


@pytest.mark.parametrize(("name", "reads"), [("ina260_u14", 12), ("ina226", 3)])
def test_every_conversion_of_a_sensor_is_read(tmp_path, monkeypatch, name, reads):
    naps = []
    monkeypatch.setattr(power, "time", SimpleNamespace(sleep=naps.append))
    sampler = power.board_sampler(make_sysfs(tmp_path, [SUPPLY | {"name": name}]))
    assert sampler._mean_milliwatts() == 3450
    assert naps == pytest.approx([0.105 / reads] * reads)


def test_sampling_stops_when_nobody_asks_and_starts_again(tmp_path, monkeypatch):
    monkeypatch.setattr(power, "MOST_READINGS", 5)
    monkeypatch.setattr(power, "CONVERSION_SECONDS", 0.001)
    sampler = power.board_sampler(make_sysfs(tmp_path, [SUPPLY]))
    sampler.drain()
    while sampler._running:
        time.sleep(0.01)
    assert sampler.drain() == []
    while not (readings := sampler.drain()):
        time.sleep(0.002)
    assert readings[0][1] == 3450
