"""Checks a device part by part against known answers, and names what is wrong."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spikeloom.chip import Chip
from spikeloom.link import Device, EngineError, Window, connect, connected
from spikeloom.rules import Dense, Network, SpikeBP
from spikeloom_fw.packets import engine_id
from spikeloom_overlay import isa

from . import collisions, probes

SHORT_WORDS, LONG_WORDS = 4, 4097  # a board sends the first through the FIFO, and the second by DMA
CLOCK_SECONDS, CLOCK_TOLERANCE = 0.5, 0.05
WINDOW_RUNS = 20
LEARNING_SAMPLES, LEARNING_INPUTS, LEARNING_CLASSES = 24, 96, 4
BUSES = ("FIFO", "DMA")
REBUILD = "Build again with a lower --clock-mhz, and check the board's power supply."
WRONG_RAM = (
    "The {} are right, except just after they are written: synthesis has put them in block RAM. A slower "
    "clock will not help. Build again with this release, and look for them in reports/utilization.txt."
)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool | None  # None: it could not be tried, or means nothing on this device
    detail: str

    def __str__(self) -> str:
        verdict = {True: "ok", False: "FAILED", None: "not run"}[self.passed]
        return f"{self.name:<12} {verdict:<8} {self.detail}"


class _FaultError(Exception):
    """A wrong answer."""


def selftest(device: str | Device = "twin") -> list[Check]:
    """Check a device's ID, FIFO, DMA, clock, RAM, every lane, and a short learning run.

    Args:
        device: What to check: twin, rtl, tcp://HOST[:PORT], serial://PORT or ulx3s://PORT.
    """
    return list(run_checks(device))


def run_checks(device: str | Device) -> Iterator[Check]:
    """The same, one at a time. After a broken bus the rest are not run, since all would fail."""
    with connected(device) as tested:
        broken_bus = None
        for name, check, advice in _CHECKS:
            if broken_bus:
                yield Check(name, None, f"it needs the {broken_bus}")
            elif name == "clock" and tested.backend != "board":
                yield Check(name, None, "a simulator has no clock to measure")
            elif name in BUSES and tested.backend == "twin":
                yield Check(name, None, "the twin has no buses")
            else:
                try:
                    with tested.hold():
                        detail = check(tested)
                    yield Check(name, True, detail)
                except (_FaultError, EngineError) as fault:
                    cause = str(fault).rstrip(".")
                    advice = REBUILD if name == "DMA" and tested.board == "ULX3S" else advice  # it has none
                    yield Check(name, False, f"{cause}. {_wrong_ram(tested) or advice}")
                    broken_bus = name if name in BUSES else None


def _wrong_ram(device: Device) -> str | None:
    """That fault can fail any check, so it is looked for after each failure."""
    try:
        with device.hold():
            arrays = collisions.faulty_arrays(device)
    except EngineError:
        return None
    return WRONG_RAM.format(" and the ".join(arrays)) if arrays else None


def _random(bits: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(-(1 << bits - 1), 1 << bits - 1, shape)


def _compare_words(sent: np.ndarray, received: np.ndarray) -> None:
    if len(received) != len(sent):
        raise _FaultError(f"{len(sent)} words were sent and {len(received)} came back")
    if wrong := np.count_nonzero(sent != received):
        bits = int(np.bitwise_or.reduce(sent ^ received)) & 0xFFFFFFFF
        raise _FaultError(f"{wrong} of {len(sent)} words came back changed, in the bits {bits:#010x}")


def _compare_lanes(received: Any, expected: Any) -> None:
    """Both are by result and lane."""
    wrong = np.flatnonzero(np.not_equal(received, expected).any(axis=0))
    if len(wrong) == len(received[0]):
        raise _FaultError("wrong in every lane")
    if len(wrong):
        raise _FaultError(f"wrong in lane{'s' * (len(wrong) > 1)} {', '.join(map(str, wrong))}")


def _fifo(device: Device) -> str:
    compiled = probes.echo(device.lanes)
    collisions.load_singly(device, [listed.instruction for listed in compiled.code])
    for packet in compiled.boot[1:]:
        device.call(packet)
    words, echo = _random(32, 2, SHORT_WORDS), [compiled.entries["echo"], SHORT_WORDS]
    for pattern in (*words, *~words):
        _compare_words(pattern, device.call([*echo, *pattern], SHORT_WORDS))
    return "short packets come back unchanged"


def _dma(device: Device) -> str:
    chip, words = Chip(device, probes.echo(device.lanes)), _random(32, LONG_WORDS)
    _compare_words(words, chip.call("echo", LONG_WORDS, words, reply_words=LONG_WORDS))
    stored = device.store([chip.packet("echo", LONG_WORDS, ~words)])
    _compare_words(~words, device.replay(stored, [(None, 0)], LONG_WORDS)[0])
    return "a long packet and a stored one come back unchanged"


def _window(device: Device) -> str:
    chip, words = Chip(device, probes.window(device.lanes)), _random(20, WINDOW_RUNS, device.lanes + 1)
    window = Window(device, words)
    chip.call("move", WINDOW_RUNS, window=window)
    _compare_words(np.c_[words[:, 0], words[:, :-1] + 1].ravel(), window.read())
    return f"the engine reads and writes {'the board' if window.is_on_board else 'the host'}'s memory"


def _identity(device: Device) -> str:
    """The firmware has read the ID register, if there is one. This has the engine count its lanes."""
    reply = Chip(device, probes.echo(device.lanes)).call("lanes").tolist()
    if reply != [device.lanes]:
        raise _FaultError(f"the device claims {device.lanes} lanes, and its engine counts {reply}")
    return f"{engine_id(device.lanes):#x}: {device.lanes} lanes counted, back end {device.backend}"


def _clock(device: Device) -> str:
    """Times a long loop against a short one, which takes the link's delay out."""
    chip = Chip(device, probes.echo(device.lanes))

    def spin(passes: int) -> tuple[float, int]:
        device.counters()
        start = time.perf_counter()
        chip.call("spin", passes, reply_words=0)
        return time.perf_counter() - start, device.counters()["cycles"]

    short_seconds, short_cycles = min(spin(1000) for _ in range(3))
    passes = round(1000 * CLOCK_SECONDS * device.clock_mhz * 1e6 / short_cycles)
    seconds, cycles = min(spin(passes) for _ in range(3))
    mhz = (cycles - short_cycles) / (seconds - short_seconds) / 1e6
    if abs(mhz / device.clock_mhz - 1) > CLOCK_TOLERANCE:
        raise _FaultError(f"it runs at {mhz:.3g} MHz, not {device.clock_mhz:g}")
    return f"{mhz:.1f} MHz measured, {device.clock_mhz:g} set"


