"""Labelled samples of any kind, and how they are split."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from spikeloom.core.errors import InputError
from spikeloom.data import limits

Label = bool | int | float | str


def class_name(label: Any) -> str:
    """A label as text. Whole numbers lose the `.0` that spreadsheets and float arrays give them."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text).strip())


def class_key(label: Any) -> str:
    """Labels that differ only in letter case or width name the same class."""
    return unicodedata.normalize("NFKC", class_name(label)).casefold()


def natural_order(name: str) -> list[str | int]:
    """A sort key under which `2` comes before `10`."""
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)]


def plain_label(label: Any) -> Label:
    """A label as JSON can hold it: a truth value, a number, or else text."""
    value = label.item() if isinstance(label, np.generic) else label
    if value is None or value != value or value in (np.inf, -np.inf):
        raise InputError(f"{value} is no class. Give each a name or a number.")
    return value if type(value) in (bool, int, float, str) else class_name(value)


def class_numbers(names: Sequence[str], classes: Sequence[Any]) -> np.ndarray:
    """The position of each name among a network's classes."""
    classes = [*map(str, classes)]
    positions = {class_key(name): n for n, name in enumerate(classes)} | {c: n for n, c in enumerate(classes)}
    numbers = [positions.get(name, positions.get(class_key(name))) for name in names]
    if None in numbers:
        shown = ", ".join(classes[:12]) + (", ..." if len(classes) > 12 else "")
        raise InputError(
            f"The class '{names[numbers.index(None)]}' is not one that the network learns ({shown}). "
            "Rename it, or train on data that includes it."
        )
    return np.array(numbers, np.intp)


@dataclass(frozen=True)
class Samples:
    """`items` holds the values, or objects that say where they are, such as paths of picture files."""

    items: np.ndarray
    labels: np.ndarray  # positions in `classes`
    classes: list[str]
    columns: list[str] | None = None  # the names of a table's features
    given: list[Label] | None = None  # the classes in their own type, where the labels had one

    @classmethod
    def labelled(cls, items: np.ndarray, labels: Any, where: object) -> Samples:
        """From labels as users have them: numbers, names, a column of either, or one-hot rows."""
        is_array, labels = isinstance(labels, np.ndarray), np.asarray(labels)
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = labels[:, 0]
        elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
            labels = labels.argmax(axis=1)
        if labels.ndim != 1 or len(labels) != len(items):
            raise InputError(
                f"{where} has {len(items):,} samples but labels of shape {labels.shape}. "
                "Give one label for each sample."
            )
        if not len(labels):
            raise InputError(f"{where} holds no samples.")
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise InputError(f"{where}: sample {np.isfinite(labels).argmin()} has no label. Give it one.")
        labels = labels.astype(str) if labels.dtype == object else labels
        found, positions, counts = np.unique(labels, return_inverse=True, return_counts=True)
        limits.check(len(found), limits.CLASSES, f"Classes in {where}", "Check that the labels are classes.")
        names = [class_name(label) for label in found]
        commonest_last = reversed(Counter(dict(zip(names, counts, strict=True))).most_common())
        classes = sorted({class_key(name): name for name, _ in commonest_last}.values(), key=natural_order)
        is_typed = is_array and not (found.dtype.kind == "f" and not (found % 1).any())  # 1.0 is the class 1
        given = [plain_label(found[names.index(name)]) for name in classes] if is_typed else None
        return cls(items, class_numbers(names, classes)[positions], classes, given=given)

    @property
    def typed_classes(self) -> list[Label]:
        """As a network keeps them. Those read from text are integers, if that is what they all are."""
        are_whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", name) for name in self.classes)
        return self.given or [int(name) if are_whole else name for name in self.classes]

    @property
    def classes_as_others_sort_them(self) -> list[Label]:
        """By Python's `sorted`, as torchvision and scikit-learn do. Folders' names are text to it."""
        are_folders = self.items.dtype == object and self.given is None
        return sorted(self.typed_classes, key=str if are_folders else lambda label: label)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, positions: np.ndarray | slice) -> Samples:
        return replace(self, items=self.items[positions], labels=self.labels[positions])

    def in_classes(self, classes: Sequence[Any]) -> Samples:
        """The same samples, with labels that count among a network's classes."""
        present, positions = np.unique(self.labels, return_inverse=True)
        numbers = class_numbers([self.classes[n] for n in present], classes)
        return replace(self, labels=numbers[positions], classes=[*map(str, classes)], given=[*classes])

    def first(self, count: int | None) -> Samples:
        """The first samples; from each class in turn if they are stored class after class."""
        if count is None or count >= len(self):
            return self
        if np.count_nonzero(np.diff(self.labels)) >= len(self.classes):
            return self.take(slice(count))
        return self.take(np.argsort(_rank_in_class(self.labels), kind="stable")[:count])

    def hold_out(self, share: float, seed: int) -> tuple[Samples, Samples]:
        """The rest, and that share of each class. Every class keeps a sample to learn from."""
        order = np.random.default_rng(seed).permutation(len(self))
        sizes = np.bincount(self.labels)
        wanted = np.minimum(np.maximum(np.rint(sizes * share), 1), sizes - 1)
        held = np.empty(len(self), bool)
        held[order] = _rank_in_class(self.labels[order]) < wanted[self.labels[order]]
        if not held.any():
            raise InputError("No class has two samples, so none can be held out for a test. Add samples.")
        return self.take(~held), self.take(held)


def _rank_in_class(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


class Splits(NamedTuple):
    """A data set, each part read only when called for."""

    train: Callable[[], Samples]
    test: Callable[[], Samples] | None = None


def spread(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` items, drawn from all over the data and the same every time."""
    if len(items) <= count:
        return items
    return items[np.sort(np.random.default_rng(0).choice(len(items), count, replace=False))]
