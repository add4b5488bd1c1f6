"""`spikeloom energy calibrate`: fits joules per counted activity to small programs that each stress one."""

import itertools
import time
from pathlib import Path

import numpy as np

from spikeloom import lang
from spikeloom.chip import Chip
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.files import PathLike, write_atomically
from spikeloom.core.progress import quietly
from spikeloom.core.unrecorded import bears_mark
from spikeloom.energy.bench import ROUNDS, SECONDS, Load, open_bench
from spikeloom.energy.workload import Recorder
from spikeloom.lang import ONE, Array, Scalar, Vector, accumulate, each, entry, loop
from spikeloom.link import Device, connect, connected
from spikeloom.power.meters import Clock
from spikeloom.power.model import ACTIVITIES, Costs, Profile

PROFILE = "profile.toml"
ROWS = 1024
REGISTERS = 8  # enough to keep the multiplier's pipeline full
REPEATS = 1000  # about a million cycles a packet, so that the board's CPU hardly counts


def kernels(lanes: int) -> lang.Compiled:
    """Each entry keeps the engine busy with one mix of activities."""
    with lang.Program(lanes) as program:
        weights, scratch = Array((ROWS, lanes), name="weights"), Array((ROWS // 2, lanes))
        planes = lang.Planes(ROWS)
        registers = [Vector(name=f"register {number}") for number in range(REGISTERS)]
        state, current = Scalar(name="state"), Vector(name="current")
        for start in range(0, ROWS, lanes):
            planes.write(start, Vector(1) > 0)

        with entry("control"), loop(REPEATS * 100):
            state.set(lang.mix(state))
        with entry("multiply"), loop(REPEATS * 25):
            for register in registers * 4:
                register.set(register.times(69_069))
        with entry("read"), loop(REPEATS):
            current.set(accumulate(weights[each(ROWS)] * 0.01))
        with entry("write"), loop(REPEATS):
            for register in registers[:2]:
                scratch[each(ROWS // 2)] = register * (1 / 64)
        with entry("update"), loop(REPEATS):
            row = weights[each(ROWS)]
            row.set(row * -1)
        with entry("spike"), loop(REPEATS):
            spike = planes.scan(0, ROWS)
            current.set(accumulate(weights[spike] * spike.value))
    return program.compiled


def record_kernels(lanes: int) -> list[Load]:
    """The kernels' packets, on random numbers: a multiplier that sees only zeros would draw too little."""
    compiled, rng = kernels(lanes), np.random.default_rng(0)
    with connect("twin", lanes=lanes) as twin:
        recorder = Recorder(twin)
        chip = Chip(recorder.as_device, compiled)
        chip.load(
            {name: rng.integers(-ONE, ONE, tensor.shape) | 1 for name, tensor in compiled.tensors.items()}
        )
        setup, loads = recorder.take(), []
        for name in compiled.entries:
            chip.call(name)
            loads.append(Load(recorder.take(), before=setup))
    return loads


def nonnegative_fit(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares with no negative coefficient. There are few enough to try every set of them."""
    fits = []
    for used in map(np.array, itertools.product((False, True), repeat=matrix.shape[1])):
        fit = np.zeros(len(used))
        fit[used] = np.linalg.lstsq(matrix[:, used], target)[0]
        if (fit >= 0).all():
            fits.append(fit)
    return min(fits, key=lambda fit: float(np.linalg.norm(matrix @ fit - target)))


def calibrate(
    out: PathLike = PROFILE,
    *,
    device: str | Device = "twin",
    meter: str = "auto",
    seconds: float = SECONDS,
    rounds: int = ROUNDS,
    overwrite: bool = False,
    quiet: bool = False,
    clock: Clock = time.monotonic,
) -> Profile:
    """Measure a board and write its profile, with which `--profile` models energy on any device.

    Args:
        out: The profile to write.
        device: The board: tcp://HOST[:PORT], serial://PORT or ulx3s://PORT.
        meter: The power meter: auto, none, hwmon, ina226:PORT?shunt=OHMS or module:Class.
        seconds: The length of each window.
        rounds: How often each window is repeated. More narrow the intervals.
        overwrite: Replace the profile.
        quiet: Show no progress.
        clock: Gives the seconds by which readings are timed.
    """
    out = Path(out)
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(f"{out} exists. Give another file as --out, or add --overwrite.")
    if out == Path(PROFILE) and out.exists() and not bears_mark(out):  # the user may not have named it
        raise InputError(f"{out} is no profile. Move it, or give another file as --out.")
    with quietly(quiet), connected(device) as link, open_bench(link, meter, seconds, rounds, clock) as bench:
        if not bench:
            on_board = link.backend == "board"
            cause = "This board has no meter" if on_board else "A simulator has no power to measure"
            raise InputError(
                f"{cause}. Calibrate with --device tcp://BOARD, and on a PYNQ-Z1 or Z2 also "
                "--meter ina226:PORT?shunt=OHMS."
            )
        out.parent.mkdir(parents=True, exist_ok=True)
        loads = record_kernels(link.lanes)
        costs = bench.costs("Calibrating", loads)
    # One of six intervals may well miss zero by chance, so a rise has to be clearer than that.
    if all(cost.extra.mean <= 3 * (cost.extra.interval or 0) for cost in costs):
        raise SpikeloomError(
            f"{bench.meter.rail} shows no rise in power when the engine works, so there is nothing to fit. "
            "Check that it measures this board's supply, or raise --rounds and --seconds."
        )
    times = np.array([cost.seconds.mean() for cost in costs])
    counts = np.array([[load.repeated.counters[name] for name in ACTIVITIES] for load in loads])
    rates = counts / times[:, None]
    watts = np.array([cost.watts for cost in costs])
    above_idle = watts - [cost.idle_watts for cost in costs]
    joules = nonnegative_fit(rates, above_idle)
    profile = Profile(
        format=1,
        board=link.board or link.url,
        rail=bench.meter.rail,
        lanes=link.lanes,
        clock_mhz=link.clock_mhz,
        idle_watts=_digits(np.mean(watts - above_idle)),
        worst_misfit=_digits(np.max(np.abs(rates @ joules - above_idle) / watts)),
        joules=Costs(**dict(zip(ACTIVITIES, map(_digits, joules), strict=True))),
    )
    write_atomically(out, profile.toml())
    return profile


def _digits(value: float) -> float:
    return float(f"{value:.4g}")
