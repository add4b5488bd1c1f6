import json
import stat
import subprocess
from dataclasses import replace

import pytest

from spikeloom import deployment
from spikeloom.cli import main
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.link import connect, tokens
from spikeloom_fw.packets import STATUS, engine_id
from spikeloom_overlay.sim.toolchain import find
from spikeloom_overlay.sim.verilator import library
from tests.firmware.boards import RTL_SERVICE, free_port, running
from tests.firmware.micropython import HERE
from tests.firmware.pynq_board.environments import ROOT, pynq_python
from tests.firmware.pynq_board.files import write_overlay
from tests.host.deployment.sshd import scratch_board
from tests.host.link.relay import null_modem
from tests.overlay.bus.echo import echo_verilog

MANIFEST = {
    "format": 1,
    "board": "pynq-z2",
    "lanes": 8,
    "engine_id": engine_id(8),
    "base_address": 0x43C00000,
}
SIMULATED_PYNQ = """\
import sys
sys.path += {paths}
from pynq_board.device import SimulatedDevice
SimulatedDevice("armv7l")
"""


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "user_config_path", lambda _: tmp_path / "pc")
    monkeypatch.delenv(tokens.TOKEN_VARIABLE, raising=False)
    folder = tmp_path / "build"
    folder.mkdir()
    write_overlay(folder, "", "armv7l")
    (folder / "build.json").write_text(json.dumps(MANIFEST))
    return folder


@pytest.fixture
def no_ssh(monkeypatch):
    monkeypatch.delattr(deployment.SshHost, "_ssh")


@pytest.fixture
def root(tmp_path):
    """A board's card, on which the login scripts lead to real pynq over a simulated device."""
    root = tmp_path / "root"
    (root / "etc/profile.d").mkdir(parents=True)
    (root / "sitecustomize.py").write_text(SIMULATED_PYNQ.format(paths=[str(HERE), str(ROOT / "overlay")]))
    profile = f"export PATH={pynq_python('3.1.2').parent}:$PATH PYTHONPATH={root}\n"
    (root / "etc/profile.d/pynq_venv.sh").write_text(profile)
    return root


@pytest.fixture
def ssh_config(tmp_path, root, build):
    write_overlay(build, library(echo_verilog()), "armv7l")
    with scratch_board(tmp_path, root) as settings:
        yield settings


def files_under(folder):
    return {path for path in folder.rglob("*") if not path.is_dir() and "__pycache__" not in path.parts}


def assert_echoes(url):
    with connect(url) as device:
        block = [*range(100), STATUS]
        assert device.replay(device.store([block]), [(None, 0)], 100)[0].tolist() == block[:-1]


def test_a_dry_run_prints_the_steps_and_does_nothing(build, no_ssh, capsys, tmp_path):
    (build / "build.json").write_text(json.dumps(MANIFEST | {"board": "kv260"}))
    command = ["board", "deploy", "ubuntu@board", "--build", str(build), "--dry-run"]
    assert main([*command, "--serial", "--runtime", "micropython"]) == 0
    steps = capsys.readouterr().out
    for expected in ("mask serial-getty@ttyPS1", "xmutil unloadapp", "heapsize=96M", "install -m 600 token"):
        assert expected in steps
    for expected in (
        "After=network.target bootpy.service dfx-mgr",
        "WorkingDirectory=",
        "clear_global_state",
    ):
        assert expected in steps
    subprocess.run(["sh", "-n"], input=steps, text=True, check=True)
    assert main(command) == 0 and "serial-getty" not in capsys.readouterr().out
    assert main([*command, "--undo"]) == 0 and "disable spikeloom" in capsys.readouterr().out
    (build / "build.json").unlink()
    assert main(command) == 0 and "has no build.json" in capsys.readouterr().err
    assert not (tmp_path / "pc").exists()


def test_removing_an_installation_leaves_the_users_files_beside_it(tmp_path):
    ours = ["lib/spikeloom_fw/board.py", "overlay/spikeloom.bit", "bin/micropython", "python"]
    ours = [*(f"opt/spikeloom/{name}" for name in ours), "etc/spikeloom/token", "etc/spikeloom/board.json"]
    theirs = ["opt/spikeloom/lib/sensor.py", "opt/spikeloom/overlay/other.bit", "etc/spikeloom/notes"]
    for name in ours + theirs:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    steps = deployment.undeploy("board", root=str(tmp_path), dry_run=True)
    subprocess.run(["sh"], input=steps, text=True, check=True)
    assert files_under(tmp_path) == {tmp_path / name for name in theirs}


