"""A classifier that learns on the chip, sample by sample, inside a user's own program."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from spikeloom.chip import Chip
from spikeloom.core.checkpoint import Checkpoint
from spikeloom.core.errors import InputError, SpikeloomError
from spikeloom.core.files import PathLike
from spikeloom.core.settings import nearest, validated
from spikeloom.data import limits
from spikeloom.data.intake import Intake
from spikeloom.data.samples import class_key, class_name, class_numbers, typed
from spikeloom.data.scaling import Scaling
from spikeloom.link import Device, connected
from spikeloom.rules.spike_bp import initial_tensors, packets
from spikeloom.runs.folder import refuse_existing
from spikeloom.runs.metrics import METRICS
from spikeloom.tasks.classifying import design
from spikeloom.tasks.classifying.blocks import MOST_BYTES
from spikeloom.tasks.classifying.settings import ClassifierSettings
from spikeloom.tasks.images import ImagesTask
from spikeloom_overlay.isa import ONE


class Classifier:
    """Spike-BP with no epochs: each call to `learn` goes on from the last.

    `inputs` is a number, or a picture's (height, width) or (height, width, channels). `classes` is a number
    or the classes' names. `uint8` inputs are intensities as they stand. Others need a `scaling`, which is
    `(low, high)` or a `Scaling`, or else `examples`: unlabelled samples to fit one to, which also set the
    learning rates. Further keywords are settings of `spikeloom train images`, such as `time_steps`.
    """

    _chip: Chip | None  # None once closed

    def __init__(
        self,
        inputs: int | Sequence[int],
        classes: int | Sequence[Any],
        net: str | None = None,
        device: str | Device = "twin",
        *,
        seed: int = 0,
        rate: float = 1.0,
        scaling: Scaling | tuple[ArrayLike, ArrayLike] | None = None,
        examples: ArrayLike | None = None,
        **settings: Any,
    ) -> None:
        chosen = _settings({"seed": seed, "rate": rate, **settings, **({} if net is None else {"net": net})})
        facts, intensities = _input_facts(inputs, scaling, examples)
        facts["classes"] = _classes(classes)
        with ExitStack() as closing:
            link = closing.enter_context(connected(device))
            network = design.fitting_network(chosen, facts, link.lanes)
            choices = design.open_choices(chosen, network, intensities)
            chosen = chosen.model_copy(update=choices | {"net": str(network)})
            self._start(Checkpoint("images", chosen.model_dump(mode="json"), {}, facts), link, "")
            self._closing = closing.pop_all()

    @classmethod
    def load(cls, path: PathLike, device: str | Device = "twin", *, scaling: Any = None) -> Self:
        """Open what `save` wrote, a run folder of images or events, or a .loom or .nir file.

        A `scaling` takes the place of the stored one.
        """
        saved, model = Checkpoint.read(path), cls.__new__(cls)
        if scaling is not None and "shape" in saved.facts:
            saved.facts["scaling"] = _input_facts(saved.facts["shape"], scaling, None)[0]["scaling"]
        with ExitStack() as closing:
            model._start(saved, closing.enter_context(connected(device)), path)
            model._closing = closing.pop_all()
        return model

    def learn(self, x: Any, y: Any) -> Any:
        """Learn one sample or a batch, in order. Returns what it predicted for each before learning it."""
        samples, _ = self._encode(x)
        is_single = np.ndim(y) == 0
        labels = [y] if is_single else np.ravel(y).tolist()
        if len(labels) != len(samples):
            raise InputError(f"There are {len(samples)} samples and {len(labels)} labels. Give one for each.")
        scores = self._run(samples, np.array([self._number(label) for label in labels]))
        return self._guesses(scores, is_single)

    def predict(self, x: Any) -> Any:
        """The class of one sample, or an array with the class of each in a batch."""
        samples, is_single = self._encode(x)
        return self._guesses(self._run(samples), is_single)

    def scores(self, x: Any) -> np.ndarray:
        """The output of each class: near 1 for the one that the network is sure of, 0 or less for others."""
        samples, is_single = self._encode(x)
        scores = self._run(samples) / ONE
        return scores[0] if is_single else scores

    @property
    def rate(self) -> float:
        """Multiplies every layer's learning rate: at least 0, which stops learning, and under 2."""
        return self._rate

    @rate.setter
    def rate(self, rate: float) -> None:
        packets.header(rate=rate)  # refuses what a packet cannot carry
        self._rate = float(rate)

    @property
    def weights(self) -> dict[str, np.ndarray]:
        """The named tensors, read from the engine, in units of 2^-16 thresholds."""
        return self._open_chip().save()

    @property
    def checkpoint(self) -> Checkpoint:
        facts = self.facts | {"learned": self.learned, "rate": self._rate}
        return Checkpoint(self.origin.task, self.origin.settings, self.weights, facts)

    def save(self, path: PathLike) -> None:
        """Write a folder, or a .loom or .nir file. An earlier save is replaced; a run folder is refused."""
        from spikeloom.workflows.exporting import WRITERS

        if writer := WRITERS.get(Path(path).suffix.lower()):
            return writer(Path(path), self.checkpoint, self.rule.lanes)
        if Path(path).is_file() or Path(path, METRICS).exists():
            refuse_existing(path)
        self.checkpoint.write(path)
        return None

    def close(self) -> None:
        self._chip = None
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, saved: Checkpoint, device: Device, where: object) -> None:
        self.settings, self.rule = design.saved_rule(saved, device.lanes, where)
        self.origin, self.device, network = saved, device, self.rule.network
        self.facts = {key: value for key, value in saved.facts.items() if key != "nir"}
        self.classes: list[Any] = self.facts["classes"]
        self.learned: int = self.facts.get("learned", 0)  # samples; it seeds the next one's noise
        self.rate = self.facts.get("rate", self.settings.rate)
        self._intake, self._numbers = (
            Intake.from_facts(self.facts),
            {c: n for n, c in enumerate(self.classes)},
        )
        self._first_seed = packets.sample_seed(self.settings.seed, 0)
        # Event samples vary in length, so this allows for the longest.
        self._batch = max(1, MOST_BYTES // (self._intake.inputs * (4 * network.steps) ** network.events + 64))
        self._chip = Chip(device, self.rule.compiled)
        tensors = saved.tensors or initial_tensors(network, self.rule.recipe, self.settings.seed)
        self._chip.load({name: tensors[name] for name in network.tensor_shapes})

    def _open_chip(self) -> Chip:
        if self._chip is None:
            raise SpikeloomError("This classifier is closed. Use it inside its `with` block.")
        return self._chip

    def _encode(self, x: Any) -> tuple[np.ndarray, bool]:
        """A batch as packets take it, and whether it was given as a single sample."""
        if self.rule.network.events:
            from spikeloom.data.binning import Binning

            is_single = not isinstance(x, list | tuple)
            items = np.fromiter([x] if is_single else x, object)
            return Binning.from_facts(self.facts).spikes(items)[0], is_single
        x, inputs = np.asarray(x), self._intake.inputs
        if x.shape[:1] == (0,):
            return np.empty((0, inputs), np.uint8), False
        is_single = x.ndim < 2 or math.prod(x.shape[1:]) != inputs
        if (is_single and x.size != inputs) or x.dtype == object:
            raise InputError(
                f"x has the shape {x.shape}. Give {inputs:,} numbers, or a batch of such samples."
            )
        if x.dtype != np.uint8 and "scaling" not in self.facts:
            raise InputError(
                f"Inputs of type {x.dtype} need a scaling. Pass scaling=(low, high) or examples=x, "
                "or give uint8 intensities."
            )
        return self._intake.intensities(np.atleast_1d(x)[None] if is_single else x, "x"), is_single

    def _number(self, label: Any) -> int:
        number = self._numbers.get(label.item() if hasattr(label, "item") else label)
        return class_numbers([class_name(label)], self.classes)[0] if number is None else number

    def _run(self, samples: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        device, network = self._open_chip().device, self.rule.network
        scores = np.empty((len(samples), network.classes), np.int32)
        for start in range(0, len(samples), self._batch):
            part = slice(start, start + self._batch)
            count, seed = (
                len(scores[part]),
                (self._first_seed + self.learned * packets.SEED_STRIDE) % (1 << 32),
            )
            head = packets.header(seed, 0 if labels is None else self._rate, scores=True)
            packet = packets.packet(network, samples[part], 0 if labels is None else labels[part], head)
            reply = device.call(packet, packets.reply_words(network, count, scores=True))
            scores[part] = packets.read_reply(network, reply).scores
            self.learned += 0 if labels is None else count
        return scores

    def _guesses(self, scores: np.ndarray, is_single: bool) -> Any:
        return self.classes[scores.argmax()] if is_single else np.array(self.classes)[scores.argmax(axis=1)]


def _settings(given: dict[str, Any]) -> ClassifierSettings:
    recipes = ImagesTask.recipes
    if (name := given.get("recipe", "tuned")) not in recipes:
        raise InputError(f"There is no recipe {name}. {nearest(name, recipes)}")
    recipe = {key: value for key, value in recipes[name].items() if key in ClassifierSettings.model_fields}
    return validated(ClassifierSettings, {**recipe, "jitter": 0, **given})


def _classes(classes: int | Sequence[Any]) -> list[Any]:
    count = int(classes) if isinstance(classes, int | np.integer) else len(classes)
    limits.check(count, limits.CLASSES, "Classes", "Use fewer.")
    names = [*map(class_name, range(count) if isinstance(classes, int | np.integer) else classes)]
    if len({*map(class_key, names)}) < count:
        raise InputError("A class is named twice. Give each class once, not the label of every sample.")
    return typed(names)


def _input_facts(inputs: Any, scaling: Any, examples: Any) -> tuple[dict[str, Any], np.ndarray | None]:
    """The shape and any scaling, and the examples' intensities."""
    shape = tuple(np.ravel(inputs).tolist())
    if not 1 <= len(shape) <= 3 or not all(isinstance(side, int) and side > 0 for side in shape):
        raise InputError(
            f"inputs is {inputs!r}. Give a number, (height, width) or (height, width, channels)."
        )
    intake = Intake((*shape, 1) if len(shape) == 2 else shape)
    values = None if examples is None else intake.values(np.asarray(examples), "examples")
    if scaling is None and values is not None and values.dtype != np.uint8:
        scaling = Scaling.fit(values)
    if scaling is None:
        return {"shape": list(intake.shape)}, values
    if not isinstance(scaling, Scaling | tuple | list | np.ndarray):
        raise InputError(f"scaling is {scaling!r}. Give (low, high): the values that become 0 and 255.")
    intake = replace(intake, scaling=scaling if isinstance(scaling, Scaling) else Scaling.between(*scaling))
    if not intake.scaling.covers(intake.shape):
        raise InputError(
            f"The scaling is for {len(intake.scaling.gain)} values, but a sample has {intake.inputs}."
        )
    return intake.to_facts(), None if values is None else intake.scaling(values)
