"""Training and scoring a classifier. Subclasses say how their data becomes the engine's input."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from spikeloom.chip import Chip
from spikeloom.core.errors import InputError
from spikeloom.core.score import Score
from spikeloom.data.samples import Samples, Splits, typed
from spikeloom.rules.spike_bp import (
    Network,
    Recipe,
    SpikeBP,
    check_fit,
    initial_tensors,
    packets,
    scheduled_rate,
    shortage,
)
from spikeloom.runs.metrics import History
from spikeloom.runs.task import Activity, Block, Evaluation, Picture, Task
from spikeloom.tasks.classifying import design
from spikeloom.tasks.classifying.blocks import Blocks
from spikeloom.tasks.classifying.settings import TrainingSettings

S = TypeVar("S", bound=TrainingSettings)

EPOCHS, SMALL_SET_EPOCHS, SMALL_SET = 30, 100, 5000
FEWEST_ROWS = 40  # of metrics, so that a short run has a curve too
MOST_SAMPLES_A_ROW, MOST_CONVOLVED_A_ROW = 2048, 512


class ClassifyingTask(Task[S]):
    score = Score("test_accuracy", "Test accuracy", "{:.2%}")
    curve = Score("train_accuracy", "Accuracy", "{:.1%}")
    flags: ClassVar[tuple[str, ...]] = ("data", "test_data", "net", "time_steps", "epochs", "limit")
    network_settings: ClassVar[tuple[str, ...]] = ("net", "time_steps", "code", "negative_spikes", "reset")
    eval_settings: ClassVar[tuple[str, ...]] = ("data", "limit", "time_steps", "negative_spikes", "reset")

    def make_rule(self, network: Network, recipe: Recipe) -> SpikeBP:
        """Override this to learn by another rule."""
        return SpikeBP(network, recipe, self.device.lanes)

    @abstractmethod
    def find_splits(self, data: str) -> Splits: ...

    @abstractmethod
    def choose_input(self, samples: Samples) -> None:
        """Put the input's `shape` in `facts`, along with whatever else `encode` needs."""

    @abstractmethod
    def encode(self, samples: Samples) -> np.ndarray:
        """Intensities or spikes, as packets take them."""

    @abstractmethod
    def spikes(self, encoded: np.ndarray) -> np.ndarray:
        """The input spikes that the engine sees when it scores: (samples, steps, ...)."""

    def prepare(self) -> None:
        train, test = self.read_samples()
        self.choose_network(train or test)
        self.refuse_if_too_large()
        if train is not None:
            self._prepare_learning(train)
        else:
            self._compile()
        self.test_samples = self.encode(test)
        self.test = self._store(self.test_samples, test)
        self.fingerprint += self.test.sha256
        self.imported_accuracy = self._compare_with_import()

    def dry_run(self) -> Iterator[str]:
        """The rows that each layer would use. An InputError follows them if the network does not fit."""
        train, test = self.read_samples()
        self.choose_network(train or test)
        yield design.rows_table(self.network, self.device.lanes)
        check_fit(self.make_rule(self.network, design.recipe_of(self.settings)))

    def read_samples(self) -> tuple[Samples | None, Samples]:
        """Those to learn from, unless the task only scores, and those to score."""
        settings = self.settings
        if settings.data is None:
            raise InputError("No data is given. Name it with --data.")
        splits = self.find_splits(settings.data)
        is_own = self.learning or (
            self.origin is not None and self.origin.settings.get("data") == settings.data
        )
        train = splits.train() if self.learning else None
        if train is not None and train.columns:
            self.facts.setdefault("columns", train.columns)
            splits = self.find_splits(settings.data)  # so that the test table is read by these columns
        if is_own and settings.test_data:
            other = self.find_splits(settings.test_data)
            test = (other.test or other.train)()
        elif splits.test or not is_own:
            test = (splits.test or splits.train)()
        else:
            rest, test = (train or splits.train()).hold_out(settings.hold_out, settings.split_seed)
            train = train and rest
            self.say(
                f"The data has no test split, so {len(test):,} of its {len(rest) + len(test):,} samples are "
                f"held out, the same share of each class (split_seed = {settings.split_seed})."
            )
        return train and train.first(settings.limit), test.first(settings.limit)

    def choose_network(self, samples: Samples) -> None:
        if "classes" not in self.facts and len(samples.classes) < 2:
            raise InputError(
                f"{self.settings.data} has only the class '{samples.classes[0]}'. Give two or more."
            )
        is_unnamed = self.facts.get("nir", {}).get("foreign")
        if "classes" not in self.facts or (is_unnamed and len(samples.classes) == len(self.facts["classes"])):
            self.facts["classes"] = typed(samples.classes)
        self.choose_input(samples)
        self.network = design.fitting_network(self.settings, self.facts, self.device.lanes)
        if self.settings.net is None:
            self.say(f"Using --net {self.network} for {np.prod(self.network.shape):,} inputs.")
            self.settle(net=str(self.network))

    def adopt_shape(self, shape: tuple[int, int, int]) -> None:
        """Give the data's shape to an imported network that knows only its number of inputs."""
        if self.origin and "nir" in self.facts and list(self.facts["shape"]) == [np.prod(shape)]:
            from spikeloom.formats.nir.linear import to_engine_order

            tensors = self.origin.tensors
            tensors["hidden1.weights"] = to_engine_order(tensors["hidden1.weights"], shape)
            self.facts["shape"] = shape

    def refuse_if_too_large(self) -> None:
        """Before any time goes into reading files."""
        if shortage(self.network, self.device.lanes):
            check_fit(SpikeBP(self.network, lanes=self.device.lanes))

    def initial_tensors(self) -> Mapping[str, np.ndarray]:
        return initial_tensors(self.network, self.rule.recipe, self.settings.seed)

    def learn(self, done: int) -> Block:
        epoch, learnt = divmod(done, len(self.train.labels))
        order = self.rng(epoch).permutation(len(self.train.sizes))
        starts = np.append(0, np.cumsum(self.train.sizes[order]))
        first = int(np.searchsorted(starts, learnt))
        end = min(first + self._blocks_a_row, len(order))
        steps = [(self._prefix(done - learnt + int(starts[n])), int(order[n])) for n in range(first, end)]
        correct, updated = self.train.learn(steps)
        count = int(starts[end]) - learnt
        self.facts["learned"] = done + count
        metrics = {"epoch": epoch + 1, "train_accuracy": correct / count, "updated": updated / count}
        return Block(count, metrics, updated=updated)

    def validate(self, done: int) -> Mapping[str, float | None]:
        if self.validation is None:
            return {}
        return {"validation_accuracy": None if done % len(self.train.labels) else self.validation.accuracy()}

    def evaluate(self) -> Evaluation:
        guesses = self.test.predict()
        scores = {"test_accuracy": np.mean(guesses == self.test.labels)}
        if self.imported_accuracy is not None and not self.learning:
            scores["nir_accuracy"] = self.imported_accuracy
        return Evaluation(scores, len(guesses), details={"guesses": guesses})

    def summarise(self, history: History, learning: Activity, scoring: Activity) -> Mapping[str, Any]:
        counts, in_first = np.diff(history["sample"], prepend=0), history["epoch"] == 1
        return {
            "train_cycles_per_sample": learning.cycles_each,
            "first_epoch_cycles_per_sample": history["cycles"][in_first].sum() / counts[in_first].sum(),
            "test_cycles_per_sample": scoring.cycles_each,
            "updated_share": np.round(history["updated"] * counts).sum() / counts.sum(),
            **({"validation_accuracy": history["validation_accuracy"][-1]} if self.validation else {}),
        }

    def pictures(self, history: History, evaluation: Evaluation) -> Iterator[Picture]:
        from spikeloom.tasks.classifying import figures

        tensors, sample = self.chip.save(), self.test_samples[:1]
        yield figures.confusion(self.test.labels, evaluation.details["guesses"], self.facts["classes"])
        initial = 0 if self.settings.init else self.initial_tensors()["hidden1.weights"]
        yield figures.first_weights(self.network, tensors["hidden1.weights"] - initial)
        yield from figures.raster(self.rule, tensors, sample[0], self.spikes(sample)[0])

    def nir_accuracy(self, graph: Any, *, subtract: bool = False) -> float:
        """Of a NIR graph or file on the test samples' spikes, by NIR's equations in floating point."""
        from spikeloom.formats.nir.reference import classify

        parts = np.array_split(self.test_samples, -(-len(self.test_samples) // 64))
        return float(np.mean(classify(graph, map(self.spikes, parts), subtract=subtract) == self.test.labels))

    def _prepare_learning(self, train: Samples) -> None:
        settings, held = self.settings, None
        if settings.validation:
            train, held = train.hold_out(settings.validation, settings.split_seed)
        encoded = self.encode(train)

        self.settle(**design.open_choices(settings, self.network, encoded, is_all=not settings.init))
        epochs = settings.epochs or (EPOCHS if len(train) >= SMALL_SET else SMALL_SET_EPOCHS)
        self.settle(epochs=epochs)
        self._compile()
        self.train = self._store(encoded, train, shuffled=True)
        self.validation = self._store(self.encode(held), held) if held else None
        self.total, self.fingerprint = len(train) * epochs, self.train.sha256
        self.facts["rate"] = settings.rate
        most = MOST_CONVOLVED_A_ROW if self.network.layers[0].kernel else MOST_SAMPLES_A_ROW
        self._blocks_a_row = max(1, min(most, self.total // FEWEST_ROWS) // int(self.train.sizes[0]))

    def _compile(self) -> None:
        self.rule = self.make_rule(self.network, design.recipe_of(self.settings))
        check_fit(self.rule)
        self.chip = Chip(self.device, self.rule.compiled)

    def _store(self, encoded: np.ndarray, samples: Samples, *, shuffled: bool = False) -> Blocks:
        labels = samples.in_classes(self.facts["classes"]).labels
        return Blocks(self.device, self.network, encoded, labels, shuffled=shuffled)

    def _prefix(self, done: int) -> np.ndarray:
        rate = self.settings.rate * scheduled_rate(done / self.total)
        return packets.prefix(packets.sample_seed(self.settings.seed, done), rate)

    def _compare_with_import(self) -> float | None:
        path = self.facts.pop("nir", {}).get("path")
        if path is None or self.origin is None:
            return None
        before = self.nir_accuracy(path, subtract=self.settings.reset == "subtract")
        if self.learning:
            self.chip.load(self.origin.tensors)
            after = self.test.accuracy()
            self.say(f"The NIR graph scores {before:.2%} in floating point, and {after:.2%} on the engine.")
        return before
