"""The PYNQ port against the real pynq package. test_pynq.py runs these inside each pynq environment."""

import os
from pathlib import Path

import numpy as np
import pynq
import pytest
from pynq.lib.dma import DMA
from pynq.pl_server import global_state

from spikeloom_fw import registers
from spikeloom_fw.driver import Driver
from spikeloom_fw.errors import DeadlineError, FirmwareError, ReplyOverflowError
from spikeloom_fw.packets import BAD_COMMAND, STATUS, TO_POINTER, TO_WINDOW, engine_id
from spikeloom_fw.ports import pynq_overlay
from spikeloom_fw.ports.pynq import PACKET_BYTES

from .device import SimulatedDevice, SimulatedPynqPort
from .files import handoff, write_overlay

ECHO, HANG = os.environ["ECHO_LIBRARY"], int(os.environ["ECHO_HANG"])
DIVERT = int(os.environ["ECHO_DIVERT"])
ARCHS = ["armv7l", "aarch64"] if pynq.__version__.startswith("3.") else ["aarch64"]
CYCLES = 10**6


@pytest.fixture(params=ARCHS)
def device(request):
    return SimulatedDevice(request.param, stall_seed=1)


@pytest.fixture
def bit(device, tmp_path):
    return write_overlay(tmp_path, ECHO, device.arch)


def words(count, seed=0):
    return np.random.default_rng([seed, count]).integers(2**31, size=count, dtype=np.uint32).tobytes()


def assert_echoes(port, count, seed=0):
    packet = words(count, seed)
    assert bytes(port.exchange(memoryview(packet), count + 3, CYCLES)) == packet


def test_packets_of_awkward_lengths_come_back_through_reused_buffers(device, bit):
    port = SimulatedPynqPort(bit)
    for seed, count in enumerate([4095, 4096, 4097, 1, 33, 33, 2, 9001]):
        assert_echoes(port, count, seed)
    assert device.work["transfers"] == 6  # the two shortest took the FIFO


@pytest.mark.parametrize("call", ["flush", "invalidate"])
def test_the_device_shows_a_missing_cache_call(device, bit, call):
    setattr(device, call, lambda *_: None)
    with pytest.raises(AssertionError):
        assert_echoes(SimulatedPynqPort(bit), 100)


@pytest.mark.parametrize("cached", [True, False])
def test_the_cache_calls_are_made_only_where_they_are_needed(device, bit, cached):
    device.cached = cached
    port = SimulatedPynqPort(bit)
    for seed, count in enumerate([100, 100, 9001]):
        assert_echoes(port, count, seed)
    assert device.work["flushes"] == 3 * cached


def test_the_stock_driver_can_drive_the_dma(device, bit):
    overlay, parameters = pynq.Overlay(bit), {"c_sg_length_width": registers.DMA_LENGTH_BITS}
    for side in ("mm2s", "s2mm"):
        parameters |= {f"c_include_{side}": 1, f"c_m_axi_{side}_data_width": 8 * registers.DMA_ALIGNMENT}
    dma = DMA(dict(overlay.ip_dict["spikeloom_0"], device=device, parameters=parameters, interrupts={}))
    dma.write(registers.ROUTE, registers.ROUTE_DMA)
    packet, reply = pynq.allocate(20_000, "u1"), pynq.allocate(24_000, "u1")
    for seed in range(2):
        packet[:] = memoryview(words(5000, seed))
        dma.recvchannel.transfer(reply)
        dma.sendchannel.transfer(packet)
        dma.recvchannel.wait()
        dma.sendchannel.wait()
        assert reply[: dma.recvchannel.transferred].tobytes() == words(5000, seed)


