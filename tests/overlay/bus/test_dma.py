"""The buses under Verilator, around an engine that echoes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikeloom_fw import registers as reg
from spikeloom_fw.fifo import FifoPort
from spikeloom_fw.packets import engine_id
from tests.overlay.bus.echo import HANG, LANES, echo_rtl

CYCLES = 10**6
UNTOUCHED = 0xA5


def words(count, seed=0):
    return np.random.default_rng([seed, count]).integers(2**31, size=count, dtype=np.uint32)


def assert_echoes(rtl, count):
    packet, reply = words(count), np.zeros(count + 40, np.uint32)  # the room makes it take the DMA
    assert rtl.exchange(packet, reply, CYCLES) == count
    assert reply.tolist() == packet.tolist() + [0] * 40


def start(rtl, channel, address, size):
    rtl.write(reg.ROUTE, reg.ROUTE_DMA)
    rtl.write(channel + reg.DMA_CONTROL, reg.DMA_RUN)
    rtl.write(channel + reg.DMA_ADDRESS, address & 0xFFFFFFFF)
    rtl.write(channel + reg.DMA_ADDRESS_HIGH, address >> 32)
    rtl.write(channel + reg.DMA_LENGTH, size)


def settled_status(rtl, channel):
    for _ in range(CYCLES // 4):
        status = rtl.read(channel + reg.DMA_STATUS)
        if status & (reg.DMA_IDLE | reg.DMA_HALTED):
            return status
    raise AssertionError("the channel never settled")


def guarded_memory(rtl, address, size):
    """DRAM from 64 bytes before a buffer to 64 after it."""
    memory = rtl.map(address - 64, size + 128)
    memory[:] = bytes([UNTOUCHED]) * len(memory)
    return memory


@pytest.mark.parametrize("stall_seed", [None, 1])
def test_lengths_around_16_kib_and_odd_ones_then_a_small_transfer(stall_seed):
    rtl = echo_rtl(stall_seed=stall_seed)
    for count in (4095, 4096, 4097, 3, 1):
        assert_echoes(rtl, count)


def test_a_reply_far_larger_than_both_fifos():
    assert_echoes(echo_rtl(stall_seed=2), 20 * reg.FIFO_WORDS + 1)


ADDRESSES = st.builds(
    lambda page, beats: page + 8 * beats,
    st.sampled_from([0x1000, 1 << 31, 1 << 32, 0xFF_0000_0000]),
    st.integers(-40, 16),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(ADDRESSES, ADDRESSES, st.integers(1, 300), st.integers(0, 40), st.none() | st.integers(0, 999))
def test_any_buffers_across_pages_or_above_4_gib_get_the_right_bytes_and_no_others(
    source, target, count, spare, stall_seed
):
    rtl, packet = echo_rtl(stall_seed=stall_seed), words(count).tobytes()
    target += 1 << 20
    rtl.map(source, len(packet))[: len(packet)] = packet
    memory = guarded_memory(rtl, target, len(packet) + 4 * spare)
    start(rtl, reg.DMA_RECEIVE, target, len(packet) + 4 * spare)
    start(rtl, reg.DMA_SEND, source, len(packet))
    assert settled_status(rtl, reg.DMA_RECEIVE) == settled_status(rtl, reg.DMA_SEND) == reg.DMA_IDLE
    assert (
        rtl.read(reg.DMA_RECEIVE + reg.DMA_LENGTH) == rtl.read(reg.DMA_SEND + reg.DMA_LENGTH) == len(packet)
    )
    assert memory[64 : 64 + len(packet)] == packet
    assert set(memory[:64] + memory[64 + len(packet) :]) == {UNTOUCHED}


@pytest.mark.parametrize("room", [1, 31, 32, 33, 99])
def test_a_reply_that_does_not_fit_is_an_error_and_stays_inside_its_buffer(room):
    rtl, packet = echo_rtl(), words(100).tobytes()
    rtl.map(0x1000, 400)[:] = packet
    memory = guarded_memory(rtl, 0x8000, 4 * room)
    start(rtl, reg.DMA_RECEIVE, 0x8000, 4 * room)
    start(rtl, reg.DMA_SEND, 0x1000, 400)
    assert settled_status(rtl, reg.DMA_RECEIVE) == reg.DMA_HALTED | reg.DMA_INTERNAL_ERROR
    assert set(memory[64 + 4 * room :]) == {UNTOUCHED}
    rtl.reset()
    assert_echoes(rtl, 100)


@pytest.mark.parametrize("channel", [reg.DMA_SEND, reg.DMA_RECEIVE])
@pytest.mark.parametrize(
    ("address", "size"), [(0x1004, 8), (0x1000, 0), (0x1000, 6), (0x1000, 4 + (1 << 26))]
)
def test_a_bad_address_or_length_halts_the_channel_until_a_reset(channel, address, size):
    rtl = echo_rtl()
    start(rtl, channel, address, size)
    rtl.write(channel + reg.DMA_CONTROL, reg.DMA_RUN)
    assert settled_status(rtl, channel) == reg.DMA_HALTED | reg.DMA_INTERNAL_ERROR
    rtl.write(channel + reg.DMA_CONTROL, reg.DMA_RESET)
    assert rtl.read(channel + reg.DMA_STATUS) == reg.DMA_HALTED
    assert_echoes(rtl, 40)


@pytest.mark.parametrize("channel", [reg.DMA_SEND, reg.DMA_RECEIVE])
def test_a_buffer_that_runs_off_the_end_of_memory_is_a_decode_error(channel):
    rtl = echo_rtl(stall_seed=3)
    rtl.map(0x1000, 200 if channel == reg.DMA_SEND else 2000)
    rtl.map(0x8000, 200 if channel == reg.DMA_RECEIVE else 2000)
    start(rtl, reg.DMA_RECEIVE, 0x8000, 2000)
    start(rtl, reg.DMA_SEND, 0x1000, 2000)
    assert settled_status(rtl, channel) == reg.DMA_HALTED | reg.DMA_DECODE_ERROR
    rtl.reset()
    assert_echoes(rtl, 40)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 1500), st.none() | st.integers(0, 999))
def test_a_soft_reset_at_any_moment_leaves_nothing_behind(cycles, stall_seed):
    rtl, packet = echo_rtl(stall_seed=stall_seed), words(1200).tobytes()
    rtl.map(0x1000, len(packet))[:] = packet
    memory = guarded_memory(rtl, 0x8000, len(packet))
    start(rtl, reg.DMA_RECEIVE, 0x8000, len(packet))
    start(rtl, reg.DMA_SEND, 0x1000, len(packet))
    rtl.run(cycles)
    rtl.reset()
    after_reset = bytes(memory)
    assert_echoes(rtl, 70)
    assert memory == after_reset
    assert all(got in (sent, UNTOUCHED) for got, sent in zip(memory[64:], packet, strict=False))


@pytest.mark.parametrize("count", [3, 3000], ids=["fifo", "dma"])
def test_a_hung_engine_and_a_small_buffer_raise_and_recover(count):
    rtl = echo_rtl()
    with pytest.raises(TimeoutError):
        rtl.exchange(np.full(count, HANG, np.uint32), np.zeros(count, np.uint32), 1000)
    assert_echoes(rtl, 50)
    with pytest.raises(OverflowError):
        rtl.exchange(words(count), np.zeros(count - 1, np.uint32), CYCLES)
    assert_echoes(rtl, 50)


@pytest.mark.parametrize("latency", [40, 200])
def test_the_dma_delivers_a_word_every_cycle(latency):
    """The FIFOs take 2,048 words with nobody receiving, so only the reader sets the pace."""
    rtl = echo_rtl(latency=latency)
    rtl.map(0x1000, 4 * 1700)
    start(rtl, reg.DMA_SEND, 0x1000, 4 * 1700)
    began = rtl.cycles
    assert settled_status(rtl, reg.DMA_SEND) == reg.DMA_IDLE
    assert rtl.cycles - began <= 1700 + latency + 16


def test_the_fifo_and_the_dma_take_turns():
    class Registers:
        def __getitem__(self, index):
            return rtl.read(4 * index)

        def __setitem__(self, index, value):
            rtl.write(4 * index, value)

    rtl = echo_rtl(stall_seed=4)
    port = FifoPort(Registers())
    for count in (1, 3000, 2):
        assert bytes(port.exchange(words(count).data.cast("B"), count, CYCLES)) == words(count).tobytes()
        assert_echoes(rtl, count)


def test_misuse_of_the_fifo_is_flagged_until_a_reset():
    rtl = echo_rtl()
    assert rtl.read(reg.FIFO_RECEIVE) == 0
    assert rtl.read(reg.FIFO_STATUS) == reg.FIFO_UNDERRUN | reg.FIFO_WORDS
    rtl.reset()
    while rtl.read(reg.FIFO_STATUS) & reg.FIFO_COUNT_MASK:
        rtl.write(reg.FIFO_SEND, 1)
    full = reg.FIFO_WORDS << reg.FIFO_WAITING_SHIFT
    assert rtl.read(reg.FIFO_STATUS) == full
    rtl.write(reg.FIFO_SEND, 1)
    assert rtl.read(reg.FIFO_STATUS) == full | reg.FIFO_OVERRUN
    rtl.reset()
    assert rtl.read(reg.FIFO_STATUS) == reg.FIFO_WORDS


def test_identity_and_a_clock_counter_that_runs_through_a_reset():
    rtl = echo_rtl()
    assert (rtl.read(reg.ID), rtl.read(reg.CLOCK_KHZ)) == (engine_id(LANES), 100_000)
    lag = rtl.read(reg.CLOCK_COUNT) - rtl.cycles
    rtl.run(1000)
    rtl.reset()
    assert rtl.read(reg.CLOCK_COUNT) - rtl.cycles == lag


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 0x2A), st.integers(0, 9) | st.integers(0, 2**32 - 1)), max_size=60))
def test_any_register_writes_are_answered_and_a_reset_recovers(writes):
    rtl = echo_rtl()
    for index, value in writes:
        rtl.write(4 * index, value)
        rtl.read(4 * index)
    rtl.reset()
    assert_echoes(rtl, 40)
