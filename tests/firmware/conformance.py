"""What the firmware must do under either interpreter: `conformance.py CHECK SCRATCH_FOLDER`."""

import json
import random
import struct
import sys

from stand_ins import DIGEST, ECHO, HANG, REFUSE, EchoRegisters, LedgerPort, pack

from spikeloom_fw import bridge, fifo, paging, protocol
from spikeloom_fw.channels import Channel
from spikeloom_fw.driver import MAX_REPLY_WORDS, Driver
from spikeloom_fw.errors import FirmwareError
from spikeloom_fw.listeners import check_token
from spikeloom_fw.lock import EngineLock
from spikeloom_fw.packets import FETCHING, OUTSIDE_WINDOW, RUN, RUN_PAGED, STATUS, engine_id
from spikeloom_fw.protocol import CALL, DONE, OPEN, FrameReader, encode_frame
from spikeloom_fw.server import Server

TOKEN = b"0123456789abcdef"


def refused(words, function, *arguments):
    try:
        function(*arguments)
    except FirmwareError as error:
        assert words in str(error), str(error)
    else:
        raise AssertionError("not refused: " + words)


def noise(size):
    return bytes([random.getrandbits(8) for _ in range(size)])


def key(number):
    return struct.pack("<I", number) * 4


def frames_in(stream, limit=1 << 12, most=1 << 12):
    reader, found = FrameReader(limit), []
    while stream:
        size = min(random.randint(1, most), reader.room())
        reader.feed(stream[:size])
        stream = stream[size:]
        while frame := reader.next():
            found.append((frame[0], frame[1], frame[2], bytes(frame[3])))
    return found


class Conversation(Channel):
    """A client written as a generator: it yields bytes to send, and is given the frames that came back."""

    def __init__(self, client):
        self.client, self.heard, self.finished = client, None, False

    def read(self, size, seconds):
        frames, self.heard = self.heard and frames_in(self.heard), b""
        try:
            return self.client.send(frames if frames != b"" else [])
        except StopIteration:
            self.finished = True
            raise OSError(32) from None

    def write(self, data):
        self.heard += data

    def close(self):
        pass


def talk(server, client, token=None):
    channel = Conversation(client)
    server.attend(channel, token)
    assert channel.finished


def join(name=b"client-a", token=None):
    ((kind, _, _, hello),) = yield protocol.PROBE
    assert kind == protocol.HELLO
    nonce = json.loads(hello)["nonce"]
    proof = protocol.proof(token, bytes.fromhex(nonce), name) if token else b""
    ((kind, session, _, _),) = yield encode_frame(OPEN, 0, 1, name + proof)
    return kind, session


def call(session, sequence, *words):
    return encode_frame(CALL, session, sequence, struct.pack(protocol.LIMITS, 8, 1000) + bytes(pack(*words)))


def check_frames_have_the_same_bytes_everywhere(_):
    assert (
        encode_frame(3, 0xFFFFFFFF, 2, b"abcd").hex()
        == "f59cd303ffffffff02000000040000006ecad7766162636466d95cdd"
    )
    assert protocol.proof(TOKEN, b"nonce", b"client").hex()[:32] == "bd3dbe3b44ab39ddb69f1661a4ae4eb0"


def check_frames_survive_noise_and_any_splitting(_):
    for _ in range(40):
        sent = [(random.randint(0, 255), 7, n, noise(random.randint(0, 90))) for n in range(6)]
        stream = b""
        for frame in sent:
            damaged = bytearray(encode_frame(9, 9, 9, noise(30)))
            damaged[random.randint(0, len(damaged) - 1)] ^= 1 << random.randint(0, 7)
            cut_short = encode_frame(9, 9, 9, noise(30))[: random.randint(0, 49)]
            stream += random.choice([b"", noise(33), bytes(damaged), cut_short]) + encode_frame(*frame)
        assert frames_in(stream + bytes(64), limit=100, most=50) == sent


def check_the_bridges_frames_have_the_same_bytes_everywhere(_):
    frame = bridge.encode(b"\xc0\xdb\xdc\xdd")
    assert frame.hex() == "c0dbdcdbdddcddb1cf3a03c0"
    assert bridge.decode(b"noise" + frame + frame[:-2] + frame + b"rest") == (
        [b"\xc0\xdb\xdc\xdd"] * 2,
        b"rest",
    )


