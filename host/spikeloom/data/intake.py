"""How a network's input is made from pictures or features. It is stored with the network."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.core.progress import say
from spikeloom.data import pictures
from spikeloom.data.arrays import numeric
from spikeloom.data.scaling import AS_THEY_STAND, FAINT, FULL, Scaling, borders

PLAIN = 64  # a background below this intensity counts as empty
REVERSED = 128  # and one from this intensity up is on the ink's side


@dataclass(frozen=True)
class Intake:
    shape: tuple[int, ...]  # (features,) or (height, width, channels)
    scaling: Scaling = AS_THEY_STAND
    columns: list[str] | None = None  # the names of a table's features
    plain_background: bool = False  # every picture that was learnt is ink on an empty background

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Intake:
        scaling = Scaling.from_json(facts["scaling"]) if "scaling" in facts else AS_THEY_STAND
        return cls(tuple(facts["shape"]), scaling, facts.get("columns"), facts.get("plain_background", False))

    def to_facts(self) -> dict[str, Any]:
        return {**vars(self), "shape": list(self.shape), "scaling": self.scaling.to_json()}

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    def values(self, items: np.ndarray, where: object) -> np.ndarray:
        """Arrays or picture files in this shape. Pictures are resized; rows must have the right length."""
        is_files = items.dtype == object
        items = items if is_files else numeric(items, where)
        if is_files or (items.ndim > 2 and len(self.shape) == 3):
            # A network that knows only its number of inputs takes files in grey, at their own size.
            shape = self.shape if len(self.shape) == 3 else (*pictures.common_shape(items)[:2], 1)
            items = pictures.load(items, shape)
        if is_files and self._learnt_from_fractions():
            items = items / np.float32(FULL)
        if math.prod(items.shape[1:]) != self.inputs:
            raise InputError(
                f"{where} has {math.prod(items.shape[1:]):,} values a sample, but the network takes "
                f"{self.inputs:,}. Give it data like that which it learnt from."
            )
        values = items.reshape(len(items), *self.shape)
        return self._right_way_round(values) if is_files else values

    def intensities(self, items: np.ndarray, where: object) -> np.ndarray:
        return self.scaled(self.values(items, where), where)

    def scaled(self, values: np.ndarray, where: object) -> np.ndarray:
        may_be_fractions = values.ndim == 4 and values.dtype.kind == "f" and values.size > 0
        if may_be_fractions and max(map(abs, self.scaling.gain)) < FAINT and 0 < abs(values).max() <= 1:
            raise InputError(
                f"{where} holds pictures from 0 to 1, which would all look alike to this network. "
                "Give them in the units that it learnt, such as 0 to 255."
            )
        return self.scaling(values)

    def doubts(self, values: np.ndarray, where: object) -> Iterator[str]:
        """A warning if these values are not on the scale of those that were learnt."""
        if not self.scaling.suits(values):
            yield (
                f"Warning: {where} holds values from {values.min():g} to {values.max():g}, "
                "on another scale than the data that was learnt. Give it in the same units."
            )
        elif count := np.count_nonzero(self._reversed(values)):
            yield f"Warning: {count:,} of the pictures in {where} have another background than was learnt."

    def _backgrounds(self, pictures: np.ndarray) -> np.ndarray:
        """Each picture's median intensity on its edges, by channel."""
        return np.median(self.scaling(borders(pictures)), axis=1)

    def _reversed(self, values: np.ndarray) -> np.ndarray:
        if not self.plain_background:
            return np.zeros(len(values), bool)
        return self._backgrounds(values).min(axis=1) >= REVERSED

    def _right_way_round(self, values: np.ndarray) -> np.ndarray:
        """People draw dark on white, whichever way round the pictures were that the network learnt."""
        if not (is_reversed := self._reversed(values)).any() or not self.scaling.suits(values):
            return values
        say(f"Reversing light and dark in {is_reversed.sum():,} of the pictures, to match those learnt.")
        paper = self._backgrounds(values[is_reversed])[:, None, None]
        ink = (1 - self.scaling(values[is_reversed]) / paper).clip(0) * FULL
        values[is_reversed] = (ink / self.scaling.gain + self.scaling.offset).clip(0, FULL)
        return values

    def _learnt_from_fractions(self) -> bool:
        """Arrays often hold pictures from 0 to 1, and files hold the same pictures from 0 to 255."""
        return min(map(abs, self.scaling.gain)) >= 0.99 * FULL


def has_plain_background(intensities: np.ndarray) -> bool:
    """Whether these are pictures, each with most of its edge empty."""
    return intensities.ndim == 4 and bool((borders(intensities) < PLAIN).mean(axis=1).min() > 0.5)
