"""A classifier on pictures and on sensor features."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from spikeloom.core.errors import InputError
from spikeloom.data import arrays, named, pictures, sources
from spikeloom.data.preprocessing import IntensityPreprocessor
from spikeloom.data.samples import Samples, Splits
from spikeloom.data.scaling import IDENTITY, Scaling
from spikeloom.design.description import Description
from spikeloom.design.design import Design
from spikeloom.runs.settings import NameOrPath
from spikeloom.tasks.classifying.settings import Size, TrainingSettings, also_in_memory, pair
from spikeloom.tasks.classifying.task import ClassifyingTask

Data = Annotated[str | None, NameOrPath(*named.NAMES), also_in_memory(arrays.keep_pairs)]
SMALLEST_SIDE = 8


class ImagesSettings(TrainingSettings):
    data: Data = Field(None, description="mnist, fashion-mnist, mnist-small, a folder, .npz or .csv.")
    test_data: Data = Field(None, description="Other data to score on, in place of a test split.")
    size: Size | None = Field(
        None, description="Pictures are resized to WxH. none: as they are, if they fit."
    )
    label: str | None = Field(None, description="The name or number of a table's column of classes.")
    scaling: Literal["fitted", "raw"] = Field("fitted", description="raw takes values as intensities, 0-255.")


class ImagesTask(ClassifyingTask[ImagesSettings]):
    name = "images"
    settings_type = ImagesSettings
    flags = (*ClassifyingTask.flags, "size", "label")
    network_settings = (*ClassifyingTask.network_settings, "size", "label")
    eval_settings = (*ClassifyingTask.eval_settings, "label")
    demo: ClassVar[dict[str, Any]] = {"data": named.BUNDLED, "net": "256", "epochs": 5}

    def find_splits(self, data: str) -> Splits:
        return sources.find_splits(data, self.settings.label, self.columns)

    def choose_input(self, samples: Samples, stored: Any) -> IntensityPreprocessor:
        if stored is None:
            return IntensityPreprocessor(shape=self._choose_shape(samples))
        if not stored.scaling and samples.items.ndim != 2:
            shape = self.adopted_shape(stored, pictures.common_shape(samples.items))
            stored = stored.model_copy(update={"shape": shape})
        if self.settings.size and pair(self.settings.size)[::-1] != stored.shape[:2]:
            sides = "x".join(map(str, stored.shape))
            raise InputError(
                f"The trained network takes inputs of {sides}, and resizes pictures. Omit --size."
            )
        return stored

    def encode(self, samples: Samples) -> np.ndarray:
        preprocessor, where = self.description.preprocessor, self.settings.data
        assert isinstance(preprocessor, IntensityPreprocessor)
        values = preprocessor.values(samples.items, where)
        if not preprocessor.scaling:
            plain = Scaling.plain(values) if self.origin else None
            preprocessor = preprocessor.model_copy(update={"columns": samples.columns})
            fitted, batch = preprocessor.fitted(
                values, where, IDENTITY if self.settings.scaling == "raw" else plain
            )
            self.description = self.description.but(preprocessor=fitted)
            return batch
        if self.origin and self.origin.settings.get("data") != where:
            for warning in preprocessor.warnings(values, where):
                self.say(warning)
        return preprocessor.intensities(values, where)

    def spikes(self, batch: np.ndarray) -> np.ndarray:
        rule = self.model.rule
        steps = np.arange(rule.network.steps + 1, dtype=np.int16).reshape(-1, 1, 1, 1)
        so_far = (batch.reshape(-1, 1, *rule.network.shape) * steps + 128) >> 8
        if rule.recipe.code == "burst":
            return so_far[:, -1:] >= steps[:0:-1]
        return so_far[:, 1:] > so_far[:, :-1]

    def refuse_if_too_large(self) -> None:
        try:
            super().refuse_if_too_large()
        except InputError as error:
            shape, classes = self.description.preprocessor.shape, self.description.classes
            if self.origin or len(shape) == 1 or not (smaller := self._shrunk(shape, classes)):
                raise
            raise InputError(
                f"{error}\nWith --size {smaller[1]}x{smaller[0]} it would fit as it is."
            ) from None

    def _choose_shape(self, samples: Samples) -> tuple[int, ...]:
        items = samples.items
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
        if (smaller := self._shrunk(shape, samples.classes) or shape) != shape:
            self.settle(size=f"{smaller[1]}x{smaller[0]}")
            self.say(f"Pictures of {shape[1]}x{shape[0]} do not fit: using --size {self.settings.size}.")
        return smaller

    def _shrunk(self, shape: tuple[int, ...], classes: list) -> pictures.Shape | None:
        """The largest shape of these proportions, this one included, at which the network fits."""
        height, width, channels = shape
        longest = max(height, width)
        for side in (longest, *range(min(longest - 1, 256), SMALLEST_SIDE - 1, -1)):
            smaller = max(1, round(height * side / longest)), max(1, round(width * side / longest)), channels
            description = Description(preprocessor=IntensityPreprocessor(shape=smaller), classes=classes)
            try:
                network = Design(self.settings, description, self.device.lanes).network
            except InputError:  # smaller than a kernel
                break
            if not self.settings.rule_type.shortage(network, self.device.lanes):
                return smaller
        return None