def check_a_frame_past_the_limit_is_passed_over(_):
    stream = encode_frame(1, 1, 1, bytes(101)) + encode_frame(1, 1, 2, bytes(100))
    assert [frame[2] for frame in frames_in(stream, limit=100)] == [2]


def check_the_driver_recovers_from_each_fault(_):
    port = LedgerPort()
    driver = Driver(port)
    refused("does not start with a command", driver.call, pack(REFUSE), 0)
    assert port.resets == 0
    refused("no answer", driver.call, pack(HANG), 0)
    refused("too long", driver.call, pack(ECHO, 1, 2), 1)
    assert port.resets == 2
    refused("whole 32-bit words", driver.call, memoryview(b""), 0)
    refused("at most", driver.call, pack(ECHO), MAX_REPLY_WORDS + 1)
    assert bytes(driver.call(pack(ECHO, 0xFFFFFFFF), 1)) == b"\xff" * 4


def check_the_store_never_returns_an_overwritten_block(_):
    port = LedgerPort()
    port.memory_bytes = 2048
    driver, blocks = Driver(port), []
    for number in range(150):
        block = bytes(pack(ECHO)) + noise(4 * random.randint(0, 150))
        blocks.append(block)
        cut = random.randint(1, len(block))
        driver.put(key(number), len(block), 0, memoryview(block)[:cut])
        assert driver.missing([key(number)]) == [cut < len(block)]
        driver.put(key(number), len(block), cut, memoryview(block)[cut:])
        held = [n for n in range(number + 1) if driver.missing([key(n)]) == [False]]
        assert held[-1] == number and len(held) >= min(2, number + 1)
        assert driver.replay([(b"", key(n)) for n in held], 150, 1) == [blocks[n][4:] for n in held]
    assert driver.replay([(b"", key(149)), (b"", key(0)), (b"", key(149))], 150, 1) == [blocks[149][4:]]
    refused("at most 2048", driver.put, key(999), 2052, 0, pack(1))
    refused("out of order", driver.put, key(999), 8, 4, pack(1))


def check_paging_serves_fetches_and_stores_inside_the_window(_):
    window, sent = bytearray(pack(10, 11, 12, 13)), []
    replies = [
        pack(0, 77, 2, 1, 1, 99, 2, 0, 3, 3, STATUS + FETCHING),
        pack(3, 2, STATUS + FETCHING),
        pack(1, 5, 0, 78, STATUS),
    ]

    def exchange(packet):
        sent.append(bytes(packet))
        return replies.pop(0)

    reply = paging.run_paged(exchange, memoryview(window), pack(RUN + 7, 1))
    assert sent == [bytes(each) for each in (pack(RUN_PAGED + 7, 1), pack(10, 99, 12), pack(0, 0))]
    assert (reply, bytes(window)) == (
        bytes(pack(77, 78, STATUS + OUTSIDE_WINDOW)),
        bytes(pack(10, 99, 12, 13)),
    )


def check_the_window_starts_empty_and_overlaps_no_block(_):
    port = LedgerPort()
    port.has_window = True
    driver = Driver(port)
    driver.put(key(0), 60_000, 0, memoryview(noise(60_000)))
    refused("at most 49152 bytes", driver.reserve_window, 49_156)
    driver.reserve_window(40_000)
    assert driver.missing([key(0)]) == [True] and not any(driver.read_window(0, 40_000))
    for number in range(40):
        driver.put(key(number), 4000, 0, memoryview(noise(4000)))
    assert not any(driver.read_window(0, 40_000))
    refused("not in it", driver.write_window, 39_996, pack(1, 2))
    driver.reset()
    refused("not in it", driver.read_window, 0, 4)


def check_the_fifo_sends_and_drains_together(_):
    driver = Driver(fifo.FifoPort(EchoRegisters()))
    assert (driver.port.lanes, driver.port.clock_mhz) == (8, 75)
    for count in (1, 4, 5, 6, 4095, 4096, 4097, 2):
        packet = b"\xff\xff\xff\xff" + noise(4 * count - 4)
        assert bytes(driver.call(memoryview(packet), count)) == packet
    refused("longer than the 3 words", driver.call, pack(1, 2, 3, 4), 3)
    slack, fifo.SLACK_SECONDS = fifo.SLACK_SECONDS, 0.01
    refused("within 100 cycles", driver.call, pack(0xDEADDEAD, 1), 5, 100)
    fifo.SLACK_SECONDS = slack
    assert bytes(driver.call(pack(7), 1)) == bytes(pack(7))


