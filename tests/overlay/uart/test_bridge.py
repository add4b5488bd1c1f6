"""The UART bridge and the firmware's port over it, through the pins. The engine is an echo."""

import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom_fw import bridge, registers
from spikeloom_fw.errors import BridgeError, DeadlineError, ReplyOverflowError
from spikeloom_overlay.sim.ulx3s import ESP32, PC, Line
from tests.overlay.bus.echo import HANG
from tests.overlay.uart.boards import LANES, RETRY_SECONDS, SLOW_MHZ, echo_board, port_to

AWKWARD = [bridge.END, bridge.ESCAPE, bridge.ESCAPED_END, bridge.ESCAPED_ESCAPE, 0, 255]


def packet(words, seed=0):
    draw = random.Random(seed)
    return bytes(draw.choice([*AWKWARD, draw.getrandbits(8)]) for _ in range(4 * words))


def echoed(port, data, max_cycles=1_000_000):
    return bytes(port.exchange(memoryview(data), len(data) // 4, max_cycles))


class CountingLine(Line):
    requests = 0

    def write(self, data):
        self.requests += 1
        super().write(data)


class FaultyLine(Line):
    """Damages a third of what goes each way."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.draw, self.faults = random.Random(1), 0

    def damaged(self, data):
        if not data or self.draw.random() > 1 / 3:
            return data
        self.faults += 1
        at = self.draw.randrange(len(data))
        before, byte, after = data[:at], data[at : at + 1], data[at + 1 :]
        flipped = bytes([byte[0] ^ 1 << self.draw.randrange(8)])
        kinds = [before + flipped + after, before + after, before + 2 * byte + after, before, after, 2 * data]
        return self.draw.choice([*kinds, b"ets Jun  8 2016\r\n" + data]) or b"\0"

    def write(self, data):
        super().write(self.damaged(data))

    def read(self, size, seconds):
        return self.damaged(super().read(size, seconds))


@settings(derandomize=True)
@given(st.lists(st.lists(st.sampled_from(AWKWARD)).map(bytes)), st.integers(0, 60))
def test_frames_come_back_whole_however_the_stream_is_cut(bodies, cut):
    stream = b"".join(map(bridge.encode, bodies))
    first, rest = bridge.decode(stream[:cut])
    assert first + bridge.decode(rest + stream[cut:])[0] == bodies


def test_packets_of_any_length_come_back():
    port = port_to(echo_board())
    assert (port.lanes, port.clock_mhz) == (LANES, SLOW_MHZ)
    for words in (1, 2, 511, 512, 1019, 1020, 1021, 1024, 1025, 3000, 1):
        assert echoed(port, packet(words)) == packet(words)


def test_a_short_packet_takes_one_round_trip():
    port = port_to(echo_board(), line=CountingLine)
    before = port._line.requests
    assert echoed(port, packet(200)) == packet(200)
    assert port._line.requests == before + 1


@pytest.mark.parametrize("error", [-0.03, 0, 0.03])
def test_the_real_clock_takes_a_line_that_is_three_percent_off(error):
    port = port_to(echo_board(80, baud=bridge.BAUD * (1 + error)), tries=1)
    assert echoed(port, packet(300)) == packet(300)


def test_each_word_arrives_once_whatever_the_line_does():
    port = port_to(echo_board(), line=FaultyLine, tries=40)
    for seed in range(150):
        data = packet(1500 if seed % 50 == 0 else 1 + seed % 9, seed)
        assert echoed(port, data) == data
    assert port._line.faults > 100


def test_a_request_that_is_damaged_too_long_or_not_whole_words_does_nothing():
    port = port_to(board := echo_board())
    body = struct.pack("<HHI", registers.FIFO_SEND, port._sequence + 9 & 0xFFFF, 7)
    good, line = bridge.encode(body), Line(board)
    flipped = [good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(1, len(good) - 1)]
    for frame in [*flipped, bridge.encode(body + b"\0"), bridge.encode(body + bytes(bridge.BUFFER_BYTES))]:
        line.write(frame)
        assert line.read(99, RETRY_SECONDS / 20) == b""
    assert echoed(port, packet(3)) == packet(3)


def test_a_reset_follows_a_hang_or_a_long_reply():
    port = port_to(echo_board())
    for error, data, room in (
        (DeadlineError, struct.pack("<II", HANG, 1), 9),
        (DeadlineError, struct.pack("<I", HANG) + packet(2000), 9),
        (ReplyOverflowError, packet(10), 9),
    ):
        with pytest.raises(error):
            port.exchange(memoryview(data), room, 100_000)
        port.reset()
        assert echoed(port, packet(5)) == packet(5)


@pytest.mark.parametrize(("first", "second"), [(PC, ESP32), (ESP32, PC)])
def test_the_last_to_connect_has_the_engine_and_only_it_is_answered(first, second):
    earlier = port_to(board := echo_board(), first)
    assert echoed(earlier, packet(4)) == packet(4)
    assert Line(board, second).read(99, 1e-4) == b""
    later = port_to(board, second)
    with pytest.raises(BridgeError, match="taken over"):
        echoed(earlier, packet(4))
    Line(board, first).write(b"text from a boot loader\r\n" * 9)
    assert echoed(later, packet(6)) == packet(6)


def test_a_bitstream_that_was_loaded_again_is_noticed():
    port = port_to(echo_board())
    port._line.board = echo_board()
    with pytest.raises(BridgeError, match="loaded again"):
        echoed(port, packet(1))


def test_silence_ends_in_an_error():
    with pytest.raises(BridgeError, match="does not answer"):
        port_to(echo_board(baud=115_200), tries=2)
