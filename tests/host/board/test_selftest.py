"""The self-test passes on a sound device, and names each planted fault."""

import re
from types import SimpleNamespace

import pytest

from spikeloom import selftest
from spikeloom.cli import main
from spikeloom.link import local_device
from spikeloom_fw.errors import FirmwareError
from spikeloom_overlay import isa
from spikeloom_overlay.sim.rtl_port import RtlPort
from spikeloom_overlay.sim.twin import Twin
from spikeloom_overlay.sim.twin.state import REGISTER_LINES
from spikeloom_overlay.sim.twin_port import TwinPort
from spikeloom_overlay.sim.verilator import shipped_verilog

LANES = 16


class FaultyPort(TwinPort):
    """A twin that poses as a 1 MHz board. `before` spoils its state, and `after` its replies."""

    backend, clock_mhz, true_mhz = "board", 1.0, 1.0

    def __init__(self, before=None, after=None):
        super().__init__(LANES)
        self.before, self.after, self.seconds = before, after, 0.0

    def exchange(self, packet, room, max_cycles):
        machine = self.simulator._machine[0]
        if self.before:
            self.before(machine["lines"], self.simulator._program)
        cycles = int(machine["cycles"])
        reply = super().exchange(packet, room, max_cycles)
        self.seconds += 0.02 + max(0, machine["cycles"] - cycles) / self.true_mhz / 1e6
        if self.after and len(reply) > 4:
            self.after(len(packet), reply)
        return reply


@pytest.fixture
def results(monkeypatch):
    def run(port):
        monkeypatch.setattr(
            "spikeloom.board.selftest.time", SimpleNamespace(perf_counter=lambda: port.seconds)
        )
        return {check.name: check for check in selftest(local_device(port))}

    return run


def first_failure(checks):
    return next(f"{name}: {check.detail}" for name, check in checks.items() if check.passed is False)


def test_a_sound_board_passes_every_check(results):
    checks = results(FaultyPort())
    assert [name for name, check in checks.items() if not check.passed] == []
    assert checks["clock"].detail.startswith("1.0 MHz measured")


@pytest.mark.parametrize(
    ("device", "absent"), [("twin", ["FIFO", "DMA", "clock"]), ("rtl?lanes=8", ["clock"])]
)
def test_the_command_passes_on_the_simulators(device, absent, capsys):
    assert main(["board", "selftest", "--device", device]) == 0
    verdicts = dict(line.split()[:2] for line in capsys.readouterr().out.splitlines())
    assert {verdicts.pop(name) for name in absent} == {"not"}
    assert list(verdicts.values()) == ["ok"] * (11 - len(absent))


def test_a_stuck_data_line_in_the_fifo(results):
    def stuck(size, reply):
        reply[1] |= 0x10

    checks = results(FaultyPort(after=stuck))
    assert first_failure(checks).startswith("FIFO: 1 of 4 words came back changed, in the bits 0x00001000")
    assert checks["memory"].passed is None


def corrupt(size, reply):
    if size > 1000:
        reply[2000] ^= 1


def unreachable(size, reply):
    if size > 1000:
        raise FirmwareError("The DMA cannot reach memory.")


@pytest.mark.parametrize("fault", [corrupt, unreachable])
def test_a_broken_dma_suggests_the_fifo(results, fault):
    failure = first_failure(results(FaultyPort(after=fault)))
    assert failure.startswith("DMA: ")
    assert "--no-dma" in failure


def test_a_slow_clock(results):
    port = FaultyPort()
    port.true_mhz = 0.625
    assert first_failure(results(port)).startswith("clock: it runs at 0.625 MHz, not 1.")


@pytest.mark.parametrize(
    ("name", "line", "lane", "bit", "level"),
    [
        ("memory", 0, 0, 0, 0),
        ("memory", 1234, 7, 16, 1),
        ("memory", isa.ROWS - 1, 15, 9, 0),
        ("registers", REGISTER_LINES + 20, 3, 22, 1),
    ],
)
def test_one_stuck_bit_is_traced_to_its_lane(results, name, line, lane, bit, level):
    def stuck(lines, _):
        lines[line, lane] = lines[line, lane] & ~(1 << bit) | level << bit

    assert first_failure(results(FaultyPort(before=stuck))).startswith(
        f"{name}: wrong in lane {lane}. Build again with a lower --clock-mhz"
    )


