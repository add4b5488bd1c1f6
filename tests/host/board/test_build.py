"""`board build`. Its Tcl runs under tclsh, with stand-ins that record what Vivado would be told."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from spikeloom.board.build import build
from spikeloom.cli import main
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.ownership import RECORD
from spikeloom_overlay.boards import BOARDS
from tests.overlay.bus.echo import echo_verilog

STAND_INS = Path(__file__).with_name("vivado.tcl")
needs_tclsh = pytest.mark.full

# The signals of each interface, from the AMBA AXI specification; Vivado infers the interfaces from them.
LITE = """awaddr awvalid awready wdata wstrb wvalid wready bresp bvalid bready
araddr arvalid arready rdata rresp rvalid rready"""
BURSTS = (
    "awid awlen awsize awburst awcache awprot wlast bid arid arlen arsize arburst arcache arprot rid rlast"
)


@pytest.fixture(autouse=True)
def quick_verilog_and_no_vivado(monkeypatch):
    monkeypatch.setattr("spikeloom_overlay.top.overlay_verilog", lambda *_: echo_verilog())
    monkeypatch.setattr(
        shutil, "which", lambda name, which=shutil.which, **k: name != "vivado" and which(name, **k)
    )
    monkeypatch.delenv("XILINX_VIVADO", raising=False)


@pytest.fixture
def vivado(tmp_path):
    program = tmp_path / "vivado"
    program.write_text(f'#!/bin/sh\nexec tclsh "{STAND_INS}" "$@"\n')
    program.chmod(0o755)
    return program


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my $build [1]"


def calls(folder, name):
    lines = [line.split("\t") for line in (folder / "calls.txt").read_text().splitlines()]
    return [line[1:] for line in lines if line[0] == name]


def top_ports(verilog):
    return set(re.search(r"^module spikeloom\((.*?)\);", verilog, re.S | re.M)[1].replace(",", " ").split())


def test_the_top_has_exactly_the_standard_axi_ports():
    slave = {f"s_axi_{name}" for name in LITE.split()}
    master = {f"m_axi_{name}" for name in f"{LITE} {BURSTS}".split()}
    assert top_ports(echo_verilog()) == {"aclk", "aresetn"} | slave | master


def test_without_vivado_it_leaves_a_folder_and_says_how_to_go_on(out, capsys):
    assert main(["board", "build", "--board", "PYNQ_Z2", "--out", str(out), "--clock-mhz", "80"]) == 0
    assert "vivado -mode batch -source build.tcl" in capsys.readouterr().err
    names = {path.name for path in out.glob("[!.]*")}
    assert names == {"build.json", "build.tcl", "settings.tcl", "spikeloom.v", "spikeloom.xdc"}
    manifest = json.loads((out / "build.json").read_text())
    assert (manifest["board"], manifest["clock_mhz"], manifest["lanes"]) == ("pynq-z2", 80, 128)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"board": "zybo"}, "pynq-z1, pynq-z2, kv260, zcu104, ulx3s"),
        ({"board": ""}, "no board"),
        ({"clock_mhz": 1e8}, "10 to 250 MHz"),
        ({"clock_mhz": float("nan")}, "10 to 250 MHz"),
        ({"lanes": 100}, "64 or 128 lanes"),
        ({"vivado": "nowhere/vivado"}, "no program"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(out, options, message):
    with pytest.raises(InputError, match=message):
        build(**{"board": "Z1", "out": out} | options)
    assert not out.exists()


@pytest.mark.parametrize("name", ["spikeloom.bit", "build.tcl", "build.json", "build.log", "project"])
def test_a_strangers_files_are_never_replaced(out, name):
    out.mkdir()
    (out / name).write_text("precious")
    for overwrite in (False, True):
        with pytest.raises(InputError, match="--overwrite"):
            build("z2", out, overwrite=overwrite)
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [(name, "precious")]


@needs_tclsh
@pytest.mark.parametrize("recorded", [True, False])
def test_a_bitstream_is_kept_until_there_is_a_new_one(out, vivado, monkeypatch, recorded):
    def clock(folder):
        return json.loads((folder / "build.json").read_text())["clock_mhz"]

    build("z2", out, vivado=vivado, clock_mhz=70).bitstream.write_text("first")
    if not recorded:
        (out / RECORD).unlink()
    with pytest.raises(InputError, match="--overwrite"):
        build("z2", out, vivado=vivado)
    with monkeypatch.context() as patch, pytest.raises(SpikeloomError, match="slack"):
        patch.setenv("SETUP_SLACK", "-1.5")
        build("z2", out, vivado=vivado, overwrite=True)
    assert ((out / "spikeloom.bit").read_text(), clock(out)) == ("first", 70)
    assert not (out / "previous").exists()

    build("z2", out, clock_mhz=80, overwrite=True)  # with no Vivado
    assert not (out / "spikeloom.bit").exists()  # it would pass for the new build's
    assert ((out / "previous/spikeloom.bit").read_text(), clock(out / "previous")) == ("first", 70)
    assert build("z2", out, vivado=vivado, clock_mhz=80).bitstream.read_text() != "first"
    assert clock(out) == 80 and not (out / "previous").exists()


@needs_tclsh
@pytest.mark.parametrize("name", BOARDS)
def test_the_block_design_is_whole_and_names_only_ports_that_exist(name, out, vivado):
    assert build(name, out, vivado=vivado, clock_mhz=90).bitstream.exists()
    assert (out / "spikeloom.hwh").exists()
    assert {path.stem for path in (out / "reports").iterdir()} == {"timing", "utilization", "power"}
    assert BOARDS[name].part in calls(out, "create_project")[0]
    assert [value for key, value, _ in calls(out, "set_property") if key.endswith("FREQMHZ")] == ["90"]

    nets, buses = calls(out, "connect_bd_net"), calls(out, "connect_bd_intf_net")
    sinks = [sink for _, sink in nets]
    assert len(sinks) == len(set(sinks))
    ends = [end.split("/") for pair in nets + buses for end in pair]
    assert {cell for cell, _ in ends} == {arguments[-1] for arguments in calls(out, "create_bd_cell")}
    ours = {pin for cell, pin in ends if cell == "spikeloom_0"}
    ports = top_ports((out / "spikeloom.v").read_text())
    assert ours == {re.sub(r"(?<=_axi)_.*", "", port) for port in ports}
    assert len({source for source, sink in nets if sink.lower().endswith("clk")}) == 1

    mapped = [(int(arguments[1], 16), arguments[-1]) for arguments in calls(out, "assign_bd_address")]
    assert (BOARDS[name].base_address, "spikeloom_0/s_axi/*") in mapped
    assert [address for address, segment in mapped if "DDR" in segment] == [0, 1 << 35][
        : 1 + (name == "kv260")
    ]


@needs_tclsh
def test_the_folder_builds_elsewhere_with_its_one_command(out, vivado, tmp_path):
    moved = build("kv260", out).folder.rename(tmp_path / "elsewhere")
    subprocess.run([vivado, "-mode", "batch", "-source", "build.tcl"], cwd=moved, check=True)
    assert (moved / "spikeloom.bit").exists()


@needs_tclsh
@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ({"SETUP_SLACK": "-1.5"}, r"slack is -1\.5 ns at 100\.0 MHz.*--clock-mhz 84$"),
        ({"SETUP_SLACK": "0.1", "CONSTRAINED_HZ": "95e6"}, "--clock-mhz 93$"),
        ({"HOLD_SLACK": "-0.1"}, "hold"),
        ({"RAMB18": "263"}, r"141\.5 block RAMs, not 138\. It may have put a register file in block RAM"),
        ({"RAMB36": "6"}, "134.0 block RAMs.*in LUTs"),
        ({"DSP48": "258"}, "258 DSPs, not 128 to 138"),
        ({"DSP48": "2"}, "2 DSPs"),
        ({"PROGRESS": "60%"}, "place_design ERROR"),
        ({"BOARD_PARTS": ""}, "no board files"),
        ({"BROKEN": "validate_bd_design"}, r"(?s)validate_bd_design went wrong.*build\.log"),
    ],
)
def test_a_failed_build_says_why_leaves_no_bitstream_and_can_be_retried(
    out, vivado, monkeypatch, outcome, message
):
    with monkeypatch.context() as patch, pytest.raises(SpikeloomError, match=message):
        for name, value in outcome.items():
            patch.setenv(name, value)
        build("zcu104", out, vivado=vivado)
    assert not (out / "spikeloom.bit").exists()
    assert build("zcu104", out, vivado=vivado, clock_mhz=84).bitstream.exists()
