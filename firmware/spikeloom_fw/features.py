"""A table's row as intensities. The PC fits the code, and gives words their numbers by the same function."""

import math
import struct
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FULL = 255
MISSING = float("nan")
_PLAIN_WORDS = {b"": MISSING, b"true": 1.0, b"false": 0.0}


def word_number(word: str) -> float:
    """The number that stands for a category. It has 24 bits, so a single-precision float holds it."""
    key = b" ".join(word.encode().lower().split())
    key = key.rstrip(b".\0") or key
    return _PLAIN_WORDS[key] if key in _PLAIN_WORDS else float(crc32(key) & 0xFFFFFF)


def cell_number(cell: "Any", is_category: bool) -> float:
    """A number, a truth value, a word or None as a number. Among numbers, a word marks a missing cell."""
    try:
        number = float(cell)
        return number if math.isfinite(number) else MISSING
    except (TypeError, ValueError):
        if not isinstance(cell, str):
            return MISSING
    if is_category or cell.strip().lower().encode() in _PLAIN_WORDS:
        return word_number(cell)
    if any(letter.isdigit() for letter in cell):
        raise ValueError(f"{cell!r} is not a number.")
    return MISSING


class FeatureCode:
    """`table` holds three doubles for each input: its feature, a start and an end.

    The input rises from 0 at the start to 255 at the end. If they are equal it marks that one value, and if
    they are NaN a missing cell. A feature's marks come first; when one is set, its other inputs stay 0.
    """

    def __init__(self, categorical: "list[bool]", table: bytes) -> None:
        self._categorical = categorical
        self._features: list[list[tuple[int, float, float]]] = [[] for _ in categorical]
        for index in range(len(table) // 24):
            feature, start, end = struct.unpack_from("<3d", table, 24 * index)
            self._features[int(feature)].append((index, start, end))

    def encode(self, row: "Any", intensities: memoryview) -> None:
        """Write a row's intensities."""
        for cell, is_category, inputs in zip(row, self._categorical, self._features):
            value, is_marked = cell_number(cell, is_category), False
            for index, start, end in inputs:
                if math.isnan(start) or start == end:
                    is_set = math.isnan(value) if math.isnan(start) else value == start
                    intensities[index], is_marked = FULL * is_set, is_marked or is_set
                else:
                    level = 0 if is_marked else (value - start) * (FULL / (end - start)) + 0.5
                    intensities[index] = FULL if level >= FULL else int(level) if level > 0 else 0
