"""cocotbext-axi, an independent AXI master and memory, against the buses. test_axi.py runs this."""

import logging
import random
import struct

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge, gather
from cocotbext.axi import AddressSpace, AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave, MemoryRegion

from spikeloom_fw import registers as reg
from spikeloom_fw.packets import TO_FETCH, TO_POINTER, TO_REPLY, TO_WINDOW
from tests.overlay.bus.echo import DIVERT

SOURCE, TARGET, REGION_BYTES = 0x1000_0000, 0x8_0000_0000, 0x4000
LIMIT = {"timeout_time": 2, "timeout_unit": "ms"}
DRIVEN_CHANNELS = {
    "m_axi_ar": ["addr", "len"],
    "m_axi_aw": ["addr", "len"],
    "m_axi_w": ["data", "strb", "last"],
    "s_axi_r": ["data", "resp"],
    "s_axi_b": ["resp"],
}


def pauses(seed):
    draw = random.Random(seed)
    while True:
        yield from [True] * draw.choice([0, 0, 1, 2, 9]) + [False] * draw.randint(1, 6)


async def hold_steady(dut, channel, fields):
    """AXI's rule for a sender: once valid, nothing changes until ready."""
    valid, ready = getattr(dut, channel + "valid"), getattr(dut, channel + "ready")
    signals, held = [valid, *(getattr(dut, channel + field) for field in fields)], None
    while True:
        await RisingEdge(dut.aclk)
        if held or valid.value:
            offered = [int(signal.value) for signal in signals]
            assert held in (None, offered), f"{channel} changed while it waited"
            held = None if ready.value else offered


async def bench(dut, seed):
    logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
    dut.aresetn.value = 0
    Clock(dut.aclk, 10, "ns").start()
    memory = AddressSpace(1 << reg.DMA_ADDRESS_BITS)
    for base in (SOURCE, TARGET):
        memory.register_region(MemoryRegion(REGION_BYTES), base)
    timing = {"clock": dut.aclk, "reset": dut.aresetn, "reset_active_level": False}
    cpu = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), **timing)
    dram = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), target=memory, **timing)
    for side in (cpu, dram):
        write, read = side.write_if, side.read_if
        for channel in (write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel):
            channel.set_pause_generator(pauses(seed := seed + 100))
    await ClockCycles(dut.aclk, 4)
    dut.aresetn.value = 1
    for channel, fields in DRIVEN_CHANNELS.items():
        cocotb.start_soon(hold_steady(dut, channel, fields))
    return cpu, memory


async def start(cpu, source, target, size):
    await cpu.write_dword(reg.ROUTE, reg.ROUTE_DMA)
    for channel, address in ((reg.DMA_RECEIVE, target), (reg.DMA_SEND, source)):
        await cpu.write_dword(channel + reg.DMA_CONTROL, reg.DMA_RUN)
        await cpu.write_qword(channel + reg.DMA_ADDRESS, address)
        await cpu.write_dword(channel + reg.DMA_LENGTH, size)


async def settled(cpu, channel):
    while not (status := await cpu.read_dword(channel + reg.DMA_STATUS)) & (reg.DMA_IDLE | reg.DMA_HALTED):
        pass
    return status


async def soft_reset(cpu):
    await cpu.write_dword(reg.RESET, 1)
    while await cpu.read_dword(reg.RESET):
        pass


async def assert_echoes(cpu, memory, count, offset=0xFE8):
    packet = random.Random(count).randbytes(4 * count)
    await memory.write(SOURCE + offset, packet)
    await memory.write(TARGET + offset, b"\xa5" * (len(packet) + 8))
    await start(cpu, SOURCE + offset, TARGET + offset, len(packet))
    assert await settled(cpu, reg.DMA_RECEIVE) == reg.DMA_IDLE
    assert await memory.read(TARGET + offset, len(packet) + 8) == packet + b"\xa5" * 8