def _early_reads(device: Device) -> str:
    if collisions.faulty_arrays(device):
        raise _FaultError("a word is read wrongly")
    return "every register file can be read just after a write"


def _registers(device: Device) -> str:
    chip = Chip(device, probes.registers(device.lanes))
    values, received = _random(isa.REGISTER_BITS, probes.NAMED_REGISTERS, device.lanes), list[np.ndarray]()
    for pattern in (values, ~values):
        chip.load(dict(zip(chip.compiled.tensors, pattern, strict=True)))
        received += chip.save().values()
    _compare_lanes(received, [*values, *~values])
    return f"{probes.NAMED_REGISTERS} in each lane hold their values"


def _arithmetic(entry: str, summary: str, device: Device) -> str:
    chip, seed = Chip(device, probes.arithmetic(device.lanes)), _random(isa.REGISTER_BITS, device.lanes)
    chip.load({"seed": seed})
    _compare_lanes([chip.call(entry)], [probes.arithmetic_answer(entry, seed)])
    return summary


def _memory(device: Device) -> str:
    chip, checksums = Chip(device, probes.memory(device.lanes)), []
    for mask in (0, -1):
        chip.call("fill", 1, mask)
        checksums.append(chip.call("sum"))
    _compare_lanes(checksums, [[probes.memory_answer(1, mask)] for mask in (0, -1)])
    return f"every bit of {isa.ROWS:,} rows in each lane holds 0 and 1"


def _hebbian(device: Device) -> str:
    """Encoder, planes and event loops. The twin is held to NumPy; any other device to the twin as well."""
    chip, weights = Chip(device, probes.hebbian(device.lanes)), _random(12, probes.INPUTS, device.lanes)
    pixels = _random(8, probes.INPUTS).astype(np.uint8)
    chip.load({"weights": weights})
    chip.call("learn", pixels.view(np.uint32), 0)
    if not np.array_equal(chip.probe("weights"), probes.hebbian_answer(weights, pixels)):
        raise _FaultError("these differ from NumPy's: the weights of a Hebbian rule")
    chip.close()
    if device.backend == "twin":
        return "a Hebbian rule gives NumPy's weights"
    with connect("twin", lanes=device.lanes) as twin:
        return f"a Hebbian rule gives NumPy's weights; {_learning(device, twin)}"


def _learning(device: Device, twin: Device) -> str:
    network = Network((1, 1, LEARNING_INPUTS), (Dense(device.lanes),), LEARNING_CLASSES)
    rule = SpikeBP(network, lanes=device.lanes)
    compiled, packets = rule.compiled, rule.packets
    pixels = _random(8, LEARNING_SAMPLES, LEARNING_INPUTS).astype(np.uint8)
    labels = np.arange(LEARNING_SAMPLES) % LEARNING_CLASSES
    samples = packets.packet(pixels, labels, packets.header(seed=1, rate=1))

    def learn(device: Device) -> tuple[dict[str, np.ndarray], int]:
        chip = Chip(device, compiled)
        chip.load(rule.initial_tensors(np.random.default_rng(0)))
        device.counters()
        device.call(samples, packets.reply_words(LEARNING_SAMPLES, scores=False))
        return chip.save(), device.counters()["cycles"]

    (tensors, cycles), (expected, expected_cycles) = learn(device), learn(twin)
    if wrong := [name for name in expected if not np.array_equal(tensors[name], expected[name])]:
        raise _FaultError(f"these differ from the twin's: {', '.join(wrong)}")
    if cycles != expected_cycles:
        raise _FaultError(f"it took {cycles:,} cycles, and the twin {expected_cycles:,}")
    return f"{LEARNING_SAMPLES} samples give the twin's weights and cycles"


_CHECKS: list[tuple[str, Callable[[Device], str], str]] = [
    ("FIFO", _fifo, REBUILD),
    ("DMA", _dma, "The FIFO works: deploy with --no-dma to use it for everything."),
    ("ID", _identity, "Deploy the build again."),
    ("clock", _clock, "Another program may have changed it: restart the board's service."),
    ("RAM", _early_reads, REBUILD),
    ("registers", _registers, REBUILD),
    ("multipliers", partial(_arithmetic, "multiply", "every lane gives the right products"), REBUILD),
    ("saturation", partial(_arithmetic, "saturate", "every lane saturates registers and rows"), REBUILD),
    ("memory", _memory, REBUILD),
    ("window", _window, "Deploy with --no-dma to keep windows on the host."),
    ("learning", _hebbian, REBUILD),
]