def test_a_stale_cache_line_in_the_window(results):
    port = FaultyPort()
    port.read_memory = lambda offset, size: bytes(64) + bytes(port.store_part(offset + 64, size - 64))
    assert first_failure(results(port)).startswith("window: 16 of 340 words came back changed")


def test_rows_that_share_an_address(results):
    def alias(lines, _):
        lines[:1024, 4] = lines[1024:2048, 4]

    assert first_failure(results(FaultyPort(before=alias))).startswith("memory: wrong in lane 4.")


@pytest.mark.parametrize("op", [isa.Op.REGISTER, isa.Op.ROW])
def test_results_that_wrap_instead_of_saturating(results, op):
    def wrap(_, program):
        program["mode"][(program["op"] == op) & (program["mode"] == isa.Mode.FLOOR)] = isa.Mode.WRAP

    assert first_failure(results(FaultyPort(before=wrap))).startswith("saturation: wrong in every lane")


@pytest.mark.full
def test_a_stuck_bit_in_one_multiplier_of_the_rtl():
    verilog = shipped_verilog(8)
    lane = re.search(r"^module spikeloom_lane\(.*?^endmodule", verilog, re.S | re.M)[0]
    faulty, products = re.subn(r"= (.* \* .*);", r"= (\1) | 42'sd32;", lane)
    verilog, instances = re.subn(r"spikeloom_lane(?= lane5 )", "faulty_lane", verilog)
    assert products == instances == 1
    port = RtlPort(8, verilog=verilog + faulty.replace("spikeloom_lane", "faulty_lane"))
    checks = {check.name: check for check in selftest(local_device(port))}
    assert checks["multipliers"].detail.startswith("wrong in lane 5.")


@pytest.mark.full
@pytest.mark.parametrize("array", ["scalars", "registers"])
def test_a_register_file_in_block_ram_is_not_blamed_on_the_clock(array):
    """Its writes land a cycle late, so a read of the address being written gives the old word."""
    write = rf"always @\(posedge (\w+)\) begin\s+if \((.+)\)\s+{array}\[(.+)\] <= (.+);"
    late = (
        r"reg late; reg [4:0] late_at; reg [31:0] late_word; always @(posedge \1) begin "
        rf"late <= \2; late_at <= \3 ; late_word <= \4 ; if (late) {array}[late_at] <= late_word;"
    )
    verilog, count = re.subn(write, late, shipped_verilog(8))
    assert count == 1
    with local_device(RtlPort(8, verilog=verilog)) as device:
        device.max_cycles = 300_000
        failures = [check.detail for check in selftest(device) if check.passed is False]
    assert failures
    for failure in failures:
        assert f"The {array} are right, except just after they are written" in failure
        assert "--clock-mhz" not in failure


def test_a_fault_that_only_learning_meets(results):
    def dead_encoder(_, program):
        program["lane"][program["op"] == isa.Op.ENCODE] = 1

    assert first_failure(results(FaultyPort(before=dead_encoder))).startswith("learning: these differ")


@pytest.mark.parametrize(
    ("name", "op", "field", "value"),
    [
        ("multipliers", isa.Op.REGISTER, "mode", isa.Mode.FLOOR),
        ("saturation", isa.Op.ROW, "mode", isa.Mode.WRAP),
        ("memory", isa.Op.ROW, "row_base", 0),
        ("learning", isa.Op.ENCODE, "lane", 1),
    ],
)
def test_a_fault_in_every_twin_is_found(monkeypatch, name, op, field, value):
    exchange = Twin.exchange

    def faulty(twin, *arguments):
        twin._program[field][twin._program["op"] == op] = value
        return exchange(twin, *arguments)

    monkeypatch.setattr(Twin, "exchange", faulty)
    assert name in [check.name for check in selftest("twin?lanes=8") if check.passed is False]


def test_an_engine_with_fewer_lanes_than_its_id_says(results):
    port = FaultyPort()
    port.lanes *= 2
    assert first_failure(results(port)).startswith(
        "ID: the device claims 32 lanes, and its engine counts [16]"
    )


def test_a_failure_exits_with_1_and_is_named(monkeypatch, capsys):
    monkeypatch.setattr("spikeloom_overlay.sim.twin_port.TwinPort", lambda _: FaultyPort(after=corrupt))
    assert main(["board", "selftest"]) == 1
    assert "self-test failed: DMA" in capsys.readouterr().err
