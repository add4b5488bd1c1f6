"""Spike planes: the encoder and EMIT write them, and event loops scan them."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ... import isa
from .state import PLANE_WORDS, Record, inline, xorshift

GROUPS = isa.PLANE_CELLS // isa.GROUP_CELLS
GROUPS_IN_WORD = isa.WORD_CELLS // isa.GROUP_CELLS


@inline
def write_group(m: Record, group: int, spiking: int, negative: int) -> None:
    word, shift = group % GROUPS // GROUPS_IN_WORD, group % GROUPS_IN_WORD * isa.GROUP_CELLS
    m.spiking[word] = m.spiking[word] & ~(0xFF << shift) | spiking << shift
    m.negative[word] = m.negative[word] & ~(0xFF << shift) | negative << shift


@inline
def scan(m: Record, start: int, shape: int, in_pairs: bool) -> tuple[int, int]:
    """Put a window's events in `found`. Returns their number and the cycles taken."""
    length = shape & (1 << isa.LENGTH_BITS) - 1
    lines = (shape >> isa.LENGTH_BITS & (1 << isa.LINES_BITS) - 1) + 1
    pitch = shape >> isa.LENGTH_BITS + isa.LINES_BITS & (1 << isa.PITCH_BITS) - 1
    count = cycles = 0
    for line in range(lines):
        word, skipped = divmod(start + line * pitch, isa.WORD_CELLS)
        for first in range(-skipped, max(length, 1 - skipped), isa.WORD_CELLS):
            inside = (1 << min(length - first, isa.WORD_CELLS)) - (1 << max(-first, 0))
            pending = np.int64(m.spiking[word % PLANE_WORDS]) & inside
            negative = np.int64(m.negative[word % PLANE_WORDS])
            paired, before, odd = in_pairs and not pending & negative, count, 0
            while pending:
                bit: int = trailing_zeros(pending)  # type: ignore[call-arg]
                m.found[count] = 2 * (line * length + first + bit) + (negative >> bit & 1)
                pending &= pending - 1
                count, odd = count + 1, odd + (bit & 1)
            cycles += max(1, max(odd, count - before - odd) if paired else count - before)
            word += 1
    return count, cycles


@inline
def emit(m: Record, i: Record, start: int, lane: int) -> None:
    groups = 1 << min(i.a, 2)
    for group in range(groups):
        first = (lane // isa.GROUP_CELLS & -groups | group) * isa.GROUP_CELLS % m.lanes
        spiking = negative = 0
        for bit in range(isa.GROUP_CELLS):
            spiking |= ((m.flags[i.when, first + bit] ^ i.when_not) & 1) << bit
            negative |= (m.flags[i.flag, first + bit] & (i.flag != 0)) << bit
        write_group(m, start // isa.GROUP_CELLS & -groups | group, spiking | negative, negative)


@inline
def encode(m: Record, i: Record, packet: np.ndarray, start: int, groups: int, pitch: int, seed: int) -> None:
    """Rate-code the packet's next inputs. Four at a time, as 16-bit fields of one integer."""
    steps = i.lane
    for group in range(groups):
        if i.a & isa.NIBBLES:
            seed, word = xorshift(seed), np.int64(packet[m.taken])
            low, high = 17 * _spread_nibbles(word), 17 * _spread_nibbles(word >> 16)
            low_sum, high_sum = _nibble_phases(seed), _nibble_phases(seed >> 16)
            m.taken += 1
        else:
            low_phases = xorshift(seed)
            seed = xorshift(low_phases)
            low, high = _spread(packet[m.taken]), _spread(packet[m.taken + 1])
            low_sum, high_sum = _spread(low_phases ^ 0x80808080), _spread(seed ^ 0x80808080)
            m.taken += 2
        if i.a & isa.BURST:  # byte 1 of each field is the count; bias it to reach 128 at the first spike
            bias = (128 - steps << 8) * _EACH
            low_sum, high_sum = low_sum + low * steps + bias, high_sum + high * steps + bias
        previous = 0
        for step in range(steps):
            if i.a & isa.BURST:
                spikes = _gather(low_sum >> 15) | _gather(high_sum >> 15) << 4
                low_sum, high_sum = low_sum + 256 * _EACH, high_sum + 256 * _EACH
            else:
                low_sum, high_sum = (low_sum & 255 * _EACH) + low, (high_sum & 255 * _EACH) + high
                spikes = _gather(low_sum >> 8) | _gather(high_sum >> 8) << 4
            at = start // isa.GROUP_CELLS + step * (pitch // isa.GROUP_CELLS) + group
            write_group(m, at, spikes ^ previous, previous & ~spikes)
            previous = spikes if i.a & isa.CHANGES else 0


_EACH = 0x0001_0001_0001_0001


@inline
def _spread(word: int) -> int:
    wide = np.int64(word)
    wide = (wide | wide << 16) & 0x0000_FFFF_0000_FFFF
    return (wide | wide << 8) & 255 * _EACH  # type: ignore[return-value]


@inline
def _spread_nibbles(word: int) -> int:
    wide = word & 0xFF | (word & 0xFF00) << 24
    return (wide | wide << 12) & 15 * _EACH


@inline
def _nibble_phases(draws: int) -> int:
    return _spread_nibbles(draws ^ 0x8888) << 4 | 8 * _EACH


@inline
def _gather(fields: int) -> int:
    """Bit 0 of each of the four fields, side by side."""
    return (fields & _EACH) * 0x0001_0002_0004_0008 >> 48 & 15
