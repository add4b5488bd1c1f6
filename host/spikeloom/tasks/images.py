"""Spike-BP on pictures and on sensor features."""

import math
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from spikeloom.core.errors import InputError
from spikeloom.data import arrays, named, pictures, sources
from spikeloom.data.intake import Intake, has_plain_background
from spikeloom.data.samples import Samples, Splits
from spikeloom.data.scaling import AS_THEY_STAND, Scaling
from spikeloom.rules.spike_bp import shortage
from spikeloom.runs.settings import NameOrPath
from spikeloom.tasks.classifying import design
from spikeloom.tasks.classifying.settings import (
    Size,
    TrainingSettings,
    also_in_memory,
    pair,
    recipe_settings,
)
from spikeloom.tasks.classifying.task import ClassifyingTask

Data = Annotated[str | None, NameOrPath(*named.NAMES), also_in_memory(arrays.keep_pairs)]
SMALLEST_SIDE = 8


class ImagesSettings(TrainingSettings):
    data: Data = Field(None, description="A name, a folder, a .npz or a .csv file.")
    test_data: Data = Field(None, description="Other data to score on, in place of a test split.")
    size: Size | None = Field(
        None, description="Pictures are resized to WxH. none: as they are, if they fit."
    )
    label: str | None = Field(None, description="The name or number of a table's column of classes.")
    scaling: Literal["fitted", "raw"] = Field("fitted", description="raw takes values as intensities, 0-255.")


class ImagesTask(ClassifyingTask[ImagesSettings]):
    name = "images"
    settings_type = ImagesSettings
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "tuned": recipe_settings("tuned"),
        "paper": recipe_settings("paper"),
        "fast": recipe_settings("fast") | {"net": "128", "time_steps": 2, "epochs": 240},
    }
    flags = (*ClassifyingTask.flags, "size", "label")
    network_settings = (*ClassifyingTask.network_settings, "size", "label")
    eval_settings = (*ClassifyingTask.eval_settings, "label")
    demo: ClassVar[dict[str, Any]] = {"data": named.BUNDLED, "net": "256", "epochs": 5}

    def find_splits(self, data: str) -> Splits:
        return sources.find_splits(data, self.settings.label, self.facts.get("columns"))

    def choose_input(self, samples: Samples) -> None:
        if "shape" not in self.facts:
            self.facts["shape"] = self._choose_shape(samples.items)
        elif "scaling" not in self.facts and samples.items.ndim != 2:
            self.adopt_shape(pictures.common_shape(samples.items))
        if self.settings.size and pair(self.settings.size)[::-1] != tuple(self.facts["shape"][:2]):
            shape = "x".join(map(str, self.facts["shape"]))
            raise InputError(
                f"The trained network takes inputs of {shape}, and resizes pictures. Omit --size."
            )

    def encode(self, samples: Samples) -> np.ndarray:
        """The first samples to come, those to learn from if there are any, decide the scaling."""
        intake, where = Intake.from_facts(self.facts), self.settings.data
        values = intake.values(samples.items, where)
        if "scaling" not in self.facts:
            intake = replace(intake, scaling=self._choose_scaling(values), columns=samples.columns)
            intensities = intake.scaled(values, where)
            self.facts |= replace(intake, plain_background=has_plain_background(intensities)).to_facts()
            return intensities
        if self.origin and self.origin.settings.get("data") != where:
            for doubt in intake.doubts(values, where):
                self.say(doubt)
        return intake.scaled(values, where)

    def spikes(self, encoded: np.ndarray) -> np.ndarray:
        steps = np.arange(self.network.steps + 1, dtype=np.int16).reshape(-1, 1, 1, 1)
        so_far = (encoded.reshape(-1, 1, *self.network.shape) * steps + 128) >> 8
        if self.rule.recipe.code == "burst":
            return so_far[:, -1:] >= steps[:0:-1]
        return so_far[:, 1:] > so_far[:, :-1]

    def refuse_if_too_large(self) -> None:
        try:
            super().refuse_if_too_large()
        except InputError as error:
            if (
                self.origin
                or len(self.facts["shape"]) == 1
                or not (smaller := self._shrunk(self.network.shape))
            ):
                raise
            raise InputError(
                f"{error}\nWith --size {smaller[1]}x{smaller[0]} it would fit as it is."
            ) from None

    def _choose_shape(self, items: np.ndarray) -> tuple[int, ...]:
        size = pair(self.settings.size)[::-1] if self.settings.size else None
        if items.ndim == 2:
            if size and items.shape[1] % math.prod(size):
                raise InputError(
                    f"Rows of {items.shape[1]} values are not pictures of --size {self.settings.size}."
                )
            return (*size, items.shape[1] // math.prod(size)) if size else items.shape[1:]
        shape = pictures.common_shape(items)
        if size or self.settings.net:
            return (*(size or shape[:2]), shape[2])
        if (smaller := self._shrunk(shape) or shape) != shape:
            self.settle(size=f"{smaller[1]}x{smaller[0]}")
            self.say(f"Pictures of {shape[1]}x{shape[0]} do not fit: using --size {self.settings.size}.")
        return smaller

    def _shrunk(self, shape: pictures.Shape) -> pictures.Shape | None:
        """The largest shape of these proportions, this one included, at which the network fits."""
        height, width, channels = shape
        longest = max(height, width)
        for side in (longest, *range(min(longest - 1, 256), SMALLEST_SIDE - 1, -1)):
            smaller = max(1, round(height * side / longest)), max(1, round(width * side / longest)), channels
            try:
                network = design.fitting_network(
                    self.settings, self.facts | {"shape": smaller}, self.device.lanes
                )
            except InputError:  # smaller than a kernel
                break
            if not shortage(network, self.device.lanes):
                return smaller
        return None

    def _choose_scaling(self, values: np.ndarray) -> Scaling:
        if self.settings.scaling == "raw":
            return AS_THEY_STAND
        return (self.origin and Scaling.plain(values)) or Scaling.fit(values)