def test_mapped_registers_are_reached_through_a_plain_view(device, bit):
    memory, download = np.zeros(registers.WINDOW_BYTES // 4, np.uint32), device.download

    def download_and_map(*arguments):
        download(*arguments)
        device.capabilities, device.mmap = {"MEMORY_MAPPED": True}, lambda *_: memory

    device.download = download_and_map
    view = pynq_overlay.load(bit)
    view[3], memory[4] = 0xFFFFFFFE, 0x80000001
    assert (type(view), memory[3], view[4]) == (memoryview, 0xFFFFFFFE, 0x80000001)


def test_pynq_forgets_the_last_bitstream_before_loading(device, bit, monkeypatch):
    boards = []
    monkeypatch.setattr(global_state, "clear_global_state", lambda: boards.append(device.board))
    pynq_overlay.load(bit)
    assert boards == [None]


def test_a_stored_block_takes_one_transfer_and_no_flush_whatever_its_length(device, bit):
    port = SimulatedPynqPort(bit)
    assert port.memory_bytes == 96 << 20
    work = []
    for offset, count in [(0, 7), (port.memory_bytes - 40_000, 10_000)]:
        port.write_memory(offset, memoryview(words(count)))
        device.work.clear()
        assert bytes(port.exchange_stored(offset, 4 * count, count, CYCLES)) == words(count)
        work.append(dict(device.work))
    assert work[0] == work[1] == {"transfers": 1, "writes": 8}


def test_the_engine_and_the_cpu_see_each_others_words_in_the_window(device, bit):
    driver = Driver(SimulatedPynqPort(bit))
    driver.reserve_window(400)
    driver.write_window(0, memoryview(words(100)))
    stores = np.array([DIVERT + TO_POINTER, 7, DIVERT + TO_WINDOW, 1, 2, DIVERT, STATUS], np.uint32)
    driver.call_in_window(stores.data.cast("B"), 0)
    driver.write_window(36, memoryview(words(1)))
    stored = stores[3:5].tobytes() + words(1)
    assert driver.read_window(0, 400) == words(100)[:28] + stored + words(100)[40:]
    with pytest.raises(FirmwareError, match="outside its window"):
        driver.call(stores.data.cast("B"), 0)


def test_without_dma_it_needs_no_memory(device, bit):
    device.contiguous_bytes = 0
    with pytest.raises(FirmwareError, match=r"no contiguous memory.*--no-dma"):
        SimulatedPynqPort(bit)
    port = SimulatedPynqPort(bit, dma=False)
    assert_echoes(port, 2500)
    port.write_memory(64, memoryview(words(9)))
    assert bytes(port.exchange_stored(64, 36, 9, CYCLES)) == words(9)
    assert device.work["transfers"] == 0


def test_a_packet_longer_than_the_dma_buffer_goes_through_the_fifo(device, bit, monkeypatch):
    monkeypatch.setattr("spikeloom_fw.ports.pynq.PACKET_BYTES", PACKET_BYTES >> 12)
    assert_echoes(SimulatedPynqPort(bit), 300)
    assert device.work["transfers"] == 0


def test_an_overflow_and_a_hang_are_errors_that_a_reset_mends(device, bit, monkeypatch):
    monkeypatch.setattr("spikeloom_fw.ports.pynq.SLACK_SECONDS", 0.05)
    port = SimulatedPynqPort(bit)
    with pytest.raises(ReplyOverflowError):
        port.exchange(memoryview(words(100)), 99, CYCLES)
    port.reset()
    assert_echoes(port, 100)
    with pytest.raises(DeadlineError):
        port.exchange(memoryview(HANG.to_bytes(4, "little") + words(100)), 101, 100)
    port.reset()
    assert_echoes(port, 100)


def test_unreachable_memory_is_named_and_the_fifo_still_works(device, bit):
    device.memory_connected = False
    port = SimulatedPynqPort(bit)
    with pytest.raises(FirmwareError, match=r"cannot reach memory.*--no-dma"):
        assert_echoes(port, 100)
    port.reset()
    assert_echoes(port, 4)


@pytest.mark.parametrize(("built", "reached"), [(100, 100), (90, 83.33), (72, 71.43)])
def test_the_clock_comes_from_the_build_and_is_never_faster(device, bit, built, reached):
    pynq.Overlay(bit)
    assert device.clock_mhz == pytest.approx(62.5, abs=0.01)  # what pynq alone leaves
    device.forced[registers.CLOCK_KHZ] = built * 1000
    port = SimulatedPynqPort(bit, dma=False)
    assert [port.clock_mhz, device.clock_mhz] == pytest.approx([reached, reached], abs=0.01)


def test_a_wrong_clock_is_refused(device, bit):
    device.clock_error = 2 / 3
    with pytest.raises(FirmwareError, match=r"clock runs at .* set to (100|99\.999)"):
        SimulatedPynqPort(bit)


def test_a_new_bitstream_under_the_old_name_is_loaded(device, bit):
    assert_echoes(SimulatedPynqPort(bit), 100)
    write_overlay(Path(bit).parent, os.environ["ENGINE_LIBRARY"], device.arch)
    reply = SimulatedPynqPort(bit).exchange(memoryview(bytes(400)), 100, CYCLES)
    assert int.from_bytes(reply, "little") == STATUS + BAD_COMMAND


@pytest.mark.parametrize("name", ["Pynq-Z1", "unheard-of", None])
def test_the_board_variable_does_not_matter(device, bit, monkeypatch, name):
    monkeypatch.setenv("BOARD", name) if name else monkeypatch.delenv("BOARD", raising=False)
    assert_echoes(SimulatedPynqPort(bit, dma=False), 3)


def test_wrong_files_are_refused_before_the_fabric_is_touched(device, bit):
    hwh = Path(bit).with_suffix(".hwh")
    other_arch = "aarch64" if device.arch == "armv7l" else "armv7l"
    faults = {
        r"spikeloom\.hwh is missing": hwh.unlink,
        r"spikeloom\.bit is missing": Path(bit).unlink,
        "bitstream of another design": lambda: write_overlay(hwh.parent, ECHO, device.arch, "base_wrapper"),
        "describes another design": lambda: hwh.write_text(handoff(device.arch, "resize_0")),
        "another kind of Zynq": lambda: write_overlay(hwh.parent, ECHO, other_arch),
        "pynq could not load": lambda: hwh.write_text(handoff(device.arch)[:-30]),
    }
    for message, plant in faults.items():
        write_overlay(hwh.parent, ECHO, device.arch)
        plant()
        with pytest.raises(FirmwareError, match=message):
            SimulatedPynqPort(bit)
        assert device.board is None


def test_a_bitstream_of_another_engine_version_is_refused(device, bit):
    device.forced[registers.ID] = engine_id() + (1 << 8)
    with pytest.raises(FirmwareError, match="engine version"):
        SimulatedPynqPort(bit)
    assert device.work["writes"] == 0


def test_the_store_has_the_size_asked_for_or_is_refused(device, bit):
    assert SimulatedPynqPort(bit, memory_bytes=100 << 20).memory_bytes == 100 << 20
    with pytest.raises(FirmwareError, match=r"for 100 MB.*--memory-mb"):
        SimulatedPynqPort(bit, memory_bytes=100 << 20)
