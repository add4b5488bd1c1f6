"""The self-test's programs, each beside its answer in NumPy. A reply has a word a lane, to name lanes."""

from typing import Any

import numpy as np

from spikeloom import lang
from spikeloom.lang import Array, Compiled, Program, Scalar, Vector, each, entry, loop, read, send, wrapping
from spikeloom_overlay import isa

ROUNDS = 32
NAMED_REGISTERS = isa.REGISTERS - 2
INPUTS, STEPS, GAIN = 32, 8, 300  # of the learning probe
_ODD = 40_503  # an odd factor loses no bit of a wrapping product


def _fold(checksum: Vector, value: Any) -> None:
    """The shifted term carries a wrong high bit back down, where a second one cannot cancel it."""
    stirred = wrapping(checksum * 2**-11 + value)
    checksum.set(wrapping(Vector(checksum.times(_ODD)) + stirred))


def _folded(checksum: Any, value: Any) -> Any:
    return _signed(checksum * _ODD + (checksum >> 11) + value)


def _signed(value: Any, bits: int = isa.REGISTER_BITS) -> Any:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _saturated(value: np.ndarray, bits: int) -> np.ndarray:
    return value.clip(-(1 << bits - 1), (1 << bits - 1) - 1)


def window(lanes: int) -> Compiled:
    """Fetches a word for each lane, and stores them one higher, one word further on."""
    with Program(lanes) as program, entry("move"), loop(read()) as number:
        values = Vector()
        lang.fetch(number * (lanes + 1), lanes)
        with lang.where(lang.lane(words := lang.input_words(lanes))):
            values.set(words.value)
        lang.store(number * (lanes + 1) + 1, (values + 1).at(each(lanes)))
    return program.compiled


def echo(lanes: int) -> Compiled:
    with Program(lanes) as program:
        with entry("echo"), loop(read()):
            send(read())
        with entry("spin"), loop(read()):
            pass
        with entry("lanes"):
            send(lang.total(1))
    return program.compiled


def registers(lanes: int) -> Compiled:
    with Program(lanes) as program:
        for number in range(NAMED_REGISTERS):
            Vector(name=f"register {number}")
        with entry("nothing"):
            pass
    return program.compiled


def memory(lanes: int) -> Compiled:
    """`fill(seed, mask)` writes every row with random bits XOR the mask; `sum` reads them all back."""
    with Program(lanes) as program:
        rows = Array((isa.ROWS, lanes))
        with entry("fill"):
            bits, mask = Scalar(read()), Scalar(read())
            with loop(isa.ROWS) as row:
                bits.set(lang.mix(bits))
                rows[row] = (bits ^ mask) >> 32 - isa.ROW_BITS
        with entry("sum"):
            checksum = Vector(0)
            with loop(isa.ROWS) as row:
                _fold(checksum, rows[row])
            send(checksum.at(each(lanes)))
    return program.compiled


def memory_answer(bits: int, mask: int) -> int:
    checksum = 0
    for _ in range(isa.ROWS):
        bits = isa.xorshift(bits)
        checksum = _folded(checksum, _signed(bits ^ mask, 32) >> 32 - isa.ROW_BITS)
    return checksum


def arithmetic(lanes: int) -> Compiled:
    """Random products from each lane's `seed`: `multiply` lets them wrap, and `saturate` does not."""
    with Program(lanes) as program:
        seed, row = Vector(name="seed"), Array(lanes)
        for name in ("multiply", "saturate"):
            with entry(name):
                checksum, wide = Vector(0), Vector(seed)
                with loop(ROUNDS):
                    narrow = Vector(wide * 2 ** (isa.FACTOR_BITS - isa.REGISTER_BITS))
                    _fold(wide, seed)
                    if name == "multiply":
                        _fold(checksum, wrapping(wide * narrow + seed))
                        _fold(checksum, Vector(wide.times(narrow)))
                    else:
                        _fold(checksum, Vector(wide * narrow + seed))
                        row[0] = wide * 2**-5
                        _fold(checksum, row[0])
                send(checksum.at(each(lanes)))
    return program.compiled


def arithmetic_answer(name: str, seed: np.ndarray) -> np.ndarray:
    checksum, wide = np.zeros_like(seed), seed
    for _ in range(ROUNDS):
        narrow, wide = wide >> isa.REGISTER_BITS - isa.FACTOR_BITS, _folded(wide, seed)
        product = (wide * narrow >> isa.FRACTION_BITS) + seed
        saturated = _saturated(product, isa.REGISTER_BITS), _saturated(wide >> 5, isa.ROW_BITS)
        for value in (product, wide * narrow) if name == "multiply" else saturated:
            checksum = _folded(checksum, value)
    return checksum


def hebbian(lanes: int) -> Compiled:
    """`learn(bytes, 0)` codes the bytes as spikes, and strengthens them in the lanes that they excite."""
    with Program(lanes) as program:
        weights, planes = Array((INPUTS, lanes), name="weights"), lang.Planes(STEPS * INPUTS)
        with entry("learn"):
            planes.encode(0, INPUTS, STEPS, INPUTS)
            read()
            for step in range(STEPS):
                spike = planes.scan(step * INPUTS, INPUTS)
                gain = lang.select(lang.accumulate(weights[spike] * spike.value) >= 0, GAIN, -GAIN)
                weights[spike] += gain * spike.value
    return program.compiled


def hebbian_answer(weights: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    counts = np.outer(range(STEPS + 1), pixels) + 128 >> 8
    for spikes in np.diff(counts, axis=0):
        weights = weights + np.outer(spikes, np.where(spikes @ weights >= 0, GAIN, -GAIN))
    return weights
