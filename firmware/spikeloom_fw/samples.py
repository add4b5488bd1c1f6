"""A packet for one sample, filled in place as a .loom file describes it."""

import math
import struct
from array import array

from .features import FULL, FeatureCode
from .words import words_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class SamplePacket:
    """`call` is the file's description; `scaling` holds any offsets and then the gains, as doubles.

    For a table, `categorical` says which features are categories, and `scaling` holds their code.
    """

    def __init__(
        self, call: "dict[str, Any]", scaling: bytes, categorical: "list[bool] | None" = None
    ) -> None:
        self._call = call
        self._buffer = bytearray(4 * call["words"])
        self.view = memoryview(self._buffer)
        self._words = words_of(self._buffer)
        # Nibbles are laid out a byte each, and then packed. The runs count in inputs.
        self._levels = memoryview(bytearray(8 * call["words"])) if call.get("input_bits") == 4 else None
        target = self.view if self._levels is None else self._levels
        self._runs = [target[start : start + count] for start, count in call["input_runs"]]
        self.inputs = sum(len(run) for run in self._runs)
        self._intensities = memoryview(bytearray(self.inputs))
        self._code = FeatureCode(categorical, scaling) if categorical else None
        if categorical:
            if len(scaling) // 24 > self.inputs:
                raise ValueError("the code does not fit the inputs")
            self.inputs, scaling = len(categorical), b""
        pairs = len(scaling) // 16
        numbers = struct.unpack(f"<{2 * pairs}d", scaling)
        self._offsets, self._gains = array("d", numbers[:pairs]), array("d", numbers[pairs:])
        self._as_they_stand = numbers in ((), (0.0, 1.0))
        if not self.inputs or self.inputs % max(pairs, 1):
            raise ValueError("the scaling does not fit the inputs")
        # A description that makes no sense fails here, not at some later sample.
        self.address_to_learning(0, 0, self.rate_word(0))
        self.address_to_predicting()

    def rate_word(self, rate: float) -> int:
        """A rate as the engine takes it."""
        field = self._call["rate"]
        if not 0 <= rate * field["one"] <= field["most"]:
            raise ValueError(
                f"The rate is at least 0 and under {(field['most'] + 1) / field['one']:g}, not {rate}."
            )
        return round(rate * field["one"])

    def address_to_learning(self, label: int, learned: int, rate_word: int) -> None:
        """Make it a packet that learns the sample, as the one after `learned` others."""
        call, words = self._call, self._words
        self._set_head(call["learn_head"])
        seed = call["seed"]
        words[seed["word"]] = (seed["first"] + learned * seed["stride"]) & 0xFFFFFFFF
        words[call["rate"]["word"]] = rate_word
        words[call["label_word"]] = label

    def address_to_predicting(self) -> None:
        """Make it a packet that only scores the sample."""
        self._set_head(self._call["predict_head"])
        self._words[self._call["label_word"]] = 0

    def fill(self, sample: "Any") -> None:
        """Scale a sample into the packet. It is bytes, a NumPy array, or values in lists of any depth."""
        if hasattr(sample, "ravel"):
            sample = sample.tobytes() if sample.dtype == "uint8" else sample.ravel().tolist()
        while len(sample) and isinstance(sample[0], (list, tuple)):
            sample = [value for row in sample for value in row]
        if len(sample) != self.inputs:
            raise ValueError(f"This model takes one sample of {self.inputs} values, not {len(sample)}.")
        if self._code:
            intensities = self._intensities
            self._code.encode(sample, intensities)
        elif self._as_they_stand and isinstance(sample, (bytes, bytearray)):
            intensities = memoryview(sample)
        else:
            intensities = self._scaled(sample) if len(self._gains) else self._checked(sample)
        start = 0
        for run in self._runs:
            run[:] = intensities[start : start + len(run)]
            start += len(run)
        if self._levels is not None:
            levels, buffer = self._levels, self._buffer
            for at in range(4 * len(self._call["learn_head"]), 4 * self._call["label_word"]):
                buffer[at] = (levels[2 * at] + 8) // 17 | (levels[2 * at + 1] + 8) // 17 << 4

    def _checked(self, sample: "Any") -> memoryview:
        for index, value in enumerate(sample):
            if not (isinstance(value, int) and 0 <= value <= FULL):
                raise ValueError(
                    f"This model has no scaling, so it takes whole numbers of 0 to {FULL}, not {value}. "
                    "Give the Classifier a scaling on the PC, and export it again."
                )
            self._intensities[index] = value
        return self._intensities

    def _scaled(self, sample: "Any") -> memoryview:
        intensities, offsets, gains, pairs = self._intensities, self._offsets, self._gains, len(self._gains)
        for index, value in enumerate(sample):
            if not math.isfinite(value):
                raise ValueError(f"Value {index} of the sample is {value}; each must be a finite number.")
            level = (value - offsets[index % pairs]) * gains[index % pairs] + 0.5
            intensities[index] = FULL if level >= FULL else int(level) if level > 0 else 0
        return intensities

    def _set_head(self, head: "list[int]") -> None:
        for index, word in enumerate(head):
            self._words[index] = word
