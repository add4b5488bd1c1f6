import os
import socket
import stat
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from spikeloom.core.errors import InputError
from spikeloom.link import BusyError, LinkError, StateLostError, connect, serving, session, tokens
from spikeloom_fw import protocol
from spikeloom_fw.packets import PROGRAM, RUN
from tests.firmware.stand_ins import DIGEST, ECHO, LedgerPort
from tests.host.link.relay import BOOT_TEXT, Faults, null_modem, tcp_relay
from tests.host.link.routes import QUICK, route
from tests.host.serving import served

TOKEN = b"correct-horse-battery-staple"
both_links = pytest.mark.parametrize("kind", ["tcp", "serial"])


@pytest.fixture(autouse=True)
def private_tokens(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "user_config_path", lambda _: tmp_path)
    monkeypatch.delenv(tokens.TOKEN_VARIABLE, raising=False)


def connect_once_free(url):
    for _ in range(200):
        try:
            return connect(url)
        except BusyError:
            time.sleep(0.05)
    raise AssertionError("the engine was never freed")


def test_the_token_is_needed_and_never_crosses_the_wire(monkeypatch):
    faults = Faults()
    with served(LedgerPort(), token=TOKEN) as direct, tcp_relay(direct, faults) as url:
        with pytest.raises(LinkError, match="needs a token"):
            connect(url)
        path = tokens.save_token("127.0.0.1", b"a wrong token of some length")
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        with pytest.raises(LinkError, match="refused the token"):
            connect(url)
        path.write_bytes(b"\xef\xbb\xbf" + TOKEN + b"\r\n")
        connect(url).close()
        path.unlink()
        monkeypatch.setenv(tokens.TOKEN_VARIABLE, TOKEN.decode())
        with connect(url) as device:
            assert device.call([ECHO, 4], 1) == 4
    wire = b"".join(faults.traffic[0] + faults.traffic[1])
    assert TOKEN not in wire and TOKEN.hex().encode() not in wire


def test_serving_the_network_without_a_token_is_refused(monkeypatch):
    monkeypatch.setattr(serving, "TcpListener", None)  # so that nothing could be bound
    with pytest.raises(InputError, match="--token-file"):
        serving.open_listener("tcp://0.0.0.0")


@both_links
def test_a_second_client_is_told_busy(kind):
    with route(kind, LedgerPort(), Faults()) as url:
        with connect(url) as first:
            with pytest.raises(BusyError, match="busy"):
                connect(url)
            assert first.call([ECHO, 1], 1) == 1
        connect_once_free(url).close()
        with pytest.raises(LinkError, match="closed"):
            first.call([ECHO])


@pytest.mark.parametrize("count", [8, 40])
def test_idle_sockets_do_not_keep_the_owner_out(monkeypatch, count):
    monkeypatch.setenv(tokens.TOKEN_VARIABLE, TOKEN.decode())
    with served(LedgerPort(), token=TOKEN, lease=600) as url, ExitStack() as stack:

        def crowd():
            for _ in range(count):
                stack.enter_context(socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))))

        crowd()
        with connect(url) as device:
            crowd()
            time.sleep(1)
            assert device._driver._session._channel.read(1, 0.01) == b""  # it has not been closed
            assert device.call([ECHO, 4], 1) == 4


def test_an_idle_client_stays_and_a_vanished_one_is_dropped(monkeypatch):
    monkeypatch.setattr(session, "HEARTBEAT_SECONDS", 0.02)
    faults = Faults()
    with served(LedgerPort(), lease=1) as url, tcp_relay(url, faults) as relayed, connect(relayed) as first:
        time.sleep(1.5)
        with pytest.raises(BusyError):
            connect(url)
        faults.unplugged = True
        connect_once_free(url).close()
        faults.unplugged = False
        with pytest.raises(StateLostError):
            first.call([DIGEST], 1)


