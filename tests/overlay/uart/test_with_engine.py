"""The ULX3S's engine, with its split multipliers and closed window, against the twin."""

import random

import numpy as np
import pytest

from spikeloom_fw import packets
from spikeloom_fw.paging import run_paged
from spikeloom_overlay.sim.twin_port import TwinPort
from tests.overlay.engine.random_programs import WINDOW_WORDS, dump, random_program
from tests.overlay.uart.boards import LANES, engine_board, port_to


def as_bytes(words):
    return np.array(words, np.uint32).data.cast("B")


def replies(port, seed, paged):
    def exchange(packet):
        return bytes(port.exchange(packet, 1 << 15, 1_000_000))

    program, packet = map(as_bytes, random_program(random.Random(seed), LANES))
    window = as_bytes(np.arange(WINDOW_WORDS))
    exchange(program)
    reply = run_paged(exchange, window, packet) if paged else exchange(packet)
    exchange(as_bytes(dump(LANES)))
    return reply, bytes(window), exchange(as_bytes([packets.RUN]))


@pytest.mark.parametrize("paged", [True, False])
def test_random_programs_give_the_twins_replies_and_state(paged):
    board, twin, statuses = port_to(engine_board()), TwinPort(LANES), set()
    for seed in range(4):
        expected = replies(twin, seed, paged)
        assert replies(board, seed, paged) == expected, f"seed {seed}"
        statuses.add(expected[0][-4])
    assert (packets.OK if paged else packets.OUTSIDE_WINDOW) in statuses
