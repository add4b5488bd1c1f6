"""A classifier that learns on the chip: sample by sample in a user's own program, or by epochs in a task."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spikeloom import formats
from spikeloom.chip import Chip
from spikeloom.core import plugins
from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError
from spikeloom.core.files import PathLike
from spikeloom.core.interruption import Uninterrupted
from spikeloom.core.settings import nearest, validated
from spikeloom.data import limits
from spikeloom.data.cells import as_array, as_numbers
from spikeloom.data.features import are_pixels
from spikeloom.data.preprocessing import FeaturePreprocessor, IntensityPreprocessor, Preprocessor
from spikeloom.data.samples import (
    Samples,
    balanced,
    class_key,
    class_name,
    class_numbers,
    plain_label,
    spread,
)
from spikeloom.data.scaling import FITTED_SAMPLES, Scaling
from spikeloom.data.schema import Schema
from spikeloom.design.catalog import RuleLike, find_rule, relocate
from spikeloom.design.description import Description
from spikeloom.design.design import Design, room_for_inputs
from spikeloom.design.settings import ClassifierSettings
from spikeloom.layers.packets import SEED_STRIDE, first_seed
from spikeloom.link import Device
from spikeloom.models.model import Model
from spikeloom.rules import ONE, Rule

MOST_BYTES = 400_000  # of a packet: it suits a MicroPython board's heap

ScalingLike = Scaling | tuple[ArrayLike, ArrayLike]


class Classifier(Model):
    """Learns with no epochs: each call to `learn` goes on from the last. Threads may share one.

    Args:
        inputs: A number, or a picture's (height, width) or (height, width, channels).
        classes: A number, or the labels. Answers are in the labels' own type.
        net: The hidden layers, such as "192-128". Default: one that fits.
        device: `twin`, `rtl`, `tcp://HOST`, `serial://PORT`, `ulx3s://PORT`, or an open `Device`.
        rule: A rule's name, its class, or the Python file that defines it.
        seed: Seeds the weights and the noise.
        rate: Multiplies every layer's learning rate.
        scaling: `(low, high)` or a `Scaling`. With none, and no `examples`, inputs are `uint8` intensities.
        examples: Samples that suit the learning rates to the data, and fit the scaling of pictures or the
            code of features. Then features may be words, truth values or missing.
        example_labels: Their labels, if known, so that a rare class shapes the code as much as any.
        **settings: Others of `spikeloom train images`, such as `time_steps`, and those of the rule.
    """

    def __init__(
        self,
        inputs: int | Sequence[int],
        classes: int | Sequence[Any],
        net: str | None = None,
        device: str | Device = "twin",
        *,
        rule: RuleLike = "spike-bp",
        seed: int = 0,
        rate: float = 1.0,
        scaling: ScalingLike | None = None,
        examples: ArrayLike | None = None,
        example_labels: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        chosen = _settings(find_rule(rule), {"seed": seed, "rate": rate, **settings}, net)
        labels = _labels(classes)
        with self._opening(device) as link:
            room = partial(room_for_inputs, chosen, len(labels), link.lanes)
            preprocessor, batch = _preprocessor(inputs, scaling, examples, example_labels, room)
            description = Description(preprocessor=preprocessor, classes=[*map(plain_label, labels)])
            design = Design(chosen, description, link.lanes)
            design = replace(design, settings=chosen.model_copy(update=design.choices(batch)))
            self._start(link, design, design.rule(), labels)
            self.chip.load(self.initial_tensors())

    @classmethod
    def load(
        cls,
        path: PathLike,
        device: str | Device = "twin",
        *,
        scaling: ScalingLike | None = None,
        rule: RuleLike | None = None,
        dt: float | None = None,
    ) -> Self:
        """Open a stored classifier, which goes on learning by its own rule.

        Args:
            path: What `save` wrote, a run folder, or a .loom or .nir file.
            device: As for a new one.
            scaling: Takes the place of the stored one.
            rule: Where its rule is, if that is neither built in nor in a file that you have named before.
            dt: The step of a .nir file in seconds, if its graph does not show it.
        """
        model = cls.__new__(cls)
        model._restore(device, formats.load(path, rule, dt), where=path, scaling=scaling)
        return model

    @classmethod
    def from_design(cls, device: Device, design: Design, rule: Rule) -> Self:
        """For a task: one of this `design` and compiled `rule` on an open `device`, with no weights yet."""
        model = cls.__new__(cls)
        model._start(device, design, rule, design.description.classes)
        return model

    def learn(self, x: Any, y: Any) -> Any:
        """Learn `x`, one sample or a batch, with its labels `y`. Returns the guesses from before."""
        samples, _ = self.description.preprocessor.batch(x)
        is_single = np.isscalar(y) or np.ndim(y) == 0
        labels = [y] if is_single else np.ravel(np.asarray(y, object))
        if len(labels) != len(samples):
            raise InputError(f"There are {len(samples)} samples and {len(labels)} labels. Give one for each.")
        return self._guesses(self._run(samples, [*map(self._number, labels)]), is_single)

    def predict(self, x: Any) -> Any:
        """The class of `x` or, for a batch, an array with the class of each sample."""
        samples, is_single = self.description.preprocessor.batch(x)
        return self._guesses(self._run(samples), is_single)

    def scores(self, x: Any) -> np.ndarray:
        """Each class's output for `x`: near 1 if the network is sure of it, and 0 or less for the rest."""
        samples, is_single = self.description.preprocessor.batch(x)
        scores = self._run(samples) / ONE
        return scores[0] if is_single else scores

    @property
    def rate(self) -> float:
        """Multiplies every layer's learning rate: at least 0, which stops learning, and under 2."""
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        self.rule.packets.header(rate=rate)  # refuses what a packet cannot carry
        self._rate = float(rate)

    @property
    def metadata(self) -> dict[str, Any]:
        """Its description as it is stored."""
        return self.description.but(learned=self.learned, rate=self._rate).metadata

    @property
    def checkpoint(self) -> Checkpoint:
        with self.chip.resident():
            settings, state = dict(self.stored_settings), dict(self._remembered)
            return Checkpoint(self._task, settings, self.weights, self.metadata, state)

    def initial_tensors(self) -> dict[str, np.ndarray]:
        """The weights that it had before it learnt anything."""
        return self.rule.initial_tensors(np.random.default_rng(self.settings.seed))

    def next_header(self, rate: float, *, scores: bool = False, ahead: int = 0) -> list[int]:
        """The header of a packet at this `rate`, with or without `scores`, that follows `ahead` more samples.

        Noise follows the count of samples, so batches of any size give the same weights.
        """
        seed = self._first_seed + (self.learned + ahead) * SEED_STRIDE
        return self.rule.packets.header(seed, rate, scores=scores)

    def _start(self, device: Device, design: Design, rule: Rule, labels: Sequence[Any]) -> None:
        self.settings, self.description, self.rule = design.settings, design.description, rule
        self.device, self.classes, self.learned = device, list(labels), self.description.learned
        self.rate = self.settings.rate if self.description.rate is None else self.description.rate
        self._task, self.stored_settings = "images", self.settings.model_dump(mode="json")
        self._remembered: dict[str, Any] = {}  # what its run knew of the samples that it learnt
        self._numbers = {label: number for number, label in enumerate(labels)}
        is_uniform = len({*map(type, labels)}) == 1 and isinstance(labels[0], int | float | str)
        self._answers = np.array(labels, type(labels[0]) if is_uniform else object)
        self._first_seed = first_seed(self.settings.seed)
        self._chip = Chip(device, rule.compiled)

    def _state(self) -> dict[str, Any]:
        rule = type(self.rule)
        return {
            "saved": self.checkpoint,
            "labels": self.classes,
            "rule": self.settings.rule if plugins.file_of(rule) else rule,
        }

    def _restore(
        self,
        device: str | Device,
        saved: Checkpoint,
        *,
        where: object = "The model",
        scaling: ScalingLike | None = None,
        labels: Sequence[Any] = (),
        rule: RuleLike | None = None,
    ) -> None:
        if rule:
            relocate(saved, rule)
        with self._opening(device) as link:
            design = Design.read(saved, link.lanes, where)
            if scaling is not None:
                rescaled = _rescaled(design.description.preprocessor, scaling)
                design = replace(design, description=design.description.but(preprocessor=rescaled))
            self._start(link, design, design.rule(saved.tensors), labels or design.description.classes)
            self._task, self.stored_settings = saved.task, saved.settings | {"rule": self.settings.rule}
            self._remembered = saved.state
            self.chip.load(saved.tensors)

    def _number(self, label: Any) -> int:
        number = self._numbers.get(label.item() if hasattr(label, "item") else label)
        return class_numbers([class_name(label)], self.description.classes)[0] if number is None else number

    def _run(self, samples: np.ndarray, labels: list[int] | None = None) -> np.ndarray:
        packets, rate = self.rule.packets, 0 if labels is None else self._rate
        size, scores = max(1, MOST_BYTES // packets.record_bytes), []
        with self.chip.resident() as device:
            for start in range(0, max(len(samples), 1), size):
                part = samples[start : start + size]
                numbers = 0 if labels is None else labels[start : start + size]
                packet = packets.packet(part, numbers, self.next_header(rate, scores=True))
                # `learned` must count all that the weights hold.
                with nullcontext() if labels is None else Uninterrupted():
                    reply = device.call(packet, packets.reply_words(len(part), scores=True))
                    self.learned += 0 if labels is None else len(part)
                scores.append(packets.reply(reply).scores)
        return np.concatenate(scores) if len(scores) > 1 else scores[0]

    def _guesses(self, scores: np.ndarray, is_single: bool) -> Any:
        return self.classes[scores.argmax()] if is_single else self._answers[scores.argmax(axis=1)]


def _settings(rule: type[Rule], given: dict[str, Any], net: str | None) -> ClassifierSettings:
    if (name := given.setdefault("recipe", next(iter(rule.recipes)))) not in rule.recipes:
        raise InputError(f"The rule {rule.name} has no recipe {name}. {nearest(name, rule.recipes)}")
    recipe = ClassifierSettings.own(rule, rule.recipes[name])
    return ClassifierSettings.under(
        rule, recipe | {"jitter": 0, "warp": 0} | given | ({} if net is None else {"net": net})
    )


def _labels(classes: int | Sequence[Any]) -> list[Any]:
    labels = range(classes) if isinstance(classes, int | np.integer) else classes
    limits.check(len(labels), limits.CLASSES, "Classes", "Use fewer.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    if min(len({*map(class_key, labels)}), len({*map(plain_label, labels)})) < len(labels):
        raise InputError("A class is named twice. Give each class once, not the label of every sample.")
    return labels


def _preprocessor(
    inputs: Any, scaling: Any, examples: Any, labels: Any, room: Callable[[], int]
) -> tuple[Preprocessor, np.ndarray | None]:
    """With the examples' intensities."""
    shape = tuple(np.ravel(inputs).tolist())
    if not 1 <= len(shape) <= 3 or not all(isinstance(side, int) and side > 0 for side in shape):
        raise InputError(
            f"inputs is {inputs!r}. Give a number, (height, width) or (height, width, channels)."
        )
    preprocessor = IntensityPreprocessor(shape=(*shape, 1) if len(shape) == 2 else shape)
    preprocessor = preprocessor if scaling is None else _rescaled(preprocessor, scaling)
    if examples is None:
        return preprocessor, None
    if not (rows := as_array(examples)).size:
        raise InputError("examples is empty. Give some samples, or leave it out.")
    if scaling is None and len(shape) == 1 and rows.shape[1:] == shape and not are_pixels(rows):
        values, categorical = as_numbers(rows, "examples")
        names = [*map(str, examples.columns)] if hasattr(examples, "columns") else None
        numbers = None if labels is None else Samples.labelled(values, labels, "examples").labels
        coded = FeaturePreprocessor.fit(values, numbers, Schema(categorical=categorical, names=names), room())
        some = (
            spread(values, FITTED_SAMPLES) if numbers is None else values[balanced(numbers, FITTED_SAMPLES)]
        )
        return coded, coded.intensities(some, "examples")
    values = preprocessor.values(rows, "examples")
    if scaling is None and values.dtype == np.uint8:
        return preprocessor, values
    return preprocessor.fitted(values, "examples", preprocessor.scaling)


def _rescaled(preprocessor: Any, scaling: Any) -> IntensityPreprocessor:
    if not isinstance(preprocessor, IntensityPreprocessor):
        raise InputError("A network for events, or with a code for a table's features, takes no scaling.")
    if not isinstance(scaling, Scaling | tuple | list | np.ndarray):
        raise InputError(f"scaling is {scaling!r}. Give (low, high): the values that become 0 and 255.")
    scaling = scaling if isinstance(scaling, Scaling) else Scaling.between(*scaling)
    return validated(IntensityPreprocessor, dict(preprocessor) | {"scaling": scaling})