@cocotb.test(**LIMIT)
async def dma_across_a_page_under_back_pressure(dut):
    cpu, memory = await bench(dut, 1)
    for count in (1, 2, 5, 6, 7, 38, 39, 333):
        await assert_echoes(cpu, memory, count)


@cocotb.test(**LIMIT)
async def every_address_answers_overlapping_reads_and_writes(dut):
    cpu, _ = await bench(dut, 2)
    unused = reg.MEMORY_WORDS + 4
    written, read = await gather(cpu.write(unused, b"\xff" * 256), cpu.read(0, reg.WINDOW_BYTES))
    assert written.resp == read.resp == AxiResp.OKAY
    assert read.data[reg.ID + 2 : reg.ID + 4] == b"LS"
    assert not any(read.data[unused:])


@cocotb.test(**LIMIT)
async def the_fifo_keeps_replies_apart(dut):
    cpu, _ = await bench(dut, 3)
    packets = [[1, 2, 3], [4], [5, 6]]
    for *body, last in packets:
        for word in body:
            await cpu.write_dword(reg.FIFO_SEND, word)
        await cpu.write_dword(reg.FIFO_SEND_LAST, last)
    for packet in packets:
        await ClockCycles(dut.aclk, 10)
        status = await cpu.read_dword(reg.FIFO_STATUS)
        assert status & ~reg.FIFO_COUNT_MASK == reg.FIFO_ENDED | len(packet) << reg.FIFO_WAITING_SHIFT
        assert [await cpu.read_dword(reg.FIFO_RECEIVE) for _ in packet] == packet


@cocotb.test(**LIMIT)
async def slave_errors_halt_a_channel_and_a_reset_recovers(dut):
    cpu, memory = await bench(dut, 4)
    edge = REGION_BYTES - 64
    for channel, source, target in ((reg.DMA_SEND, edge, 0), (reg.DMA_RECEIVE, 0, edge)):
        await start(cpu, SOURCE + source, TARGET + target, 400)
        assert await settled(cpu, channel) == reg.DMA_HALTED | reg.DMA_SLAVE_ERROR
        await soft_reset(cpu)
        await assert_echoes(cpu, memory, 9)


@cocotb.test(**LIMIT)
async def a_reset_in_mid_burst_finishes_the_burst(dut):
    cpu, memory = await bench(dut, 5)
    for cycles in (0, 45, 70, 101, 150):
        await start(cpu, SOURCE, TARGET, 2000)
        await ClockCycles(dut.aclk, cycles)
        await soft_reset(cpu)
        await assert_echoes(cpu, memory, 35)


@cocotb.test(**LIMIT)
async def the_window_stores_beside_a_reply_and_fetches_across_a_page(dut):
    cpu, memory = await bench(dut, 6)
    window, words = TARGET + 0x2FC0, list(range(1000, 1045))
    await cpu.write_qword(reg.MEMORY_ADDRESS, window)
    await cpu.write_dword(reg.MEMORY_WORDS, 100)
    stores = [DIVERT + TO_POINTER, 3, DIVERT + TO_WINDOW, *words, DIVERT + TO_REPLY]
    packet = [*range(70), *stores, *range(70, 100)]
    await memory.write(SOURCE, struct.pack(f"<{len(packet)}I", *packet))
    await start(cpu, SOURCE, TARGET, 4 * len(packet))
    assert await settled(cpu, reg.DMA_RECEIVE) == reg.DMA_IDLE
    assert await memory.read_dwords(TARGET, 100) == list(range(100))
    assert await memory.read_dwords(window, 50) == [0, 0, 0, *words, 0, 0]
    await cpu.write_dword(reg.ROUTE, reg.ROUTE_FIFO)
    for word in (DIVERT + TO_POINTER, 5, DIVERT + TO_FETCH, 41):
        await cpu.write_dword(reg.FIFO_SEND, word)
    await ClockCycles(dut.aclk, 500)
    assert [await cpu.read_dword(reg.FIFO_RECEIVE) for _ in range(41)] == words[2:43]