@both_links
def test_a_pulled_cable_is_waited_for_and_then_given_up(kind):
    port, faults = LedgerPort(), Faults()
    with route(kind, port, faults, "retry=0.1&reconnect=3") as url, connect(url) as device:
        faults.unplugged = True
        threading.Timer(0.5 if kind == "tcp" else 2, setattr, (faults, "unplugged", False)).start()
        assert device.call([ECHO, 9], 1) == 9 and port.packets == 1
        faults.unplugged, device.max_cycles = True, 1
        with pytest.raises(LinkError, match="could not get it back in 3 s"):
            device.call([ECHO, 9], 1)
        faults.unplugged = False
        assert device.call([ECHO, 8], 1) == 8


def test_a_slow_request_outlasts_the_reconnect_time():
    port = LedgerPort()
    exchange = port.exchange
    port.exchange = lambda *arguments: time.sleep(3) or exchange(*arguments)
    with served(port) as url, connect(f"{url}?reconnect=1.5") as device:
        device.max_cycles = 1
        assert device.call([ECHO, 3], 1) == 3 and port.packets == 1


def test_after_a_reboot_nothing_runs_until_a_program_is_loaded():
    with null_modem() as (host, board):
        with served(LedgerPort(), listen=f"serial://{board}"):
            device = connect(f"serial://{host}?{QUICK}")
            stored = device.store([[ECHO, 5]])
        with Path(board).open("wb", buffering=0) as console:
            console.write(BOOT_TEXT + protocol.encode_frame(protocol.DONE, 1, 1, bytes(99))[:50])
        port = LedgerPort()
        with served(port, listen=f"serial://{board}"), device:
            for _ in range(2):
                with pytest.raises(StateLostError, match="restarted"):
                    device.call([RUN], 1)
            assert port.packets == 0
            device.call([PROGRAM], 1)
            assert device.replay(stored, [([RUN], 0)], 1) == [5]


def test_a_shell_on_the_serial_port_is_given_nothing_to_run(tmp_path):
    faults = Faults()
    with null_modem(faults) as (host, board), Path(board).open("r+b", buffering=0) as terminal:
        subprocess.run(["stty", "sane"], stdin=terminal, check=True)
        shell = subprocess.Popen(
            ["sh", "-i"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=tmp_path,
            start_new_session=True,
        )
        try:
            with pytest.raises(LinkError, match="login shell"):
                connect(f"serial://{host}?retry=0.05&reconnect=0.5")
            assert shell.poll() is None
        finally:
            shell.kill()
            shell.wait()
    sent = b"".join(faults.traffic[0])
    assert sent and not sent.replace(protocol.PROBE, b"") and not set(sent) & set(b"\r\n\x03\x04\t")


def test_a_wrong_address_is_told_at_once(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for url in (f"tcp://127.0.0.1:{unused.getsockname()[1]}", f"serial://{tmp_path}/absent"):
            with pytest.raises(LinkError, match=r"Cannot reach .* Check"):
                connect(url)


def test_firmware_of_another_release_is_refused(monkeypatch):
    monkeypatch.setattr(session, "ENGINE_VERSION", 99)
    with served(LedgerPort()) as url, pytest.raises(LinkError, match="deploy` again"):
        connect(url)


@pytest.mark.parametrize("address", ["twin", "127.0.0.1:7453"])
def test_a_server_is_told_what_it_can_listen_on(address):
    with pytest.raises(InputError, match="listens on tcp://HOST"):
        serving.open_listener(address)


def test_the_serve_command(tmp_path):
    (tmp_path / "token").write_bytes(TOKEN)
    tokens.save_token("127.0.0.1", TOKEN)
    with null_modem() as (host, board):
        command = [sys.executable, "-m", "spikeloom", "serve", "--device", "twin?lanes=8", "--memory-mb", "1"]
        command += ["--listen", "tcp://127.0.0.1:0", "--listen", f"serial://{board}"]
        with subprocess.Popen(
            [*command, "--token-file", tmp_path / "token"], stdout=subprocess.PIPE
        ) as server:
            try:
                for url in (os.fsdecode(server.stdout.readline().split()[-1]), f"serial://{host}"):
                    with connect(url) as device:
                        assert (device.backend, device.lanes, device.memory_bytes) == ("twin", 8, 1 << 20)
                        assert device.counters()["cycles"] == 0
            finally:
                server.kill()
