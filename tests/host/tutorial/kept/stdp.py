"""Unsupervised STDP with winner-take-all, explained in docs/tutorial.md.

spikeloom train custom examples/stdp.py --set data=mnist
"""

import hashlib
from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from spikeloom import Block, Evaluation, InputError, Picture, Score, Settings, Task, lang
from spikeloom.chip import Chip
from spikeloom.data.named import NAMES
from spikeloom.data.samples import Samples
from spikeloom.data.sources import find_splits
from spikeloom.lang import Array, Constant, Planes, Scalar, Vector
from spikeloom.reports.style import new_figure
from spikeloom.runs.settings import NameOrPath

STEPS = 4  # time steps for each picture
FULL = 1024  # a weight tends to this for each spike that its input sends
RATE = 1 / 32
EASING = 64  # every threshold falls by this for each picture; the winner's rises by as much as all fall
BLOCK = 500  # pictures in a packet


def stdp(lanes: int, inputs: int, neurons: int, classes: int) -> lang.Compiled:
    with lang.Program(lanes) as program:
        weights = Array((inputs, neurons), name="weights")
        thresholds = Array(neurons, name="thresholds")  # in units of EASING
        votes = Array((classes, neurons), name="votes")
        numbers = Constant(np.arange(neurons))
        pitch = inputs + -inputs % 32  # planes start at whole words
        planes = Planes(STEPS * pitch)
        steps = [planes.scan(step * pitch, inputs) for step in range(STEPS)]

        def compete() -> Scalar:
            best = Vector(-(1 << 23))
            with lang.loop(neurons // lanes) as tile:
                potential = thresholds[tile].times(-EASING)
                for spike in steps:
                    potential = lang.accumulate(weights.tile(tile)[spike] * spike.value, start=potential)
                # The lowest bits make way for the neuron's number, so that there is never a tie.
                best.set(lang.maximum(best, (potential * (1 / neurons)).times(neurons) + numbers[tile]))
            return lang.total(best, lang.highest(best)).scalar & neurons - 1

        def learn(tile: Scalar, winner: lang.Mask, label: Scalar) -> None:
            thresholds[lang.each(len(thresholds))] -= 1
            gain = Vector(round(FULL * RATE))
            with lang.where(winner):
                thresholds[tile] += neurons
                for rows in (weights.tile(tile), votes.tile(tile)):
                    row = rows[lang.each(len(rows))]
                    row.set(lang.stochastic(row * (1 - RATE)))
                for spike in steps:
                    weights.tile(tile)[spike] += gain * spike.value
                votes.tile(tile)[label] += FULL

        with lang.entry("pictures"):
            seed = Scalar(lang.read())  # 0 turns noise and learning off
            lang.seed_rounding(seed)
            with lang.loop(lang.read()):
                with lang.phase("encode"):
                    seed.set(lang.mix(seed))
                    planes.encode(0, inputs, STEPS, pitch, seed)
                    label = Scalar(lang.read())
                with lang.phase("compete"):
                    number = compete()
                    tile, winner = number >> lanes.bit_length() - 1, lang.lane(number & lanes - 1)
                    lang.send(lang.total(votes.tile(tile)[lang.each(classes)], winner))
                with lang.phase("learn"), lang.branch(seed != 0):
                    learn(tile, winner, label)
    return program.compiled


def records_of(samples: Samples) -> np.ndarray:
    """For each picture its bytes, four to a word, and then its label."""
    words = samples.items.reshape(len(samples), -1).view(np.uint32)
    return np.column_stack([words, samples.labels.astype(np.uint32)])


class StdpSettings(Settings):
    data: Annotated[str, NameOrPath(*NAMES)] = Field(
        "mnist-small", description="A name, or IDX files' folder."
    )
    neurons: int = Field(256, description="A power of two, and at least the lanes.")
    epochs: int = Field(1, ge=1, description="Passes over the pictures.")
    limit: int | None = Field(None, ge=1, description="Use only this many training and test pictures.")


class StdpTask(Task[StdpSettings]):
    name = "stdp"
    settings_type = StdpSettings
    score = Score("test_accuracy", "Test accuracy", "{:.2%}")
    curve = Score("train_accuracy", "Accuracy", "{:.1%}")
    network_settings = ("neurons",)
    eval_settings = ("data", "limit")

    def prepare(self) -> None:
        settings, lanes = self.settings, self.device.lanes
        if settings.neurons < lanes or settings.neurons.bit_count() != 1:
            raise InputError(f"neurons is a power of two and at least {lanes}, not {settings.neurons}.")
        train, test = (split and split().first(settings.limit) for split in find_splits(settings.data))
        if not test or train.items.dtype != np.uint8 or train.items[0].size % 8:
            raise InputError("The data needs a test split, and pictures of a multiple of 8 bytes each.")
        self.height, self.classes = train.items.shape[1], len(train.classes)
        self.train, self.test = records_of(train), records_of(test.in_classes(train.classes))
        self.chip = Chip(self.device, stdp(lanes, train.items[0].size, settings.neurons, self.classes))
        self.total = settings.epochs * len(self.train)
        self.fingerprint = hashlib.sha256(self.train.tobytes()).hexdigest()

    def initial_tensors(self) -> dict[str, np.ndarray]:
        tensors = {name: np.zeros(tensor.shape, int) for name, tensor in self.chip.compiled.tensors.items()}
        return tensors | {"weights": self.rng().integers(0, FULL, tensors["weights"].shape)}

    def learn(self, done: int) -> Block:
        epoch, start = divmod(done, len(self.train))
        records = self.train[self.rng(epoch).permutation(len(self.train))[start : start + BLOCK]]
        correct = self.show(records, seed=int(self.rng(epoch, start).integers(1, 1 << 31)))
        return Block(len(records), {"train_accuracy": correct / len(records)})

    def evaluate(self) -> Evaluation:
        correct = sum(self.show(self.test[n : n + BLOCK], seed=0) for n in range(0, len(self.test), BLOCK))
        return Evaluation({"test_accuracy": correct / len(self.test)}, len(self.test))

    def show(self, records: np.ndarray, seed: int) -> int:
        """Run the pictures, and count those whose winner voted for their label."""
        votes = self.chip.call(
            "pictures", seed, len(records), records, reply_words=len(records) * self.classes
        )
        return int(np.sum(votes.reshape(len(records), -1).argmax(axis=1) == records[:, -1]))

    def pictures(self, history: dict, evaluation: Evaluation) -> Iterator[Picture]:
        side, height = 1 << self.settings.neurons.bit_length() // 2, self.height
        weights = self.chip.probe("weights")
        fields = weights.T.reshape(-1, side, height, len(weights) // height)
        figure, axes = new_figure()
        axes.imshow(np.block([list(row) for row in fields]), cmap="gray_r")
        axes.set_axis_off()
        yield Picture("weights", "Each neuron's weights", figure)
