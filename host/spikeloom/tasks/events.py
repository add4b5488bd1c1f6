"""Spike-BP on event recordings, which reach the engine as AER words."""

import math
from dataclasses import asdict, replace
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from spikeloom.core.errors import InputError
from spikeloom.data import recordings
from spikeloom.data.binning import Binning, Polarity, survey
from spikeloom.data.limits import SENSOR_SIDE
from spikeloom.data.samples import Samples, Splits
from spikeloom.data.sources import existing
from spikeloom.runs.settings import NameOrPath
from spikeloom.tasks.classifying.settings import (
    Size,
    TrainingSettings,
    also_in_memory,
    pair,
    recipe_settings,
)
from spikeloom.tasks.classifying.task import ClassifyingTask

Data = Annotated[str | None, NameOrPath(), also_in_memory(recordings.keep_recordings)]
DENSE_INPUTS = 900  # the most that leave room for the default network
CONVOLVED_INPUTS = 2400
BINNING_SETTINGS = ("window_ms", "start_ms", "pool", "polarity", "events_per_spike")


class EventsSettings(TrainingSettings):
    data: Data = Field(None, description="A folder with a folder of recordings for each class.")
    test_data: Data = Field(None, description="Other data to score on, in place of a test split.")
    sensor: Size | None = Field(None, description="The sensor's WxH. none: from the recordings.")
    window_ms: float | None = Field(None, gt=0, le=1e9, description="How much of a recording is used.")
    start_ms: float = Field(0, ge=0, le=1e9, description="When the window starts, after the first event.")
    pool: int | None = Field(
        None, ge=1, le=SENSOR_SIDE, description="Pixels on a side of one input. none: enough to fit."
    )
    polarity: Polarity = Field("apart", description="apart, merged, or only on or off.")
    events_per_spike: int | None = Field(None, ge=1, description="Events in a step that make an input spike.")


class EventsTask(ClassifyingTask[EventsSettings]):
    name = "events"
    settings_type = EventsSettings
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        name: recipe_settings(name) for name in ("tuned", "paper")
    }
    flags = (*ClassifyingTask.flags, "window_ms", "pool", "polarity", "sensor")
    network_settings = (*ClassifyingTask.network_settings, "sensor", *BINNING_SETTINGS)
    eval_settings = (*ClassifyingTask.eval_settings, "sensor", *BINNING_SETTINGS)

    def find_splits(self, data: str) -> Splits:
        return recordings.find_splits(existing(data))

    def choose_input(self, samples: Samples) -> None:
        settings = self.settings
        sensor, window_ms = pair(settings.sensor) if settings.sensor else None, settings.window_ms
        if sensor is None or window_ms is None:
            found = survey(samples.items)
            sensor, window_ms = sensor or found[0], window_ms or found[1]
        binning = Binning(
            sensor, settings.time_steps, window_ms, settings.start_ms, polarity=settings.polarity
        )
        binning = (
            replace(binning, pool=settings.pool) if settings.pool else binning.pooled_to(self._most_inputs())
        )
        self.adopt_shape(binning.shape)
        if tuple(self.facts.setdefault("shape", binning.shape)) != binning.shape:
            raise InputError(
                f"These recordings give inputs of {binning.shape}, but the network takes "
                f"{tuple(self.facts['shape'])}. Use the sensor, pool and polarity that it learnt with."
            )
        self._use(replace(binning, events_per_spike=settings.events_per_spike or 1))
        self._thinning_is_open = settings.events_per_spike is None and self.origin is None

    def encode(self, samples: Samples) -> np.ndarray:
        if self._thinning_is_open:  # only now is it known that the inputs are few enough to count
            self._use(self.binning.thinned_for(samples.items))
            self._thinning_is_open = False
        binning = self.binning
        spikes, used = binning.spikes(samples.items)
        self.say(
            f"{len(samples):,} recordings: {used:.0%} of their events are used, in {binning.window_ms:g} ms. "
            f"Pooled {binning.pool} x {binning.pool}, at {binning.events_per_spike} or more events a spike, "
            f"they give {np.count_nonzero(spikes) / len(spikes):,.0f} spikes each."
        )
        return spikes

    def spikes(self, encoded: np.ndarray) -> np.ndarray:
        return encoded

    def _use(self, binning: Binning) -> None:
        self.binning, self.facts["binning"] = binning, asdict(binning)
        chosen = {key: getattr(binning, key) for key in BINNING_SETTINGS}
        self.settle(sensor="{}x{}".format(*binning.sensor), **chosen)

    def _most_inputs(self) -> int:
        if "shape" in self.facts:
            return max(2, math.prod(self.facts["shape"]))
        return CONVOLVED_INPUTS if "c" in (self.settings.net or "").partition("-")[0] else DENSE_INPUTS