@pytest.mark.parametrize(
    "wrong",
    [
        {"host": "-oBatchMode=yes"},
        {"host": "board:22"},
        {"host": "two words"},
        {"root": "/a folder"},
        {"root": "relative"},
        {"serial_port": "/dev/tty;x"},
        {"runtime": "pypy"},
        {"listen": "twin"},
        {"memory_mb": 0},
        {"micropython": "absent"},
        {"build": "absent"},
    ],
)
def test_bad_options_are_refused_before_ssh(build, no_ssh, wrong):
    with pytest.raises(InputError):
        deployment.deploy(**{"host": "board", "build": build} | wrong)


@pytest.mark.parametrize("text", ["[]", "{", json.dumps(MANIFEST | {"engine_id": engine_id(8) + 0x100})])
def test_a_damaged_or_older_build_is_refused(build, no_ssh, text):
    (build / "build.json").write_text(text)
    with pytest.raises(InputError, match="board build` again"):
        deployment.deploy("board", build)


@pytest.mark.parametrize(
    ("options", "fits"), [({}, False), ({"memory_mb": 120}, True), ({"dma": False}, True)]
)
def test_a_store_too_large_for_the_board_is_refused_before_anything_is_removed(
    build, tmp_path, options, fits
):
    (tmp_path / "meminfo").write_text("MemTotal:         504636 kB\nCmaTotal:         131072 kB\n")
    steps = deployment.deploy("board", build, dry_run=True, **{"memory_mb": 256} | options)
    (check,) = [line for line in steps.splitlines() if "/proc/meminfo" in line]
    assert steps.index(check) < steps.index("systemctl stop")
    done = subprocess.run(
        ["sh", "-c", check.replace("/proc/", "")], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode == 0, "--memory-mb" in done.stderr) == (fits, not fits)


@pytest.mark.full
def test_a_live_board_is_deployed_twice_and_undone(build, root, ssh_config, tmp_path, monkeypatch, capfd):
    target = deployment._target
    monkeypatch.setattr(deployment, "_target", lambda path: replace(target(path), live=True))
    before, url = files_under(root), f"tcp://127.0.0.1:{free_port()}"
    command = ["board", "deploy", "board", "--ssh-config", str(ssh_config), "--root", str(root)]
    install = [*command, "--build", str(build), "--listen", url]
    login = root / "etc/systemd/system"
    with null_modem() as (pc_end, board_end):
        assert main([*install, "--serial-port", board_end]) == 0
        assert capfd.readouterr().out == url + "\n"
        assert [path.readlink().name for path in login.glob("serial-getty@*")] == ["null"]
        assert_echoes(url)
        assert_echoes(f"serial://{pc_end}")
    assert (login / "multi-user.target.wants/spikeloom.service").is_symlink()
    subprocess.run(["systemd-analyze", "verify", login / "spikeloom.service"], check=True)
    copies = [root / "etc/spikeloom/token", tokens.token_path("127.0.0.1"), tokens.token_path("board")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in copies} == {0o600}
    (token,) = {path.read_text() for path in copies}

    assert main([*install, "--runtime", "micropython"]) == 1  # a failed check leaves the server running
    assert "no working MicroPython" in capfd.readouterr().err
    assert_echoes(url)

    assert main([*install, "--no-dma"]) == 0
    assert copies[0].read_text() == token and not list(login.glob("serial-getty@*"))
    assert_echoes(url)

    (build / "spikeloom.hwh").write_text("<other/>")
    assert main(install) == 1
    output = capfd.readouterr()
    assert "describes another design" in output.err and token.strip() not in output.out + output.err

    for _ in range(2):
        assert main([*command, "--undo"]) == 0
    assert files_under(root) == before and not any(path.exists() for path in copies)
    assert not files_under(tmp_path / "tmp")


@pytest.mark.full
def test_the_micropython_installation_serves(build, root, ssh_config, tmp_path, monkeypatch):
    port = free_port()
    options = {"runtime": "micropython", "micropython": find("micropython"), "root": str(root)}
    url = deployment.deploy(
        "board", build, listen=f"tcp://127.0.0.1:{port}", ssh=["-F", str(ssh_config)], **options
    )
    monkeypatch.setenv("SPIKELOOM_LOCK", str(tmp_path / "lock"))
    unit = dict(line.partition("=")[::2] for line in (root / "etc/systemd/system/spikeloom.service").open())
    subprocess.run(unit["ExecStartPre"].split(), check=True)
    start = unit["ExecStart"].replace("-m spikeloom_fw.service", f"{RTL_SERVICE} {library(echo_verilog())}")
    with running(start.split(), None, port):
        assert_echoes(url)


@pytest.mark.full
def test_a_refused_login_names_the_way_out(build, root, ssh_config):
    with pytest.raises(SpikeloomError, match="xilinx@"):
        deployment.deploy(
            "board", build, root=str(root), ssh=["-F", str(ssh_config), "-oPubkeyAuthentication=no"]
        )