def check_the_fifo_refuses_another_overlay(_):
    for identity, words in ((0, "not Spikeloom's"), (engine_id() + 0x100, "board build")):
        refused(words, fifo.FifoPort, EchoRegisters(identity))


def check_a_repeated_request_is_applied_once(_):
    port = LedgerPort()

    def client():
        _, session = yield from join()
        first = yield call(session, 5, DIGEST)
        assert first[0][0] == DONE and (yield call(session, 5, DIGEST)) == first
        assert (yield call(session, 6, DIGEST)) != first
        assert (yield call(session, 5, DIGEST)) == []
        assert (yield call(session ^ 2, 7, DIGEST))[0][0] == protocol.NO_SESSION

    talk(Server(Driver(port)), client())
    assert port.packets == 2


def check_a_request_that_breaks_the_port_is_not_run_again(_):
    port, errors = LedgerPort(), [OSError(5), MemoryError()]

    def exchange(*_):
        raise errors.pop()

    def client():
        _, session = yield from join()
        for sequence, words in (
            (2, b"out of memory"),
            (2, b"out of memory"),
            (3, b"OSError"),
            (3, b"OSError"),
        ):
            ((outcome, _, _, text),) = yield call(session, sequence, DIGEST)
            assert outcome == protocol.FAILED and words in text, text

    port.exchange = exchange
    talk(Server(Driver(port)), client())


def check_a_probe_ends_half_a_frame(_):
    def client():
        assert (yield encode_frame(CALL, 1, 1, bytes(5000))[:100]) == []
        assert (yield from join())[0] == DONE

    talk(Server(Driver(LedgerPort())), client())


def check_a_session_lasts_until_another_takes_the_engine(folder):
    server, sessions = Server(Driver(LedgerPort()), EngineLock(folder + "/lock")), []
    model = EngineLock(folder + "/lock")

    def client(name):
        sessions.append((yield from join(name))[1])
        refused("busy", model.acquire)

    for name in (b"client-a", b"client-a", b"client-b", b"client-a"):
        talk(server, client(name))
    model.acquire()
    model.release()
    talk(server, client(b"client-a"))
    assert sessions[0] == sessions[1] and len(set(sessions)) == 4


def check_a_second_client_is_told_busy(folder):
    server = Server(Driver(LedgerPort()), EngineLock(folder + "/lock"))

    def second():
        assert (yield from join(b"client-b"))[0] == protocol.BUSY

    def first():
        _, session = yield from join()
        talk(server, second())
        assert (yield call(session, 2, DIGEST))[0][0] == DONE

    talk(server, first())
    model = EngineLock(folder + "/lock")
    model.acquire()
    talk(server, second())
    model.release()


def check_nothing_runs_without_the_token(_):
    port = LedgerPort()

    def client():
        for wrong in (None, b"another token, as long"):
            assert (yield from join(token=wrong)) == (protocol.DENIED, 0)
            assert (yield call(0, 2, DIGEST))[0][0] == protocol.NO_SESSION
        assert (port.packets, port.resets) == (0, 0)
        assert (yield from join(token=TOKEN))[0] == DONE

    talk(Server(Driver(port)), client(), TOKEN)
    for host in ("0.0.0.0", "::", "", "board", "127.0.0.1.example"):
        refused("needs a token", check_token, host, None)
    refused("at least 16", check_token, "127.0.0.1", b"")
    check_token("127.0.0.1", None)


def check_any_request_gets_a_reply(_):
    def client():
        _, session = yield from join()
        for sequence in range(2, 600):
            kind = random.choice([0, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 127])
            payload = bytes([random.choice([0, 0, 0, 4, 16, 255]) for _ in range(random.randint(0, 48))])
            ((outcome, _, answered, text),) = yield encode_frame(kind, session, sequence, payload)
            assert b"firmware failed" not in text, text
            assert outcome in (DONE, protocol.FAILED) and answered == sequence

    talk(Server(Driver(LedgerPort())), client())


if __name__ == "__main__":
    random.seed(1)
    globals()[sys.argv[1]](sys.argv[2])
    print("passed")
