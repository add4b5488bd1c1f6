import random

import numpy as np
import pytest

from spikeloom_fw import packets
from spikeloom_fw.paging import run_paged
from spikeloom_overlay import isa
from spikeloom_overlay.isa import Instruction, Op, Repeat, Source
from spikeloom_overlay.sim.rtl import Rtl
from spikeloom_overlay.sim.twin import Twin
from tests.overlay.engine.random_programs import (
    SHAPE,
    WINDOW_WORDS,
    assign,
    dump,
    finished,
    random_program,
    write,
)

STALLS = packets.COUNTER_NAMES.index("stalls")


def exchange(engine, packet):
    reply = np.zeros(1 << 15, np.uint32)
    return reply[: engine.exchange(np.array(packet, np.uint32), reply, 1_000_000)].tolist()


def counters(engine):
    return np.array(exchange(engine, [packets.COUNTERS])[:-1], np.uint32).view(np.uint64).tolist()


def with_window(engine, window, packet, *, paged):
    if paged:

        def send(data):
            return np.array(exchange(engine, np.frombuffer(data, np.uint32)), np.uint32).tobytes()

        reply = run_paged(send, window.data.cast("B"), np.array(packet, np.uint32).data.cast("B"))
        return np.frombuffer(reply, np.uint32).tolist()
    engine.open_window(window)
    return exchange(engine, packet)


def compare(lanes, seeds, stall_seed):
    """Of every four runs, one is paged on the twin, one on the RTL and one on both."""
    twin, rtl, stalls = Twin(lanes), Rtl(lanes, stall_seed=stall_seed), 0
    windows = np.tile(np.random.default_rng(0).integers(1 << 32, size=WINDOW_WORDS, dtype=np.uint32), (2, 1))
    for seed in seeds:
        program, packet = random_program(random.Random(seed), lanes)
        for words in (program, packet, dump(lanes), [packets.RUN]):
            expected = with_window(twin, windows[0], words, paged=words is packet and seed & 1)
            assert expected[-1] == packets.STATUS + packets.OK
            assert with_window(rtl, windows[1], words, paged=words is packet and seed & 2) == expected, (
                f"seed {seed}"
            )
        assert (windows[0] == windows[1]).all(), f"seed {seed}"
        measured = counters(rtl)
        stalls, measured[STALLS] = stalls + measured[STALLS], 0
        assert measured == counters(twin), f"seed {seed}"
    return stalls


@pytest.mark.parametrize(("lanes", "count"), [(8, 100), (128, 6)])
def test_random_programs_give_the_same_replies_state_and_counters(lanes, count):
    compare(lanes, range(count), None)


def test_stalls_change_nothing_but_their_own_counter():
    assert compare(8, range(100, 160), stall_seed=1) > 0


@pytest.mark.full
@pytest.mark.parametrize(("lanes", "count"), [(8, 2000), (32, 200), (128, 100)])
def test_many_random_programs(lanes, count):
    compare(lanes, range(1000, 1000 + count), stall_seed=2)


READ = Instruction(op=Op.READ)
ECHO = Instruction(op=Op.SEND, c_source=Source.EVENT, lane_bits=7, extent=SHAPE, repeat=Repeat.WORDS)
AER = Instruction(op=Op.SEND, c_source=Source.EVENT, lane_bits=7, extent=SHAPE, repeat=Repeat.AER)
ENCODE = Instruction(op=Op.ENCODE, lane=2, extent=SHAPE, b=64)
RUN = packets.RUN


@pytest.mark.parametrize(
    ("body", "packet", "words", "status"),
    [
        ([READ], [RUN], [], packets.SHORT_PACKET),
        ([READ], [RUN, 1, 2, 3], [], packets.LONG_PACKET),
        ([ECHO], [RUN, 7, 8], [7, 8], packets.SHORT_PACKET),
        ([AER], [RUN, 5 << 16 | 2], [5], packets.SHORT_PACKET),
        ([AER], [RUN, 5 << 16 | 2, 3, 0, packets.AER_MARK], [5], packets.BAD_ADDRESS),
        ([ENCODE, Instruction(op=Op.WRITE, c=9)], [RUN, 1, 2, 3], [9], packets.SHORT_PACKET),
        ([Instruction()], [RUN, 1], [], packets.BAD_INSTRUCTION),
        ([write(packets.TO_FETCH, 1)], [RUN, 1], [], packets.BAD_FETCH),
        ([write(packets.TO_FETCH, 1024)], [RUN], [], packets.BAD_FETCH),
        ([write(packets.TO_FETCH, -1)], [RUN], [], packets.BAD_FETCH),
        ([write(packets.TO_FETCH, 3), ECHO], [RUN], [0, 0, 0], packets.OUTSIDE_WINDOW),
        ([write(packets.TO_WINDOW, 3)], [RUN], [], packets.OUTSIDE_WINDOW),
        ([], [0x1234, 1, 2], [], packets.BAD_COMMAND),
        ([], [packets.COUNTERS, 1], [], packets.LONG_PACKET),
        ([], [packets.PROGRAM | 900] + [0] * (isa.INSTRUCTION_WORDS + 1), [], packets.SHORT_PACKET),
    ],
)
def test_a_bad_packet_gets_its_status_and_the_next_is_served(body, packet, words, status):
    for engine in (Twin(8), Rtl(8)):
        exchange(engine, finished([*assign(SHAPE, 3), *body]))
        assert exchange(engine, packet) == [*words, packets.STATUS + status]
        exchange(engine, finished([*assign(SHAPE, 3), ECHO]))
        assert exchange(engine, [RUN, 4, 5, 6]) == [4, 5, 6, packets.STATUS + packets.OK]


def test_an_endless_program_times_out_and_a_reset_recovers():
    for engine in (Twin(8), Rtl(8)):
        exchange(engine, finished([Instruction(op=Op.BRANCH)]))
        with pytest.raises(TimeoutError):
            engine.exchange(np.array([RUN], np.uint32), np.zeros(4, np.uint32), 1000)
        engine.reset()
        assert exchange(engine, [RUN | 1]) == [packets.STATUS + packets.OK]


@pytest.mark.parametrize(
    ("first", "second", "latency"),
    [
        (Instruction(op=Op.REGISTER, c=7), {"c_source": Source.REGISTER}, isa.Latency.REGISTER),
        (Instruction(op=Op.FLAG, flag=1), {"when": 1, "c": 7}, isa.Latency.FLAG),
        (Instruction(op=Op.ROW, c=7), {"c_source": Source.ROW}, isa.Latency.ROW),
        (Instruction(op=Op.LATCH, c=7), {"b_source": isa.LATCHED, "a": 1}, isa.Latency.LATCH),
        (Instruction(op=Op.SUM, c=7), {"c_source": Source.SUM}, isa.Latency.SUM),
        (Instruction(op=Op.SCALAR, dest=1, c=7), {"c_source": Source.SCALAR, "c": 1}, isa.Latency.SCALAR),
    ],
)
def test_one_cycle_less_than_a_latency_does_differ(first, second, latency):
    """So the comparison above can fail, and no latency is longer than the pipeline needs."""
    for wait, agrees in (latency - 1, True), (latency - 2, False):
        one = Instruction(op=Op.REGISTER, dest=1, c=isa.ONE)
        program = [one, first, Instruction(op=Op.SEND, wait=wait, **second), Instruction(op=Op.HALT)]
        replies = []
        for engine in (Twin(8), Rtl(8)):
            exchange(engine, [packets.PROGRAM, *isa.encode(program)])
            replies.append(exchange(engine, [RUN]))
        assert (replies[0] == replies[1]) == agrees
