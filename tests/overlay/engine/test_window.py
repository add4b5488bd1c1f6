"""The window of memory: its bounds, its order, and the time that it is given."""

import numpy as np
import pytest

from spikeloom_fw import packets, registers
from spikeloom_fw.packets import RUN, STATUS, TO_FETCH, TO_POINTER, TO_WINDOW
from spikeloom_overlay import isa
from spikeloom_overlay.isa import Instruction, Op, Repeat, Source
from spikeloom_overlay.sim.rtl import WINDOW_ADDRESS, Rtl
from spikeloom_overlay.sim.twin import Twin
from tests.overlay.engine.random_programs import SHAPE, assign, finished, write
from tests.overlay.engine.test_twin_equals_rtl import ECHO, READ, STALLS, counters, exchange, with_window

SIZE, GUARD = 70, 64
POINT = [READ, Instruction(op=Op.WRITE, dest=TO_POINTER, c_source=Source.SCALAR, c=isa.FIRST_INPUT)]
STORE_SEVENS = Instruction(op=Op.SEND, dest=TO_WINDOW, c=7, lane_bits=7, extent=SHAPE, repeat=Repeat.RANGE)


def guarded(engine):
    """A window with memory on both sides, which the bus could reach."""
    memory = np.arange(GUARD + SIZE + GUARD, dtype=np.uint32)
    engine.open_window(memory[GUARD:-GUARD])
    if isinstance(engine, Rtl):
        engine.unmap(WINDOW_ADDRESS)
        engine.share(WINDOW_ADDRESS - 4 * GUARD, memory)
    return memory


@pytest.mark.parametrize(
    "start", [0, 49, 50, 51, 69, 70, 71, 1 << 26, (1 << 26) - 1, 1 << 30, 2**32 - 1, 2**32 - 20]
)
@pytest.mark.parametrize("kind", ["twin", "rtl", "paged"])
def test_the_window_cannot_be_left(kind, start):
    engine = Rtl(8, stall_seed=start) if kind == "rtl" else Twin(8)
    memory = guarded(engine)
    expected, fits = memory.copy(), start + 20 <= SIZE
    status = STATUS + (packets.OK if fits else packets.OUTSIDE_WINDOW)

    def run(*body):
        exchange(engine, finished([*assign(SHAPE, 20), *POINT, *body]))
        if kind == "paged":
            return with_window(engine, memory[GUARD:-GUARD], [RUN, start], paged=True)
        return exchange(engine, [RUN, start])

    words = list(range(GUARD + start, GUARD + start + 20)) if fits else [0] * 20
    assert run(write(TO_FETCH, 20), ECHO) == [*words, status]
    assert run(STORE_SEVENS) == [status]
    expected[GUARD:-GUARD][start : start + 20] = 7
    assert (memory == expected).all()


def test_a_reset_closes_the_window():
    for engine in (Twin(8), Rtl(8)):
        memory = guarded(engine)
        exchange(engine, finished([write(TO_WINDOW, 5)]))
        engine.reset()
        assert exchange(engine, [RUN]) == [STATUS + packets.OUTSIDE_WINDOW]
        assert memory[GUARD] == GUARD


def test_words_that_were_fetched_and_not_read_are_dropped_and_too_many_are_refused():
    for engine in (Twin(8), Rtl(8)):
        engine.open_window(np.arange(1000, dtype=np.uint32))
        for second, status in ((23, packets.LONG_PACKET), (24, packets.BAD_FETCH)):
            exchange(engine, finished([write(TO_FETCH, 1000), write(TO_POINTER, 0), write(TO_FETCH, second)]))
            assert exchange(engine, [RUN]) == [STATUS + status]
        exchange(engine, finished([*assign(SHAPE, 2), write(TO_POINTER, 5), write(TO_FETCH, 2), ECHO]))
        assert exchange(engine, [RUN]) == [5, 6, STATUS]


def test_a_failing_memory_is_reported():
    rtl = Rtl(8)
    rtl.write(registers.MEMORY_WORDS, 10)  # at an address with no memory
    for body in ([write(TO_WINDOW, 5)], [write(TO_FETCH, 1), READ]):
        exchange(rtl, finished(body))
        assert exchange(rtl, [RUN]) == [STATUS + packets.MEMORY_FAILED]


@pytest.mark.parametrize("moment", range(0, 400, 13))
def test_a_reset_at_any_moment_leaves_the_window_working(moment):
    rtl = Rtl(8, stall_seed=moment)
    guarded(rtl)
    busy = [
        write(TO_POINTER, 3),
        STORE_SEVENS,
        write(TO_FETCH, 20),
        Instruction(op=Op.FLAG, extent=SHAPE, repeat=Repeat.WORDS),
    ]
    exchange(rtl, finished([*assign(SHAPE, 20), *busy, Instruction(op=Op.BRANCH)]))
    rtl.write(registers.FIFO_SEND_LAST, RUN)
    rtl.run(moment)
    rtl.reset()
    guarded(rtl)
    exchange(
        rtl,
        finished([*assign(SHAPE, 2), write(TO_WINDOW, 9), write(TO_POINTER, 0), write(TO_FETCH, 2), ECHO]),
    )
    assert exchange(rtl, [RUN]) == [9, GUARD + 1, STATUS]


def test_the_cycles_cover_the_waits_at_the_stated_latency_and_a_slower_memory_stalls():
    consume = Instruction(op=Op.FLAG, extent=SHAPE, repeat=Repeat.WORDS)
    body = [write(TO_POINTER, 1), write(TO_WINDOW, 5), write(TO_POINTER, 3), write(TO_FETCH, 60), consume]
    spent = {}
    for latency in (isa.MEMORY_LATENCY, 200):
        for engine in (Rtl(8, latency=latency), Twin(8, latency=latency)):
            guarded(engine)
            exchange(engine, finished([*assign(SHAPE, 60), *body * 10]))
            assert exchange(engine, [RUN]) == [STATUS]
            spent[type(engine), latency] = counters(engine)[: STALLS + 1]
    assert spent[Rtl, isa.MEMORY_LATENCY] == spent[Twin, isa.MEMORY_LATENCY]
    assert spent[Rtl, 200][0] == spent[Twin, isa.MEMORY_LATENCY][0]
    assert 0.9 < sum(spent[Rtl, 200]) / spent[Twin, 200][0] <= 1
