from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom.core.errors import InputError
from spikeloom.link import EngineError, connect, local_device
from spikeloom.link.address import Address, parse_address
from spikeloom.link.device import Device, packet_bytes
from spikeloom_fw.driver import MAX_REPLY_WORDS, Driver
from tests.firmware.stand_ins import DIGEST, ECHO, HANG, REFUSE, LedgerPort
from tests.host.link.relay import Faults
from tests.host.link.routes import route

SAMPLER = SimpleNamespace(rail="ina260_u14", drain=lambda: [[5, 3200], [0, None]])


@pytest.fixture
def port():
    port = LedgerPort()
    port.memory_bytes = 4 << 20
    return port


@pytest.fixture(params=["local", "tcp", "serial"])
def reopen(request, port):
    """Opens the same engine, as often as it is called."""
    if request.param == "local":
        driver = Driver(port, SAMPLER)
        yield lambda: Device(driver, "local")
    else:
        with route(request.param, port, Faults(), "reconnect=60", sampler=SAMPLER) as url:
            yield lambda: connect(url)


@pytest.fixture
def device(reopen):
    with reopen() as device:
        yield device


def blocks(count, words, seed=0):
    data = np.random.default_rng(seed).integers(0, 1 << 32, (count, words), np.uint32)
    data[:, 0] = ECHO
    return list(data)


def assert_replays(device, stored, data, order):
    replies = device.replay(stored, [([DIGEST], index) for index in order], len(data[0]))
    assert [reply.tobytes() for reply in replies] == [data[index][1:].tobytes() for index in order]


@pytest.mark.parametrize("words", [1, 2, 65_536, 65_537, MAX_REPLY_WORDS + 1])
def test_a_packet_of_any_size_gets_its_reply(device, words):
    (packet,) = blocks(1, words)
    reply = device.call(packet, words - 1)
    device.call([ECHO, 0], 1)
    assert reply.dtype == np.int32 and reply.tobytes() == packet[1:].tobytes()
    assert device.uploaded_bytes == 0


def test_errors_leave_the_device_usable(device):
    for packet, reply_words in (([REFUSE], 0), ([HANG], 0), ([ECHO, 1], 0), ([ECHO], -1), ([ECHO], 1 << 40)):
        with pytest.raises(EngineError):
            device.call(packet, reply_words)
        assert device.call([ECHO, -5], 3).tolist() == [-5]


def test_a_second_epoch_and_a_second_run_upload_nothing(reopen):
    data = blocks(20, 5000)
    with reopen() as device:
        stored = device.store(data)
        for order in (range(20), [7, 7, 0, 19], []):
            assert_replays(device, stored, data, order)
        assert device.uploaded_bytes == 20 * 5000 * 4
    with reopen() as device:
        assert_replays(device, device.store([block.copy() for block in data]), data, range(20))
        assert device.uploaded_bytes == 0


def test_a_set_larger_than_the_board_goes_through_in_pieces(reopen, port):
    port.memory_bytes = 10_000
    data = blocks(12, 600)
    with reopen() as device:
        assert_replays(device, device.store(data), data, [*range(12), 3, 3, 11, 0])
        assert port.packets == 2 * 16
        with pytest.raises(InputError, match="smaller blocks"):
            device.store(blocks(1, 2501))
        with pytest.raises(EngineError, match="together"):
            device.repeat(device.store(data), [(None, index) for index in range(12)], 600, 0.01)


def test_a_set_that_fits_is_held_whole_whatever_came_before(port):
    port.memory_bytes = 4 * 2560
    device, data = local_device(port), blocks(8, 640)
    device.store(data[:4])
    stored = device.store([data[0], *data[4:7]])
    uploaded = device.uploaded_bytes
    device.replay(stored, [(None, index) for index in range(4)], 640)
    assert device.uploaded_bytes == uploaded


def test_replies_that_outgrow_one_message_all_come(device):
    data = blocks(2, 200_000)
    assert_replays(device, device.store(data), data, [0, 1, 0, 1])


def test_a_window_runs_whole_passes_on_the_board(device, port):
    steps = [(None, 0), ([DIGEST], 1)] * 6000  # more than one request holds
    passes, seconds = device.repeat(device.store(blocks(2, 3)), steps, 2, 0.05)
    assert passes >= 1 and seconds >= 0.05 and port.packets == passes * 18_000
    assert device.repeat(None, [], 0, 0.02)[0] == 0
    assert (device.rail, device.power()) == ("ina260_u14", [[5, 3200], [0, None]])
    with pytest.raises(EngineError, match="at most 60"):
        device.repeat(None, [], 0, 61)


def test_a_slow_transfer_says_how_long_before_it_starts(port, capsys):
    port.write_memory = lambda *_: print("written", end="")
    device = Device(Driver(port), "serial://COM5", bytes_per_second=11_520)
    device.store(blocks(1, 1000))
    assert capsys.readouterr() == ("written", "")
    port.write_memory = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        device.store(blocks(4, 250_000))
    assert "4,000 kB over serial://COM5 takes about 6 min" in capsys.readouterr().err


def test_the_twin_reads_blocks_where_they_lie():
    with connect("twin?lanes=8") as device:
        stored = device.store([[3 << 28]])
        assert len(device.replay(stored, [([3 << 28], 0)], 16)[0]) == 16
        assert (device.backend, device.lanes, device.uploaded_bytes) == ("twin", 8, 0)
        assert device.counters()["cycles"] == 0
        assert connect(device) is device
        with pytest.raises(EngineError, match="does not start with a command"):
            device.call([0])


@pytest.mark.parametrize("packet", [[], [1.5], [1 << 32], [-(1 << 31) - 1], ["1"]])
def test_what_is_no_packet_is_refused(packet):
    with pytest.raises(InputError):
        packet_bytes(packet)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        (" Twin ", Address("twin")),
        ("rtl?lanes=8", Address("rtl", lanes=8)),
        ("tcp://pynq/", Address("tcp", "pynq")),
        ("TCP://[::1]:80?reconnect=2.5", Address("tcp", "::1", 80, reconnect=2.5)),
        ("serial://COM5", Address("serial", "COM5")),
        ("serial:///dev/ttyUSB1?baud=921600", Address("serial", "/dev/ttyUSB1", baud=921600)),
    ],
)
def test_urls(url, expected):
    assert parse_address(url) == expected


@pytest.mark.parametrize(
    "url",
    [
        "",
        "board",
        "tcp://",
        "tcp://a:b",
        "tcp://a:70000",
        "tcp://me@a",
        "tcp://a..b",
        "twin?lanes=9",
        "twin?baud=1",
    ],
)
def test_bad_urls(url):
    with pytest.raises(InputError):
        parse_address(url)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"?&=:/[]@-.0", "tcp://", "serial://", "twin", "lanes", "baud", "nan"])))
def test_any_url_parses_or_is_refused(parts):
    try:
        address = parse_address("".join(parts))
    except InputError:
        return
    assert parse_address(str(address)).place == address.place
